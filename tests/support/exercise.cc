#include "tests/support/exercise.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <random>

namespace pith::tests {

Status make_up_inputs(const Model& model, Session& session, int64_t free_size, uint32_t seed) {
  std::minstd_rand random(seed + 1);
  for (size_t i = 0; const pith_port* port = model.input(i); ++i) {
    std::vector<int64_t> shape(port->shape, port->shape + std::max(port->rank, 0));
    if (port->rank < 0) shape.assign(seed % 5, -1);
    std::ranges::replace(shape, -1, free_size);
    void* data = nullptr;
    const Status status = Status::of([&](pith_error* e) {
      return pith_session_map_input(session.get(), i, port->type, shape.data(), shape.size(), &data, e);
    });
    if (!status) return status;
    size_t count = 1;
    for (const int64_t size : shape) count *= static_cast<size_t>(size);
    const size_t size = pith_type_size(port->type);
    for (size_t at = 0; at < count; ++at) {
      constexpr int64_t kOdd[] = {-1,        -2,        100,        INT32_MIN,  INT32_MAX,
                                  INT64_MIN, INT64_MAX, 0x7F800000, 0x7FC00000, 0x7F000000};
      const bool is_odd = seed % 4 == 3 && random() % 8 == 0;
      const int64_t whole = is_odd      ? kOdd[random() % std::size(kOdd)]
                            : seed == 0 ? 0
                                        : static_cast<int64_t>(random() % 4);
      const float real = static_cast<float>(random() % 64) / 16 - 1;
      std::memcpy(static_cast<char*>(data) + at * size,
                  port->type == PITH_FLOAT32 && !is_odd ? static_cast<const void*>(&real) : &whole, size);
    }
  }
  return {};
}

std::string outputs_of(const Model& model, const Session& session) {
  std::string bytes;
  for (size_t i = 0; i < model.output_count(); ++i) {
    if (const pith_tensor* tensor = session.output(i).get())
      bytes.append(static_cast<const char*>(tensor->data), tensor->count * pith_type_size(tensor->type));
  }
  return bytes;
}

std::vector<std::string> stored_models() {
  std::vector<std::string> paths;
  for (const std::string version : {"format1", "format2"}) {
    for (const auto& entry : std::filesystem::directory_iterator(PITH_SOURCE_DIR "/tests/data/cases/" + version))
      paths.push_back((entry.path() / "model.pith").generic_string());
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace pith::tests
