// Operators that move elements by a fixed pattern.
#include "converter/import/formulas.h"
#include "converter/import/sparse/dialects.h"

namespace pith::converter {
namespace {

void slice(Source& s) {
  s.set(s.b.add(format::SliceT{}, {s.input(0), s.moved_list("starts", 1, 10), s.moved_list("ends", 2, 10),
                                   s.moved_list("axes", 3, 10), s.optional_indices(4)}));
}

void split(Source& s) {
  const auto count = static_cast<int64_t>(s.output_count());
  if (s.integer("num_outputs", count) != count) invalid("num_outputs differs from its ", count, " outputs");
  Value* sizes = s.opset < 2 && s.is_given(1) ? s.b.cast(s.input(1), Element::kInt64) : s.moved_list("split", 1, 13);
  if (sizes != nullptr && sizes->shape == Shape{0}) sizes = nullptr;
  const auto parts = s.b.add(format::SplitT{{}, s.small("axis", 0)}, {s.input(0), sizes}, s.output_count());
  for (size_t i = 0; i < parts.size(); ++i) s.set(i, parts[i]);
}

void concat(Source& s) {
  std::vector<Value*> parts = s.inputs();
  // Exporters pass an empty vector for "nothing" whatever the others' rank.
  const auto is_nothing = [](const Value* part) { return part->shape == Shape{0}; };
  if (!std::ranges::all_of(parts, is_nothing)) std::erase_if(parts, is_nothing);
  s.set(s.b.concat(parts, s.opset < 4 ? s.small("axis", 1) : s.small("axis")));
}

void pad(Source& s) {
  const auto mode = s.choice<format::PadMode>("mode", {"constant", "reflect", "edge", "wrap"});
  Value* value = s.opset < 11 ? s.b.scalar(s.real("value", 0), s.input(0)->type) : s.optional(2);
  Value* amounts = s.moved_list(s.opset < 2 ? "paddings" : "pads", 1, 11);
  s.set(s.b.add(format::PadT{{}, mode}, {s.input(0), amounts, value, s.optional_indices(3)}));
}

// Before opset 6, it takes one count and its axis.
Value* tile_repeats(Source& s) {
  if (s.opset >= 6 || !s.is_given(2)) return s.indices(1);
  Builder& b = s.b;
  const auto single = [&](size_t i) { return b.reshape(b.cast(s.input(i), Element::kInt64), b.integers({1})); };
  Value* ones = b.expand(b.integer(1), b.shape_of(b.shape_of(s.input(0))));
  return b.add(format::ScatterT{{}, format::Indexing::Elements}, {ones, single(2), single(1)});
}

// Whether the value comes from a convolution, give or take some functions of its elements.
bool was_channels_last(const Value* x) {
  constexpr int kFarthest = 8;
  for (int steps = 0; steps < kFarthest && x->producer != nullptr; ++steps, x = x->producer->inputs[0]) {
    const format::OpUnion& op = x->producer->op;
    if (op.AsTranspose() != nullptr) return op.AsTranspose()->permutation == inverse(to_channels_last(4));
    if (op.type != format::Op::Unary && op.type != format::Op::Binary && op.type != format::Op::Quantize &&
        op.type != format::Op::Dequantize)
      break;
  }
  return false;
}

// Views the four axes as six, permutes them, and views the result as four. Among convolutions it does so channels-last,
// between transposes that will cancel theirs.
void rearrange(Source& s, bool to_space) {
  Builder& b = s.b;
  const bool depth_first = s.choice("mode", {"DCR", "CRD"}) == 0;
  const int size = s.small("blocksize");
  if (size < 1) invalid("its blocksize must be positive");
  Value* x = s.input(0);
  const Term block(b, b.integers({size}));
  const auto fine = [&](int axis, double factor) { return Term(b, b.size_of(x, axis)) / factor; };
  const Term channels = fine(1, to_space ? 1.0 * size * size : 1);
  const Term height = fine(2, to_space ? 1 : size);
  const Term width = fine(3, to_space ? 1 : size);
  const bool is_last = was_channels_last(x);
  const Permutation layout = is_last ? to_channels_last(4) : moving(4, 0, 0);

  // For each of the four axes, its parts among the batch, channels, height, width, and the two axes of a block.
  using Parts = std::array<Permutation, 4>;
  const Parts deep = {{{0}, depth_first ? Permutation{4, 5, 1} : Permutation{1, 4, 5}, {2}, {3}}};
  const Parts spread = {{{0}, {1}, {2, 4}, {3, 5}}};
  const std::array<Term, 6> sizes = {Term(b, b.size_of(x, 0)), channels, height, width, block, block};
  Permutation given;
  Permutation order;
  std::vector<Value*> six;
  std::vector<Value*> four;
  for (const int axis : layout) {
    for (const int part : (to_space ? deep : spread)[axis]) given.push_back(part), six.push_back(sizes[part]);
  }
  for (const int axis : layout) {
    Value* product = nullptr;
    for (const int part : (to_space ? spread : deep)[axis]) {
      order.push_back(inverse(given)[part]);
      product = product != nullptr ? sizes[part] * Term(b, product) : sizes[part];
    }
    four.push_back(product);
  }
  Value* result = b.reshape(b.transpose(b.reshape(b.transpose(x, layout), b.concat(six)), order), b.concat(four));
  s.set(b.transpose(result, inverse(layout)));
}

void center_crop_pad(Source& s) {
  Builder& b = s.b;
  Value* axes = s.has("axes") ? b.integers(s.integers("axes")) : axes_from(b, s.input(0), 0);
  const Term wanted(b, s.indices(1));
  const Term growth = wanted - Term(b, b.gather(b.shape_of(s.input(0)), axes));
  const Term before = growth / 2;
  s.set(b.add(format::PadT{}, {s.input(0), b.concat({before, growth - before}), nullptr, axes}));
}

}  // namespace

Importers movement_importers() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", concat},
      {"DepthToSpace", [](Source& s) { rearrange(s, true); }},
      {"Expand", [](Source& s) { s.set(s.b.expand(s.input(0), s.indices(1))); }},
      {"Pad", pad},
      {"Slice", slice},
      {"SpaceToDepth", [](Source& s) { rearrange(s, false); }},
      {"Split", split},
      {"Tile", [](Source& s) { s.set(s.b.add(format::TileT{}, {s.input(0), tile_repeats(s)})); }},
      {"Transpose",
       [](Source& s) {
         if (!import_nvidia_transpose(s)) s.set(s.b.add(format::TransposeT{{}, s.smalls("perm")}, {s.input(0)}));
       }},
  };
}

}  // namespace pith::converter
