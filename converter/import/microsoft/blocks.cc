// Weights of a few bits, packed into bytes, with a scale for each block. Each operator is spelled as unpacking,
// dequantizing and a float op. On constants that folds into a narrow constant, which the op then reads as it is.
#include <numeric>

#include "converter/import/microsoft/families.h"
#include "converter/import/quantization.h"
#include "converter/import/scope.h"
#include "converter/import/small_types.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

int positive_size(Source& s, std::string_view name, std::optional<int64_t> fallback = {}) {
  const int size = s.small(name, fallback);
  if (size < 1) invalid("its attribute ", in_quotes(name), " cannot be ", size);
  return size;
}

int packed_bits(Source& s) {
  const int bits = s.small("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("its weights have ", bits, " bits, not 2, 4 or 8");
  return bits;
}

// Unsigned numbers from the low bits of each byte up, less half their range, which is their default zero point.
Value* centred_numbers(Builder& b, Value* bytes, int bits) {
  return split_bytes(b, bytes, 8 / bits,
                     [&](int byte, int part) { return (byte >> part * bits) % (1 << bits) - (1 << bits) / 2; });
}

Value* first_columns(Builder& b, Value* x, int64_t count) {
  return x->shape && x->shape->back() == count ? x : b.slice(x, -1, 0, count);
}

// Files have these inputs flat or in rows. An empty one, which the operator allows, becomes zeros.
Value* input_matrix(Source& s, size_t input, std::string_view what, int64_t rows, int64_t columns) {
  Builder& b = s.b;
  Value* x = s.input(input);
  const int64_t count = checked_shape(Integers{rows, columns}).count();
  const int64_t given = x->has_static_shape() ? x->shape->count() : 0;
  if (given != 0 && given != count)
    invalid("its ", what, " have ", given, " elements, but its attributes call for ", rows, " rows of ", columns);
  if (given == 0) {
    Value* missing = count_of_axes(b, x, 0).equals(b.integer(0)).to(Element::kInt64) * static_cast<double>(count);
    x = b.add(format::PadT{},
              {b.reshape(b.flatten(x, 0), count_of_axes(b, x, 0)), b.concat({b.integers({0}), missing})});
  }
  return b.reshape(x, b.integers({rows, columns}));
}

// The order of the columns that brings each block's together, if all the blocks then have their usual size.
std::optional<Integers> order_by_blocks(Source& s, size_t input, int64_t depth, int64_t block) {
  if (!s.input(input)->constant) return {};
  const Integers blocks = s.constant_integers(input);
  if (std::ssize(blocks) < depth) invalid("its g_idx has ", blocks.size(), " elements for ", depth, " columns");
  Integers order(depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t column) { return blocks[column]; });
  for (int64_t i = 0; i < depth; ++i) {
    if (blocks[order[i]] != i / block) return {};
  }
  return order;
}

void product_of_n_bits(Source& s) {
  enum Input : size_t { kX, kWeights, kScales, kZeroPoints, kBlockNumbers, kBias };
  Builder& b = s.b;
  if (s.integer("weight_prepacked", 0) != 0) unsupported("its weights are laid out for a GPU");
  const int bits = packed_bits(s);
  const int64_t depth = positive_size(s, "K");
  const int64_t outputs = positive_size(s, "N");
  const int64_t block = positive_size(s, "block_size");
  if (block * bits % 8 != 0) invalid("its blocks of ", block, " do not fill whole bytes");
  const int64_t blocks = runtime::divide_up(depth, block);

  Value* x = s.input(kX);
  Value* bytes = input_matrix(s, kWeights, "weights", outputs, blocks * block * bits / 8);
  Value* values = first_columns(b, centred_numbers(b, bytes, bits), depth);
  Scaling scaling = {input_matrix(s, kScales, "scales", outputs, blocks), nullptr, 1, block};
  if (const Value* given = s.input(kWeights); !given->has_static_shape() || given->shape->count() == 0) {
    const Term has_weights = Term(b, b.integer(0)).below(count_of_axes(b, s.input(kWeights), 0));
    scaling.scale = has_weights.choose(scaling.scale, b.scalar(0));
  }
  if (s.is_given(kZeroPoints) && s.input(kZeroPoints)->type == Element::kUint8) {
    Value* packed = input_matrix(s, kZeroPoints, "zero points", outputs, runtime::divide_up(blocks * bits, 8));
    scaling.zero_point = first_columns(b, centred_numbers(b, packed, bits), blocks);
  } else if (s.is_given(kZeroPoints)) {
    scaling.zero_point = Term(b, input_matrix(s, kZeroPoints, "zero points", outputs, blocks)) - std::ldexp(0.5, bits);
  }
  if (s.is_given(kBlockNumbers) && s.input(kBlockNumbers)->shape != Shape{0}) {
    if (const std::optional<Integers> order = order_by_blocks(s, kBlockNumbers, depth, block); !order) {
      Value* numbers = first_columns(b, s.indices(kBlockNumbers), depth);
      if (scaling.zero_point != nullptr) scaling.zero_point = b.gather(scaling.zero_point, numbers, 1);
      scaling = {b.gather(scaling.scale, numbers, 1), scaling.zero_point};
    } else if (!std::ranges::is_sorted(*order)) {
      x = require(b, x, Term(b, b.size_of(x, -1)).equals(b.integer(depth)),
                  text("its input must have ", depth, " columns"));
      x = b.gather(x, b.integers(*order), -1);
      values = b.gather(values, b.integers(*order), 1);
    }
  }

  format::LinearT layer;
  constexpr int64_t kInt8Level = 4;  // The others allow no more than 16-bit floats, which would gain nothing.
  layer.rounds_input = s.integer("accuracy_level", 0) == kInt8Level;
  if (layer.rounds_input) s.scope().note_precision(8);
  s.set(b.add(std::move(layer), {x, dequantized(b, values, scaling), s.optional(kBias)}));
}

