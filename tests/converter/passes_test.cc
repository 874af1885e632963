// What each pass does to a graph's structure. tests/conformance checks their numbers against ONNX Runtime.
#include "converter/passes/passes.h"

#include <numbers>

#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

using namespace converter;

std::vector<float> contents(const Value* value) {
  const auto values = value->constant.value().as<float>();
  return {values.begin(), values.end()};
}

TEST_CASE("the builder folds constants, and follows sizes through shape arithmetic") {
  TestGraph g;
  CHECK(contents(g.binary(BinaryKind::Mul, g.floats({2}, {2, 3}), g.scalar(4))) == std::vector<float>{8, 12});
  Value* x = g.input({-1, 6, 1, 1});
  CHECK(g.size_of(x, 1)->constant.has_value());
  const Value* flat = g.reshape(x, g.concat({g.size_of(x, 0), g.integers({-1})}));
  CHECK(flat->shape == Shape{x->shape.value()[0], 6});
}

TEST_CASE("a graph prints as text") {
  TestGraph g;
  Value* x = g.input({-1, 4});
  g.set_origin("norm", "Softmax");
  g.output(g.add(format::SoftmaxT{{}, 1}, {x}));
  CHECK(print(g.Builder::graph()) ==
        "input %0: float32[?,4]\n%1: float32[?,4] = Softmax(%0) { axis: 1 }  # \"norm\"\noutput %1\n");
}

TEST_CASE("simplify removes what changes nothing") {
  TestGraph g;
  Value* x = g.input({2, 6});
  Value* same = g.reshape(g.reshape(x, g.integers({12})), g.integers({2, 6}));
  same = g.cast(g.cast(g.concat({same}), Element::kFloat64), Element::kFloat32);
  g.output(g.unary(UnaryKind::Exp, g.slice(same, 1, 0, 99)));
  g.output(g.cast(g.cast(x, Element::kInt32), Element::kFloat32));
  CHECK(g.after(simplify) == "Unary.Exp Cast Cast");
}

TEST_CASE("merge_duplicates merges equal nodes only") {
  TestGraph g;
  Value* x = g.input({4});
  for (const double number : {2, 2, 3}) g.output(g.binary(BinaryKind::Add, x, g.scalar(number)));
  CHECK(g.after(merge_duplicates) == "Binary.Add Binary.Add");
}

TEST_CASE("recognize_activations finds clamps, SiLU and GELU") {
  TestGraph g;
  Value* x = g.input({4});
  SUBCASE("clamp") {
    g.output(g.binary(BinaryKind::Min, g.binary(BinaryKind::Max, x, g.scalar(0)), g.scalar(6)));
    REQUIRE(g.after(recognize_activations) == "Unary.Clamp");
    CHECK(g.node(0).op.AsUnary()->alpha == 0);
    CHECK(g.node(0).op.AsUnary()->beta == 6);
  }
  SUBCASE("SiLU, but not the gate of another value") {
    g.output(g.binary(BinaryKind::Mul, x, g.unary(UnaryKind::Sigmoid, x)));
    g.output(g.binary(BinaryKind::Mul, x, g.unary(UnaryKind::Sigmoid, g.input({4}))));
    CHECK(g.after(recognize_activations) == "Unary.Silu Unary.Sigmoid Binary.Mul");
  }
  SUBCASE("GELU") {
    Value* curve = g.unary(UnaryKind::Erf, g.binary(BinaryKind::Div, x, g.scalar(std::numbers::sqrt2)));
    g.output(g.binary(BinaryKind::Mul, g.binary(BinaryKind::Mul, x, g.binary(BinaryKind::Add, curve, g.scalar(1))),
                      g.scalar(0.5)));
    CHECK(g.after(recognize_activations) == "Unary.Gelu");
  }
}

TEST_CASE("recognize_normalization finds LayerNorm over the last axis only") {
  for (const int axis : {1, 0}) {
    TestGraph g;
    Value* x = g.input({4, 4});
    const auto mean = [&](Value* of) { return g.reduce(format::ReduceKind::Mean, of, g.integers({axis})); };
    Value* centered = g.binary(BinaryKind::Sub, x, mean(x));
    Value* variance = g.binary(BinaryKind::Add, mean(g.binary(BinaryKind::Mul, centered, centered)), g.scalar(1e-5));
    g.output(g.binary(BinaryKind::Mul, g.binary(BinaryKind::Div, centered, g.unary(UnaryKind::Sqrt, variance)),
                      g.noise({4})));
    CHECK((g.after(recognize_normalization) == "Normalize") == (axis == 1));
  }
}

TEST_CASE("recognize_softmax needs both reductions on the same axis") {
  for (const int axis : {-1, 0}) {
    TestGraph g;
    Value* x = g.input({4, 4});
    Value* powers =
        g.unary(UnaryKind::Exp, g.binary(BinaryKind::Sub, x, g.reduce(format::ReduceKind::Max, x, g.integers({1}))));
    g.output(g.binary(BinaryKind::Div, powers, g.reduce(format::ReduceKind::Sum, powers, g.integers({axis}))));
    CHECK((g.after(recognize_softmax) == "Softmax") == (axis == -1));
  }
}

TEST_CASE("sink_transposes leaves one transpose at each end") {
  TestGraph g;
  Value* first = g.channels_first_conv(g.input({1, 3, 5, 5}), 4);
  Value* scaled = g.binary(BinaryKind::Mul, g.unary(UnaryKind::Tanh, first), g.noise({4, 1, 1}));
  g.output(g.channels_first_conv(g.concat({first, scaled}, 1), 2));
  REQUIRE(g.after(sink_transposes) == "Transpose Conv Unary.Tanh Binary.Mul Concat Conv Transpose");
  CHECK(g.node(4).op.AsConcat()->axis == 3);
}

