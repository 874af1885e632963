// tests/data/custom.pith computes Neg(com.example.Repeat(x)) for x [N], with the attributes times = 2 and
// offsets = [10]. It was packed with `--custom com.example.Repeat`, and has to open in every later version.
#include <doctest/doctest.h>

#include <pith/operators.hpp>

#include "apps/io/platform/system.h"
#include "tests/support/graphs.h"
#include "tests/support/packed_file.h"

namespace pith::tests {
namespace {

std::string file_with_repeat() { return io::read_file(PITH_SOURCE_DIR "/tests/data/custom.pith"); }

class Repeat : public Operator {
 public:
  Repeat() : Operator("com.example", "Repeat") {}

  Status shape(Operands& operands) const override {
    return operands.declare(0, PITH_FLOAT32, {operands.integer("times", 1), operands.input(0).size(0)});
  }

  Status run(Operands& operands) const override {
    const Tensor x = operands.input(0);
    const float offset = *static_cast<const float*>(pith_node_attribute(&operands.node(), "offsets")->tensor->data);
    if (x.count() == 0) throw std::invalid_argument("there is nothing to repeat");
    for (size_t i = 0; i < x.count() * static_cast<size_t>(operands.integer("times", 1)); ++i)
      operands.output<float>(0)[i] = x.data<float>()[i % x.count()] + offset;
    return {};
  }
};

pith_model_options options_with(const pith_operator* custom) {
  return {.size = sizeof(pith_model_options), .operators = custom, .operator_count = 1};
}

Status run_on(Loaded& loaded, const std::vector<float>& x) {
  require_ok(loaded.session.set_input(0, {std::ssize(x)}, x.data()));
  return loaded.session.run();
}

TEST_CASE("a custom operator in C++ runs at changing sizes, and what it throws fails the run") {
  const Repeat repeat;
  const pith_model_options options = options_with(repeat.get());
  Loaded loaded(file_with_repeat(), 1, &options);
  require_ok(run_on(loaded, {1, 2}));
  CHECK(loaded.floats() == std::vector<float>{-11, -12, -11, -12});
  check_fails(run_on(loaded, {}), PITH_BAD_INPUT, "(Repeat): there is nothing to repeat");
  require_ok(run_on(loaded, {3}));
  CHECK(loaded.floats() == std::vector<float>{-13, -13});
}

TEST_CASE("a custom operator in C has state for each node, and must size its outputs") {
  int live = 0;
  pith_operator custom = {sizeof(pith_operator), "com.example", "Repeat", nullptr, nullptr, &live};
  custom.create = [](const pith_node* node, void** state, pith_error* /*error*/) {
    ++*static_cast<int*>(*state = node->context);
    return PITH_OK;
  };
  custom.destroy = [](const pith_node* node) { --*static_cast<int*>(node->state); };
  custom.run = [](const pith_node* /*node*/, const pith_tensor* inputs, pith_result* outputs, pith_error* error) {
    const auto size = static_cast<int64_t>(*static_cast<const float*>(inputs[0].data));
    const pith_status status = size == 0 ? PITH_OK : pith_result_resize(outputs, &size, 1, error);
    if (size > 0 && status == PITH_OK) std::fill_n(static_cast<float*>(outputs[0].data), size, 5.0F);
    return status;
  };
  const pith_model_options options = options_with(&custom);
  {
    Loaded loaded(file_with_repeat(), 1, &options);
    CHECK(live == 1);
    require_ok(run_on(loaded, {2}));
    CHECK(loaded.floats() == std::vector<float>{-5, -5});
    check_fails(run_on(loaded, {0}), PITH_BAD_INPUT, "gave its output 0 no shape");
    check_fails(run_on(loaded, {-1}), PITH_BAD_INPUT, "cannot have the shape");
    check_fails(run_on(loaded, {1e15F}), PITH_BAD_INPUT, "more than");
  }
  CHECK(live == 0);
}

TEST_CASE("a custom node is refused if its operator is missing or its fields are damaged") {
  const Repeat repeat;
  const auto open_with = [&](const pith_operator* custom, void (*change)(format::CustomT&)) {
    PackedFile file = PackedFile::read(file_with_repeat()).value();
    change(*file.model.graph->nodes[0]->op.AsCustom());
    const std::string bytes = file.write();
    const pith_model_options options = options_with(custom);
    return Model().open_memory(bytes.data(), bytes.size(), &options);
  };
  using Stored = format::CustomT;
  check_fails(open_with(repeat.get(), [](Stored& op) { op.name = "Other"; }), PITH_UNSUPPORTED,
              "\"com.example.Other\"");
  check_fails(open_with(nullptr, [](Stored&) {}), PITH_BAD_ARGUMENT, "`operators` is null");
  for (void (*damage)(Stored&) : std::initializer_list<void (*)(Stored&)>{
           [](Stored& op) { op.outputs.clear(); },
           [](Stored& op) { op.outputs[0]->type = static_cast<format::Type>(8); },
           [](Stored& op) { op.outputs[0]->shape.assign(9, 1); },
           [](Stored& op) { op.attributes[0]->bytes.pop_back(); },
           [](Stored& op) { op.attributes[0]->kind = static_cast<format::AttributeKind>(5); },
           [](Stored& op) { op.attributes[1]->integers.clear(); }})
    check_fails(open_with(repeat.get(), damage), PITH_BAD_MODEL, "(Repeat): it");
}

}  // namespace
}  // namespace pith::tests
