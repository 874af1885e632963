#include "converter/write/constants.h"

#include <bit>
#include <cmath>

#include "converter/write/narrow.h"
#include "converter/write/rounding.h"

namespace pith::converter {
namespace {

// Smaller constants are biases, scales and the like, on which precision matters most and nothing is saved.
constexpr size_t kFewestNarrowed = 1024;

// As --weights asks, if they can take it. `largest` is infinite if any element is not finite.
std::optional<Narrow> narrowed(const Array& matrix, const Storage& storage, WeightFormat wanted, float largest) {
  constexpr int64_t kShortestRow = 8;
  const int64_t row = matrix.shape()[1];
  if (storage.has_rows() && row >= kShortestRow && std::isfinite(largest) && wanted != WeightFormat::kFloat16)
    return wanted == WeightFormat::kInt4 && row >= kInt4Block ? rounded_to_int4(matrix) : rounded_to_int8(matrix);
  // Below this, most of the elements would lose bits to float16's smallest exponent.
  if (largest < 1e-3F || largest > 65504) return {};
  return Narrow::of(converted(matrix, Element::kFloat16));
}

// Float32 weights that were trained in sixteen bits lose nothing there.
std::optional<Narrow> exact_halves(const Array& matrix) {
  const auto is_short = [](float value) { return (std::bit_cast<uint32_t>(value) & 0x1FFFU) == 0; };
  if (!std::ranges::all_of(matrix.as<float>(), is_short)) return {};
  for (const Element type : {Element::kFloat16, Element::kBfloat16}) {
    const Array halves = converted(matrix, type);
    if (std::ranges::equal(converted(halves, Element::kFloat32).bytes(), matrix.bytes())) return Narrow::of(halves);
  }
  return {};
}

// The smaller of the form that it came in and the one that is asked for, if either is smaller than floats.
std::optional<EncodedNarrow> narrow_form(const Array& array, const Storage& storage, WeightFormat wanted) {
  if (array.type() != Element::kFloat32 || array.count() == 0 || array.shape().rank == 0) return {};
  std::optional<EncodedNarrow> best;
  const auto consider = [&](const std::optional<Narrow>& matrix) {
    if (!matrix) return;
    EncodedNarrow form = encode_narrow(*matrix);
    if (form.dense_bytes() < (best ? best->dense_bytes() : array.size_bytes())) best = std::move(form);
  };
  if (array.is_narrow()) consider(array.narrow()->as_matrix());
  if (array.count() < kFewestNarrowed || (best && best->bits() <= bits_of(wanted))) return best;
  const Array matrix = array.widened().viewed_as({array.shape()[0], array.shape().stride(0)});
  if (wanted == WeightFormat::kFloat32) {
    if (storage.has_rows()) consider(exact_halves(matrix));
    return best;
  }
  float largest = 0;
  for (const float value : matrix.as<float>())
    largest = std::isnan(value) ? HUGE_VALF : std::max(largest, std::abs(value));
  consider(narrowed(matrix, storage, wanted, largest));
  return best;
}

bool is_empty_canvas(const Array& array) {
  return array.count() >= kLargeWeights && array.count() <= size_t{1} << 30 && array.shape().rank >= 2 &&
         !array.is_narrow() && std::ranges::all_of(array.bytes(), [](std::byte byte) { return byte == std::byte{}; });
}

}  // namespace

HashMap<const Value*, Storage> plan_storage(const Graph& graph, const HashMap<const Node*, Sparsity>& sparsities) {
  HashMap<const Value*, Storage> plan;
  for (const Node* node : graph.nodes) {
    const bool is_layer_like = is_layer(node->op) || node->op.type == format::Op::Recurrent;
    const bool is_product = node->op.type == format::Op::MatMul;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] == nullptr || !node->inputs[i]->constant) continue;
      if (is_layer_like && i == 1) plan[node->inputs[i]].is_layer_weights = true;
      if (is_product || (node->op.type == format::Op::Gather && i == 0)) plan[node->inputs[i]].is_table = true;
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
  if (!storage.is_layer_weights && is_empty_canvas(array)) {
    constexpr uint8_t kRows = 128;  // No block is kept, which leaves a count for each row of blocks.
    constant.blocks = std::make_unique<format::BlocksT>(format::BlocksT{{}, kRows, 1, 0});
    return std::string(sizeof(uint32_t) * (runtime::divide_up(array.shape()[0], kRows) + 1), '\0');
  }
  std::optional<EncodedNarrow> narrow = narrow_form(array, storage, wanted);
  std::optional<std::string> bytes;
  if (storage.block && (!narrow || narrow->keeps_zero)) {
    BlockSparse sparse = encode_blocks(array, narrow ? narrow->values : array, *storage.block);
    if (!narrow || sparse.bytes.size() + narrow->lists.size() < narrow->dense_bytes()) {
      constant.blocks = std::make_unique<format::BlocksT>(format::BlocksT{
          {}, static_cast<uint8_t>(storage.block->rows), static_cast<uint8_t>(storage.block->columns), sparse.blocks});
      bytes = narrow ? sparse.bytes + narrow->lists : std::move(sparse.bytes);
    }
  }
  if (!narrow) return bytes;
  if (!bytes) {
    bytes = narrow->dense();
  } else if (narrow->bits() < 8) {
    narrow->table.type = format::NarrowType::Int8;  // Blocks have a byte for each value.
  }
  constant.narrow = std::make_unique<format::NarrowT>(std::move(narrow->table));
  return bytes;
}

}  // namespace pith::converter
