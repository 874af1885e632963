#include "runtime/load/container.h"
#include <cstring>

#include "format/header.h"
#include "runtime/core/digest.h"
#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

Status read_header(std::span<const std::byte> file, format::Header& header, Error& error) {
  if (file.empty()) return error.fail(Status::kBadModel, "the model is empty");
  if (std::memcmp(file.data(), format::kMagic.data(), std::min(file.size(), format::kMagic.size())) != 0) {
    if (format::starts_as_onnx(file))
      return error.fail(Status::kBadModel,
                        "this is an ONNX model: run `pith pack` on it, and open the .pith file that it writes");
    return error.fail(Status::kBadModel, "this is not a .pith model");
  }
  if (file.size() < sizeof(header))
    return error.fail(Status::kBadModel, "the model is cut short: it has only {} bytes", {file.size()});
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version > format::kVersion) {
    return error.fail(Status::kUnsupported, "the model has format version {}, but this Pith reads up to {}",
                      {header.version, format::kVersion});
  }
  constexpr uint64_t kLargest = uint64_t{1} << 60;
  if (header.version == 0 || header.graph_bytes >= FLATBUFFERS_MAX_BUFFER_SIZE || header.weights_offset > kLargest ||
      header.weights_bytes > kLargest || header.weights_offset < sizeof(header) + header.graph_bytes ||
      header.weights_offset % format::kWeightAlignment != 0) {
    return error.fail(Status::kBadModel, "the model's header is damaged");
  }
  const uint64_t expected = header.weights_offset + header.weights_bytes + format::kTailBytes;
  if (file.size() >= expected) return Status::kOk;
  return error.fail(Status::kBadModel, "the model is cut short: it has {} of {} bytes", {file.size(), expected});
}

bool is_listed(const char* const* names, const char* name) {
  for (; *names != nullptr; ++names) {
    if (std::strcmp(*names, name) == 0) return true;
  }
  return false;
}

bool has_feature(const char* feature, bool& is_left_out) {
  const auto is_kind = [&](const char* prefix, const char* const* kinds) {
    return std::strncmp(feature, prefix, std::strlen(prefix)) == 0 && is_listed(kinds, feature + std::strlen(prefix));
  };
  for (const format::Op op : format::EnumValuesOp()) {
    if (std::strcmp(feature, format::EnumNameOp(op)) != 0) continue;
    is_left_out = op != format::Op::NONE;
    return find_op(op) != nullptr;
  }
  return is_kind("Unary.", format::EnumNamesUnaryKind()) || is_kind("Binary.", format::EnumNamesBinaryKind()) ||
         is_kind("Reduce.", format::EnumNamesReduceKind());
}

Status check_features(const format::Model& model, Error& error) {
  Status status = Status::kOk;
  for (int i = 0; i < size_of(model.features()); ++i) {
    const char* feature = text_of(model.features()->Get(i));
    bool is_left_out = false;
    if (has_feature(feature, is_left_out)) continue;
    if (status == Status::kOk) {
      status = error.fail(Status::kUnsupported,
                          is_left_out ? "this program links Pith for other models, and lacks {}"
                                      : "the model needs a newer Pith: this one lacks {}",
                          {feature});
    } else {
      error.append(", {}", {feature});
    }
  }
  return status;
}

}  // namespace

Status open_container(std::span<const std::byte> file, Pool& memory, Container& container, Error& error) {
  format::Header header = {};
  PITH_TRY(read_header(file, header, error));
  const std::byte* graph = file.data() + sizeof(header);
  if (reinterpret_cast<uintptr_t>(graph) % alignof(int64_t) != 0) {
    std::byte* copy = nullptr;
    PITH_TRY(memory.allocate(header.graph_bytes, copy, error));
    std::memcpy(copy, graph, header.graph_bytes);
    graph = copy;
  }

  flatbuffers::Verifier::Options limits;
  limits.max_tables = header.graph_bytes / 4;  // More can only be reached by sharing tables, to make verifying slow.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(graph), header.graph_bytes, limits);
  if (!format::VerifyModelBuffer(verifier) || format::GetModel(graph)->graph() == nullptr) {
    return error.fail(Status::kBadModel, "the model's graph is damaged");
  }
  container = {
      format::GetModel(graph), {graph, header.graph_bytes}, file.subspan(header.weights_offset, header.weights_bytes)};
  return check_features(*container.model, error);
}

uint64_t digest_of(const Container& container) {
  const uint64_t weights = container.model->digest() != 0 ? container.model->digest() : digest_of(container.weights);
  return digest_of({static_cast<int64_t>(weights), static_cast<int64_t>(digest_of(container.graph))});
}

}  // namespace pith::runtime
