#include "runtime/ops/op.h"

#include <cstring>

#include "runtime/ops/table.h"

namespace pith::runtime {

const Op* find_op(format::Op type) {
  const char* name = format::EnumNameOp(type);
  const NamedOp* entry = kOpTable;
  while (entry->name != nullptr && (*entry->name != *name || std::strcmp(entry->name, name) != 0)) ++entry;
  return entry->op;
}

uint32_t Op::operand(size_t index) const {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (i == index || (operands[i] & kRepeats) != 0) return operands[i];
  }
  return 0;
}

Status check_node(const Op& op, Call& call) {
  const size_t described =
      static_cast<size_t>(std::ranges::count_if(op.operands, [](uint32_t bits) { return bits != 0; }));
  for (size_t i = 0; i < std::max(described, call.inputs.size()); ++i) {
    const uint32_t operand = op.operand(i);
    const Tensor* input = call.optional(i);
    if (operand == 0) return call.fail("has {} inputs, but takes at most {}", {call.inputs.size(), described});
    if (input == nullptr) {
      PITH_TRY(call.require((operand & kOptional) != 0 || ((operand & kMayBeNone) != 0 && i >= call.inputs.size()),
                            "input {} is missing", {i}));
    } else if ((operand & kLikeFirst) != 0 && input->type != call.input(0).type) {
      return call.fail("input {} is {}, but the first is {}", {i, input->type, call.input(0).type});
    } else if ((operand & type_bit(input->type)) == 0) {
      return call.error->fail(Status::kUnsupported, "input {} cannot be {}", {i, input->type});
    }
  }
  if (call.outputs.empty() || call.outputs.size() > static_cast<size_t>(op.most_outputs)) {
    return call.fail("cannot have {} outputs", {call.outputs.size()});
  }
  for (Tensor* output : call.outputs)
    output->type = call.optional(0) != nullptr ? call.input(0).type : Element::kFloat32;
  return op.check != nullptr ? op.check(call) : Status::kOk;
}

Status infer_node(const Op& op, Call& call) {
  if (op.infer == nullptr) {
    call.output().shape = call.input(0).shape;
    return Status::kOk;
  }
  PITH_TRY(op.infer(call));
  for (const Tensor* output : call.outputs) {
    PITH_TRY(call.require(output->shape.is_possible(), "its result would have more than {} elements", {kMaxElements}));
  }
  return Status::kOk;
}

bool has_work(const Op& op, const Call& call) {
  if (op.has(kView)) return false;
  return op.has(kSizesItself) ||
         std::ranges::any_of(call.outputs, [](const Tensor* output) { return output->count() > 0; });
}

std::optional<Reach> broadcast_reach(const Call& call, size_t input, Lines output) {
  const Shape& shape = call.input(input).shape;
  const Shape& result = call.output().shape;
  if (shape.rank == result.rank && shape.slice(0, 2) == result.slice(0, 2)) return Reach{output};
  if (shape.count(0, shape.rank - result.rank + 2) == 1) return Reach{{}, Reach::kAll};
  return {};
}

std::optional<Reach> first_input_reach(const Call& /*call*/, size_t input, Lines output) {
  return Reach{output, input == 0 ? 1 : Reach::kAll};
}

Dim Call::size_from(int64_t element) const {
  return symbols != nullptr && element == kAnyInteger ? symbols->fresh() : std::min(element, kMaxElements + 1);
}

Dim Call::sum(Dim a, Dim b) const {
  if (is_known(b)) return scaled(a, b);
  return is_known(a) ? scaled(b, a) : symbols->fresh();
}

Dim Call::product(Dim a, Dim b) const {
  if (is_known(a) && is_known(b)) return capped_product(a, b);
  if (a == 1 || b == 0) return b;
  return b == 1 || a == 0 ? a : symbols->fresh();
}

Dim Call::product(const Shape& sizes) const {
  Dim result = 1;
  for (const Dim size : sizes) result = product(result, size);
  return result;
}

Dim Call::scaled(Dim size, int64_t offset, int64_t divisor) const {
  if (is_known(size)) return std::clamp<Dim>(kernels::divide_down(size + offset, divisor), 0, kMaxElements + 1);
  return offset == 0 && divisor == 1 ? size : symbols->scaled(size, offset, divisor);
}

Status Call::workspace(size_t i, int64_t bytes, std::byte*& memory) const {
  const Status status = workspaces[i].reserve(*allocator, bytes, *error);
  memory = workspaces[i].data();
  return status;
}

Status Call::size_output(size_t i, const Shape& shape) const {
  PITH_TRY(require(shape.is_possible(), "its result would have more than {} elements", {kMaxElements}));
  output(i).shape = shape;
  return output(i).own(*allocator, *error);
}

}  // namespace pith::runtime
