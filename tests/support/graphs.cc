#include "tests/support/graphs.h"

#include "converter/passes/passes.h"
#include "converter/write/file.h"

namespace pith::tests {

Value* TestGraph::input(Shape shape, Element type) {
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape[axis] < 0) shape[axis] = Builder::graph().symbols->fresh();
  }
  inputs.push_back({converter::text("x", inputs.size()), {}});
  return Builder::input(type, shape);
}

void TestGraph::output(Value* value) {
  outputs.push_back({converter::text("y", outputs.size()), {}});
  Builder::graph().outputs.push_back(value);
}

Value* TestGraph::floats(const Shape& shape, const std::vector<float>& values) {
  return constant(converter::Array::of<float>(Element::kFloat32, shape, values));
}

Value* TestGraph::noise(const Shape& shape) {
  const Floats values = random_.floats(shape.count(), 0.5F);
  return floats(shape, {values.begin(), values.end()});
}

Value* TestGraph::conv(Value* x, int64_t channels, int size, int groups) {
  format::ConvT layer;
  layer.window = std::make_unique<format::WindowT>();
  layer.window->pads.assign(4, size / 2);
  layer.groups = groups;
  return add(std::move(layer), {x, noise({channels, size, size, x->shape->back() / groups})});
}

Value* TestGraph::channels_first_conv(Value* x, int64_t channels) {
  return transpose(conv(transpose(x, {0, 2, 3, 1}), channels), {0, 3, 1, 2});
}

std::string TestGraph::after(void (*pass)(converter::Graph&)) {
  pass(Builder::graph());
  std::string ops;
  for (const converter::Node* step : Builder::graph().nodes) {
    ops += converter::text(ops.empty() ? "" : " ", format::EnumNameOp(step->op.type));
    const format::UnaryT* function =
        step->op.AsUnary() != nullptr ? step->op.AsUnary() : converter::activation_of(step->op);
    if (function != nullptr) ops += converter::text(".", format::EnumNameUnaryKind(function->kind));
    if (step->op.AsBinary() != nullptr)
      ops += converter::text(".", format::EnumNameBinaryKind(step->op.AsBinary()->kind));
  }
  return ops;
}

std::string TestGraph::pack(const converter::Options& options) {
  const std::vector<std::byte> file = converter::write_file(*this, options);
  return {reinterpret_cast<const char*>(file.data()), file.size()};
}

Loaded::Loaded(std::string packed, uint32_t threads, const pith_model_options* options) : bytes(std::move(packed)) {
  require_ok(model.open_memory(bytes.data(), bytes.size(), options));
  require_ok(session.create(model, threads));
}

std::vector<float> Loaded::floats(size_t output) const {
  const Tensor tensor = session.output(output);
  REQUIRE(tensor.data<float>() != nullptr);
  return {tensor.data<float>(), tensor.data<float>() + tensor.count()};
}

std::string small_network() {
  TestGraph g;
  Value* x = g.unary(UnaryKind::Silu, g.conv(g.transpose(g.input({-1, 3, -1, -1}), {0, 2, 3, 1}), 24, 3), 1);
  x = g.concat({g.binary(BinaryKind::Add, g.conv(g.conv(x, 24, 3, 24), 24), x), x}, 3);
  Value* means = g.reduce(format::ReduceKind::Mean, x, g.integers({1, 2}));
  Value* rows = g.reshape(means, g.concat({g.size_of(x, 0), g.integers({48})}));
  g.output(g.add(format::SoftmaxT{{}, -1}, {g.matmul(rows, g.noise({48, 10}))}));
  g.after(converter::optimize);
  return g.pack();
}

void require_ok(const Status& status) { REQUIRE_MESSAGE(status.code() == PITH_OK, std::string(status.message())); }

void check_fails(const Status& status, pith_status code, std::string_view part_of_message) {
  const std::string message = status.message();
  CAPTURE(message);
  CHECK(status.code() == code);
  CHECK(message.find(part_of_message) != std::string::npos);
}

}  // namespace pith::tests