TEST_CASE("fold_into_densify takes transposes, and converts the rows instead of the grid") {
  TestGraph g;
  Value* features = g.input({-1, 8});
  Value* dense =
      g.add(format::DensifyT{{}, 1, {2, 3, 4}, {0, 1, 2, 3, 4}}, {features, g.input({-1, 4}, Element::kInt32)});
  g.output(g.cast(g.reshape(g.transpose(dense, {0, 4, 1, 2, 3}), g.integers({1, 16, 3, 4})), Element::kFloat16));
  REQUIRE(g.after(fold_into_densify) == "Cast Densify Reshape");
  CHECK(g.node(1).output()->shape == Shape{1, 8, 2, 3, 4});
}

TEST_CASE("view_trivial_transposes needs every moved axis to have size 1") {
  TestGraph g;
  g.output(g.transpose(g.input({-1, 1, 1, 8}), {0, 3, 1, 2}));
  g.output(g.transpose(g.input({1, -1, 1, 8}), {0, 3, 1, 2}));
  CHECK(g.after(view_trivial_transposes) == "Reshape Transpose");
}

TEST_CASE("lower_matrix_products makes layers of constants, and absorbs a transpose") {
  TestGraph g;
  Value* x = g.input({3, 2});
  g.output(g.matmul(x, g.floats({2, 2}, {1, 2, 3, 4})));
  g.output(g.matmul(x, g.transpose(x, {1, 0})));
  REQUIRE(g.after(lower_matrix_products) == "Linear MatMul");
  CHECK(contents(g.node(0).inputs[1]) == std::vector<float>{1, 3, 2, 4});
  CHECK(g.node(1).op.AsMatMul()->transpose_b);
}

TEST_CASE("fold_padding takes zeros, but no other value") {
  TestGraph g;
  Value* x = g.input({1, 5, 5, 2});
  for (const double value : {0, 1})
    g.output(g.conv(g.add(format::PadT{}, {x, g.integers({0, 1, 2, 0, 0, 3, 4, 0}), g.scalar(value)}), 2, 3));
  REQUIRE(g.after(fold_padding) == "Conv Pad Conv");
  CHECK(g.node(0).op.AsConv()->window->pads == std::vector<int32_t>{2, 3, 4, 5});
}

TEST_CASE("recognize_attention takes the scale and the mask, unless something else reads the scores") {
  TestGraph g;
  Value* scores = g.binary(BinaryKind::Div, g.matmul(g.input({2, 5, 4}), g.input({2, 6, 4}), true), g.scalar(2));
  Value* weights = g.add(format::SoftmaxT{{}, -1}, {g.binary(BinaryKind::Add, g.input({6}), scores)});
  g.output(g.matmul(weights, g.input({2, 6, 3})));
  SUBCASE("one reader") {
    REQUIRE(g.after(recognize_attention) == "Attention");
    CHECK(g.node(0).op.AsAttention()->scale == 0.5F);
  }
  SUBCASE("two readers") {
    g.output(weights);
    CHECK(g.after(recognize_attention) == "MatMul Binary.Div Binary.Add Softmax MatMul");
  }
}

TEST_CASE("fold_affine moves a scale and an offset into the weights") {
  TestGraph g;
  Value* layer = g.add(format::LinearT{}, {g.input({3, 2}), g.floats({2, 2}, {1, 2, 3, 4}), g.floats({2}, {1, -1})});
  Value* affine = g.binary(BinaryKind::Add, g.binary(BinaryKind::Mul, layer, g.floats({2}, {10, 100})), g.scalar(5));
  g.output(g.binary(BinaryKind::Mul, affine, g.noise({3, 1})));
  REQUIRE(g.after(fold_affine) == "Linear Binary.Mul");
  CHECK(contents(g.node(0).inputs[1]) == std::vector<float>{10, 20, 300, 400});
  CHECK(contents(g.node(0).inputs[2]) == std::vector<float>{15, -95});
}

TEST_CASE("remove_channels folds a constant channel into the next bias") {
  TestGraph g;
  std::vector<float> column(9, 1);
  column[4] = 0;
  Value* hidden =
      g.add(format::LinearT{}, {g.input({5, 1}), g.floats({9, 1}, column), g.floats({9}, std::vector<float>(9, 3))});
  g.output(g.add(format::LinearT{}, {g.unary(UnaryKind::Neg, hidden), g.floats({1, 9}, {1, 2, 3, 4, 5, 6, 7, 8, 9})}));
  REQUIRE(g.after(remove_channels) == "Linear Unary.Neg Linear");
  CHECK(contents(g.node(2).inputs[1]) == std::vector<float>{1, 2, 3, 4, 6, 7, 8, 9});
  CHECK(contents(g.node(2).inputs[2]) == std::vector<float>{-15});
}

TEST_CASE("fuse_epilogues takes a residual and an activation, unless something else reads the layer") {
  TestGraph g;
  Value* x = g.input({1, 5, 5, 2});
  Value* layer = g.conv(x, 2);
  g.output(g.unary(UnaryKind::Clamp, g.binary(BinaryKind::Add, x, layer), 0, 6));
  SUBCASE("one reader") { CHECK(g.after(fuse_epilogues) == "Conv.Clamp"); }
  SUBCASE("two readers") {
    g.output(layer);
    CHECK(g.after(fuse_epilogues) == "Conv Binary.Add Unary.Clamp");
  }
}

}  // namespace

}  // namespace pith::tests
