// Most changed bytes stop at FlatBuffers' verifier, so this also changes fields and the graph's structure.
#include <flatbuffers/minireflect.h>

#include <cstring>
#include <random>

#include "format/header.h"
#include "tests/fuzz/target.h"
#include "tests/support/packed_file.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

using pith::format::GraphT;
using pith::format::NodeT;
using Random = std::minstd_rand;

template <typename T>
void resize_a_little(std::vector<T>& list, Random& random) {
  if (!list.empty() && random() % 2 == 0) {
    list.erase(list.begin() + static_cast<ptrdiff_t>(random() % list.size()));
  } else {
    list.push_back(static_cast<T>(random() % 4));
  }
}

void change_structure(GraphT& graph, Random& random) {
  if (graph.nodes.empty()) return;
  NodeT& node = *graph.nodes[random() % graph.nodes.size()];
  switch (random() % 6) {
    case 0: return resize_a_little(node.inputs, random);
    case 1: node.op = pith::format::OpUnion(graph.nodes[random() % graph.nodes.size()]->op); return;
    case 2:
      return graph.constants.empty()
                 ? void()
                 : resize_a_little(graph.constants[random() % graph.constants.size()]->shape, random);
    case 3:
      return node.bodies.empty() ? resize_a_little(node.expected_shape, random)
                                 : change_structure(*node.bodies[random() % node.bodies.size()], random);
    case 4: {
      // Another shape of the same size passes the check against the constant's bytes.
      if (graph.constants.empty()) return;
      std::vector<int64_t>& shape = graph.constants[random() % graph.constants.size()]->shape;
      shape.insert(shape.begin(), random() % 2, 1);
      return std::shuffle(shape.begin(), shape.end(), random);
    }
    default: node.inputs.empty() ? void() : std::swap(node.inputs[0], node.inputs[random() % node.inputs.size()]);
  }
}

struct Fields : flatbuffers::IterationVisitor {
  void Field(size_t /*field*/, size_t /*set*/, flatbuffers::ElementaryType type, bool is_vector,
             const flatbuffers::TypeTable* /*table*/, const char* /*name*/, const uint8_t* value) override {
    if (!is_vector) add(type, value);
  }
  void Element(size_t /*index*/, flatbuffers::ElementaryType type, const flatbuffers::TypeTable* /*table*/,
               const uint8_t* value) override {
    add(type, value);
  }

  void add(flatbuffers::ElementaryType type, const uint8_t* value) {
    if (value != nullptr && type != flatbuffers::ET_STRING && type != flatbuffers::ET_SEQUENCE)
      numbers.emplace_back(type, const_cast<uint8_t*>(value));
  }

  std::vector<std::pair<flatbuffers::ElementaryType, uint8_t*>> numbers;
};

void change_field(std::string& bytes, Random& random) {
  constexpr int64_t kIntegers[] = {0,
                                   1,
                                   2,
                                   3,
                                   4,
                                   5,
                                   7,
                                   8,
                                   9,
                                   16,
                                   255,
                                   -1,
                                   -2,
                                   -9,
                                   1 << 15,
                                   1 << 22,
                                   INT32_MAX,
                                   INT32_MIN,
                                   int64_t{1} << 38,
                                   INT64_MAX,
                                   INT64_MIN};
  constexpr float kReals[] = {0, -1, 0.5F, 3, 1e-40F, 1e9F, 3e38F, HUGE_VALF, -HUGE_VALF, NAN};
  Fields fields;
  flatbuffers::IterateFlatBuffer(reinterpret_cast<const uint8_t*>(bytes.data()) + sizeof(pith::format::Header),
                                 pith::format::ModelTypeTable(), &fields);
  if (fields.numbers.empty()) return;
  const auto [type, place] = fields.numbers[random() % fields.numbers.size()];
  const size_t size = flatbuffers::InlineSize(type, nullptr);
  uint64_t number = 0;
  std::memcpy(&number, place, size);
  number =
      random() % 3 == 0 ? number + random() % 5 - 2 : static_cast<uint64_t>(kIntegers[random() % std::size(kIntegers)]);
  std::memcpy(place,
              type == flatbuffers::ET_FLOAT ? static_cast<const void*>(&kReals[random() % std::size(kReals)]) : &number,
              size);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Random random(seed);
  auto file =
      random() % 5 != 0 ? pith::tests::PackedFile::read({reinterpret_cast<const char*>(data), size}) : std::nullopt;
  if (!file || !file->model.graph) return LLVMFuzzerMutate(data, size, most);
  const auto kind = random() % 6;
  if (kind == 0) change_structure(*file->model.graph, random);
  if (kind == 1 && !file->model.inputs.empty())
    resize_a_little(file->model.inputs[random() % file->model.inputs.size()]->shape, random);
  if (kind == 2 && file->weights.size() >= 64) {
    // Each constant starts at a multiple of 64, and the small ones are sizes, axes and indices.
    auto* start = reinterpret_cast<uint8_t*>(&file->weights[random() % (file->weights.size() / 64) * 64]);
    LLVMFuzzerMutate(start, 32, 32);
  }
  std::string bytes = file->write();
  if (kind > 2) change_field(bytes, random);
  if (bytes.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(bytes, data);
  return bytes.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pith::tests::open_and_run(data, size);
  return 0;
}