// The two 4-bit types of bitsandbytes. NF4 is that of Dettmers et al., "QLoRA", 2023.
std::vector<float> bitsandbytes_codebook(int64_t type) {
  if (type == 1) {
    return {-1.0F,        -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
            0.079580300F, 0.16093020F,  0.24611230F,  0.33791524F,  0.44070983F,  0.56261700F,  0.72295684F,   1.0F};
  }
  if (type != 0) invalid("its quant_type cannot be ", type);
  std::vector<float> codebook;
  for (const float sign : {1.0F, -1.0F}) {
    for (const float size : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F}) codebook.push_back(sign * size / 12);
  }
  return codebook;
}

// Its blocks run on from one row into the next, and each byte starts with its high half.
void bitsandbytes_product(Source& s) {
  Builder& b = s.b;
  s.ignore({"training_mode"});
  const int64_t depth = positive_size(s, "K");
  const int64_t outputs = positive_size(s, "N");
  const int64_t block = positive_size(s, "block_size");
  const int64_t count = outputs * depth;
  for (const size_t input : {1, 2}) {
    if (s.input(input)->has_static_shape() && s.input(input)->shape->count() == 0)
      invalid("its input ", input, " is empty");
  }
  Value* codes = split_bytes(b, input_matrix(s, 1, "weights", 1, runtime::divide_up(count, 2)), 2,
                             [](int byte, int part) { return (part == 0 ? byte >> 4 : byte & 15) - 8; });
  Value* values = from_codebook(b, b.reshape(first_columns(b, codes, count), b.integers({outputs, depth})),
                                bitsandbytes_codebook(s.integer("quant_type")));
  // Pieces of this length lie in one row and one block.
  const int64_t piece = std::gcd(depth, block);
  Value* scales = input_matrix(s, 2, "scales", 1, runtime::divide_up(count, block));
  if (piece != block) {
    const int64_t pieces_of_a_block = block / piece;
    scales =
        b.gather(scales, Term(b, b.count_to(b.integer(count / piece))) / static_cast<double>(pieces_of_a_block), 1);
  }
  Value* weights = dequantized(b, values, {b.reshape(scales, b.integers({outputs, depth / piece})), nullptr, 1, piece});
  s.set(b.add(format::LinearT{}, {s.input(0), s.flag("transB", true) ? weights : b.transpose(weights, {1, 0})}));
}

Value* quantized_table(Source& s) {
  Builder& b = s.b;
  Value* values = s.input(0);
  const int axis = resolve_axis(s.integer("quantize_axis", 1), rank_of(values));
  Scaling scaling = {s.input(2), s.optional(3), axis, s.small("block_size", 128)};
  if (scaling.block < 0) invalid("its block_size cannot be ", scaling.block);
  if (scaling.block == 0) scaling.block = std::numeric_limits<int32_t>::max();
  if (scaling.scale->shape && scaling.scale->rank() != values->rank())
    invalid("its scales have shape ", *scaling.scale->shape, ", but its data has rank ", values->rank());
  s.ignore({"bits"});
  if (s.operand(0).small_type == onnx::SmallType::kNone) {
    const int bits = packed_bits(s);
    values = centred_numbers(b, values, bits);
    if (scaling.zero_point != nullptr) {
      scaling.zero_point = b.add(format::SliceT{}, {centred_numbers(b, scaling.zero_point, bits), b.integers({0}),
                                                    b.size_of(scaling.scale, -1), b.integers({-1})});
    }
  }
  return dequantized(b, values, scaling);
}

// An index that is out of range gives zeros.
void gather_blocks(Source& s) {
  Builder& b = s.b;
  Value* table = quantized_table(s);
  const int rank = rank_of(s.input(0));
  const int axis = resolve_axis(s.integer("gather_axis", 0), rank);
  const Term indices(b, s.indices(1));
  const Term size(b, b.squeeze(b.size_of(table, axis), {0}));
  const Term inside = indices.with(BinaryKind::Max, size * -1).with(BinaryKind::Min, size - 1);
  Integers later_axes(rank - 1 - axis);
  std::iota(later_axes.begin(), later_axes.end(), -std::ssize(later_axes));
  s.set(0, b.select(b.unsqueeze(inside.equals(indices), later_axes), b.gather(table, inside, axis), b.scalar(0)),
        s.operand(2).type);
}

}  // namespace

Importers microsoft_block_importers() {
  return {{"com.microsoft.GatherBlockQuantized", gather_blocks},
          {"com.microsoft.MatMulBnb4", bitsandbytes_product},
          {"com.microsoft.MatMulNBits", product_of_n_bits, "Not with weights that are prepacked for a GPU."}};
}

}  // namespace pith::converter
