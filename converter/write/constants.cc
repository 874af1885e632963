#include "converter/write/constants.h"

#include <bit>
#include <cmath>

#include "converter/ir/grid.h"

namespace pith::converter {
namespace {

// Smaller constants are biases, scales and the like, on which precision matters most and nothing is saved.
constexpr size_t kFewestNarrowed = 1024;

std::optional<Grid> grid_for(const Array& array, const Storage& storage, WeightFormat wanted, bool is_finite) {
  constexpr int64_t kShortestRow = 8;
  if ((!storage.is_layer_weights && !storage.is_table) || array.shape().rank < 2 ||
      array.shape().stride(0) < kShortestRow)
    return {};
  std::optional<Grid> grid = storage.is_quantized ? find_grid(array) : std::nullopt;
  if (!grid && wanted == WeightFormat::kInt8 && is_finite && array.count() >= kFewestNarrowed)
    grid = round_to_grid(array);
  return grid;
}

std::optional<Array> halves_for(const Array& array, const Storage& storage, WeightFormat wanted, float largest) {
  // Below this, most of the elements would lose bits to float16's smallest exponent.
  const bool is_in_range = largest >= 1e-3F && largest <= 65504;
  const bool is_wanted = wanted != WeightFormat::kFloat32 && is_in_range;
  if (array.count() < kFewestNarrowed || (!is_wanted && !storage.is_layer_weights)) return {};
  const auto is_short = [](float value) { return (std::bit_cast<uint32_t>(value) & 0x1FFFU) == 0; };
  if (!is_wanted && !std::ranges::all_of(array.as<float>(), is_short)) return {};
  Array halves = converted(array, Element::kFloat16);
  if (!is_wanted && !std::ranges::equal(converted(halves, Element::kFloat32).bytes(), array.bytes())) return {};
  return halves;
}

template <typename T>
void append(std::string& bytes, std::span<T> values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace

std::unordered_map<const Value*, Storage> plan_storage(const Graph& graph,
                                                       const std::unordered_map<const Node*, Sparsity>& sparsities) {
  std::unordered_map<const Value*, Storage> plan;
  for (const Node* node : graph.nodes) {
    const bool is_layer_like = is_layer(node->op) || node->op.type == format::Op::Recurrent;
    const bool is_product = node->op.type == format::Op::MatMul;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] == nullptr || !node->inputs[i]->constant) continue;
      Storage& storage = plan[node->inputs[i]];
      storage.is_quantized = graph.is_quantized;
      storage.is_layer_weights |= is_layer_like && i == 1;
      storage.is_table |= is_product || (node->op.type == format::Op::Gather && i == 0);
    }
    if (const auto sparsity = sparsities.find(node); sparsity != sparsities.end() && sparsity->second.block)
      plan[node->inputs[1]].block = sparsity->second.block;
  }
  return plan;
}

std::optional<std::string> encode(const Array& array, const Storage& storage, WeightFormat wanted,
                                  format::ConstantT& constant) {
  constant.type = static_cast<format::Type>(array.type());
  constant.shape.assign(array.shape().begin(), array.shape().end());
  std::optional<Grid> grid;
  std::optional<Array> halves;
  if (array.type() == Element::kFloat32 && array.count() > 0) {
    float largest = 0;
    for (const float value : wanted != WeightFormat::kFloat32 ? array.as<float>() : std::span<float>())
      largest = std::isnan(value) ? HUGE_VALF : std::max(largest, std::abs(value));
    grid = grid_for(array, storage, wanted, std::isfinite(largest));
    if (!grid) halves = halves_for(array, storage, wanted, largest);
  }
  constant.encoding = grid ? format::Encoding::Int8 : halves ? format::Encoding::Float16 : format::Encoding::Plain;
  const Array& stored = grid ? grid->levels : halves ? *halves : array;
  std::string bytes;
  if (storage.block && (!grid || grid->is_symmetric())) {
    BlockSparse sparse = encode_blocks(converted(array, Element::kFloat32), stored, *storage.block);
    if (constant.encoding == format::Encoding::Plain || sparse.bytes.size() < stored.bytes().size()) {
      constant.blocks = std::make_unique<format::BlocksT>(format::BlocksT{
          {}, static_cast<uint8_t>(storage.block->rows), static_cast<uint8_t>(storage.block->columns), sparse.blocks});
      bytes = std::move(sparse.bytes);
    }
  }
  if (!constant.blocks && constant.encoding == format::Encoding::Plain) return {};
  if (!constant.blocks) append(bytes, stored.bytes());
  if (grid) {
    append(bytes, std::span(grid->scales));
    append(bytes, std::span(grid->zeros));
  }
  return bytes;
}

}  // namespace pith::converter
