// All of these pass on the real ONNX Runtime too.
#include "tests/onnxruntime/models.h"
// After the wrapper, which it needs.
#include <onnxruntime_lite_custom_op.h>

namespace pith::tests {
namespace {

std::string example_node(const char* op, const Names& inputs, const Names& outputs,
                         const std::string& attributes = "") {
  return node(op, inputs, outputs, field(7, "com.example") + attributes);
}

// Gives those of its elements that are above `least`, each times its attribute `factors`[0], and their number.
struct KeepKernel {
  KeepKernel(const OrtKernelInfo* given, int& counter) : live(counter) {
    const Ort::ConstKernelInfo info(given);
    least = info.GetAttribute<int64_t>("least");
    factor = contents(info.GetTensorAttribute("factors", Ort::AllocatorWithDefaultOptions())).at(0);
    complaint = info.GetNodeName() + info.GetAttribute<std::string>("complaint");
    ++live;
  }
  KeepKernel(const KeepKernel&) = delete;
  KeepKernel& operator=(const KeepKernel&) = delete;
  ~KeepKernel() { --live; }

  void Compute(OrtKernelContext* given) const {
    const Ort::KernelContext context(given);
    Floats kept;
    for (const float x : contents(context.GetInput(0))) {
      if (x < 0) throw Ort::Exception(std::string(complaint), ORT_RUNTIME_EXCEPTION);
      if (x > static_cast<float>(least)) kept.push_back(x * factor);
    }
    std::ranges::copy(kept, context.GetOutput(0, {1, std::ssize(kept)}).GetTensorMutableData<float>());
    *context.GetOutput(1, Sizes{}).GetTensorMutableData<int64_t>() = std::ssize(kept);
  }

  int& live;
  int64_t least;
  float factor;
  std::string complaint;
};

struct KeepOp : Ort::CustomOpBase<KeepOp, KeepKernel> {
  void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* info) const { return new KeepKernel(info, live); }
  static const char* GetName() { return "Keep"; }
  static size_t GetInputTypeCount() { return 1; }
  static ONNXTensorElementDataType GetInputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  static size_t GetOutputTypeCount() { return 2; }
  static ONNXTensorElementDataType GetOutputType(size_t index) {
    return index == 0 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  }

  mutable int live = 0;
};

TEST_CASE_FIXTURE(Fixture, "a custom operator reads its attributes, sizes its outputs, and may throw") {
  const KeepOp op;
  Ort::CustomOpDomain domain("com.example");
  domain.Add(&op);
  options.Add(domain);
  const std::string attributes = attribute("least", 2, field(3, 2)) +
                                 attribute("complaint", 3, field(4, " is negative")) +
                                 attribute("factors", 4, field(5, tensor("", {1}, {10})));
  {
    // MatMul needs the rank of what the operator gives, which nothing tells.
    Ort::Session session =
        open(model(input(port("x", {1, -1})) + example_node("Keep", {"x"}, {"kept", "count"}, attributes) +
                   node("Transpose", {"kept"}, {"column"}) + node("MatMul", {"kept", "column"}, {"y"}) +
                   output(port("y", {1, 1})) + output(port("count", {}, 7))));
    CHECK(op.live == 1);
    const auto results = run(session, {"x"}, {"y", "count"}, floats({1, 3, 2, 4}, {1, 4}));
    CHECK(contents(results[0]) == Floats{2500});
    CHECK(contents<int64_t>(results[1]) == Sizes{2});
    CHECK(
        outcome_of([&] { return run(session, {"x"}, {"y"}, floats({-1}, {1, 1})); }).mentions("the kept is negative"));
    CHECK(contents(run(session, {"x"}, {"y"}, floats({5}, {1, 1}))[0]) == Floats{2500});
  }
  CHECK(op.live == 0);
  const Outcome unmade = outcome_of([&] {
    return open(model(input(port("x", {1})) + example_node("Keep", {"x"}, {"y", "n"}) + output(port("y", {1, -1}))));
  });
  CHECK(unmade.mentions("least"));
}

template <typename T>
Ort::Status add_if_given(const Ort::Custom::Tensor<T>& x, std::optional<const Ort::Custom::Tensor<T>*> more,
                         Ort::Custom::Tensor<T>& y) {
  if (x.NumberOfElement() == 0) return {"it is empty", ORT_INVALID_ARGUMENT};
  T* result = y.Allocate(x.Shape());
  for (int64_t i = 0; i < x.NumberOfElement(); ++i) result[i] = x.Data()[i] + (more ? (*more)->Data()[i] : T{100});
  return Ort::Status(nullptr);
}

Ort::Status same_shape(Ort::ShapeInferContext& context) { return context.SetOutputShape(0, context.GetInputShape(0)); }

TEST_CASE_FIXTURE(Fixture,
                  "custom operators may share a name, have optional inputs, infer shapes and return statuses") {
  const Ort::Custom::OrtLiteCustomFunc for_floats("Plus", "CPUExecutionProvider", add_if_given<float>, same_shape);
  const Ort::Custom::OrtLiteCustomFunc for_integers("Plus", "CPUExecutionProvider", add_if_given<int64_t>, same_shape);
  Ort::CustomOpDomain domain("com.example");
  domain.Add(&for_integers);
  domain.Add(&for_floats);
  options.Add(domain);
  Ort::Session session = open(model(input(port("x", {-1})) + example_node("Plus", {"x", "x"}, {"twice"}) +
                                    example_node("Plus", {"twice"}, {"y"}) + output(port("y", {-1}))));
  CHECK(contents(run(session, {"x"}, {"y"}, floats({1, 2}, {2}))[0]) == Floats{102, 104});
  const Outcome refused = outcome_of([&] { return run(session, {"x"}, {"y"}, floats({}, {0})); });
  CHECK(refused.code == ORT_INVALID_ARGUMENT);
  CHECK(refused.mentions("it is empty"));
}

}  // namespace
}  // namespace pith::tests
