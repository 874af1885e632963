#include "tests/support/packed_file.h"

#include <algorithm>
#include <cstring>

#include "format/header.h"

namespace pith::tests {

namespace {

// The verifier lets an op have a kind but no table, which FlatBuffers cannot write back.
bool has_every_op(const format::GraphT& graph) {
  return std::ranges::all_of(graph.nodes, [](const auto& node) {
    return node->op.value != nullptr &&
           std::ranges::all_of(node->bodies, [](const auto& body) { return has_every_op(*body); });
  });
}

}  // namespace

std::optional<PackedFile> PackedFile::read(std::string_view bytes) {
  format::Header header = {};
  if (bytes.size() < sizeof(header)) return {};
  std::memcpy(&header, bytes.data(), sizeof(header));
  const std::string graph(bytes.substr(sizeof(header), header.graph_bytes));
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(graph.data()), graph.size(), 64, 20000);
  if (header.weights_offset > bytes.size() || !format::VerifyModelBuffer(verifier)) return {};
  PackedFile file = {{}, std::string(bytes.substr(header.weights_offset, header.weights_bytes))};
  format::GetModel(graph.data())->UnPackTo(&file.model);
  if (file.model.graph && !has_every_op(*file.model.graph)) return {};
  return file;
}

std::string PackedFile::write() const {
  flatbuffers::FlatBufferBuilder builder;
  builder.ForceDefaults(true);
  builder.Finish(format::CreateModel(builder, &model));
  const uint64_t end = sizeof(format::Header) + builder.GetSize();
  const format::Header header = {format::kMagic, format::kVersion, builder.GetSize(),
                                 end + (0 - end) % format::kWeightAlignment, weights.size()};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof(header));
  bytes.append(reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize())
      .resize(header.weights_offset);
  return bytes.append(weights).append(format::kTailBytes, '\0');
}

}  // namespace pith::tests
