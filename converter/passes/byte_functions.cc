#include "converter/passes/byte_functions.h"

#include <cstring>

#include "converter/passes/integers.h"

namespace pith::converter {
namespace {

using format::Op;
constexpr int kTableEntries = 256;  // One for each value of a byte.

std::vector<int8_t> identity_table(Element type) {
  std::vector<int8_t> table(kTableEntries);
  for (int i = 0; i < kTableEntries; ++i) table[i] = static_cast<int8_t>(i ^ offset_of(type));
  return table;
}

bool works_by_element(const format::OpUnion& op) {
  return op.type == Op::Unary || op.type == Op::Binary || op.type == Op::Select || op.type == Op::Cast ||
         (op.type == Op::Lookup && op.AsLookup()->to == format::Type::Float32) ||
         (op.type == Op::Dequantize && !transposes(op));
}

// The nearest tensor from which Lookups lead to both, as from x to x and to its quantized sigmoid. Null if there is
// none.
Value* common_source(Value* first, Value* second) {
  constexpr size_t kLongestPath = 256;  // Lookups. It keeps packing linear.
  std::vector<const Value*> path = {second};
  while (path.size() < kLongestPath && made_by(path.back(), Op::Lookup) != nullptr)
    path.push_back(path.back()->producer->inputs[0]);
  for (size_t steps = 0; std::ranges::count(path, first) == 0; ++steps, first = first->producer->inputs[0]) {
    if (steps == kLongestPath || made_by(first, Op::Lookup) == nullptr) return nullptr;
  }
  return first;
}

// Empty if the op cannot be folded, or fails for some element, which need not occur in a run.
std::optional<Array> folded(Builder& b, const format::OpUnion& op, const std::vector<Value*>& inputs) {
  try {
    const Value* result = b.add(op, inputs, 1)[0];
    return result->constant ? std::optional(result->constant->widened()) : std::nullopt;
  } catch (const SureToFail&) {
    return {};
  }
}

}  // namespace

std::optional<ByteFunctions::Function> ByteFunctions::function_of(Value* value) const {
  if (is_quantized(value->type)) {
    const std::vector<int8_t> all = identity_table(value->type);
    return Function{value, Array::of<int8_t>(value->type, {kTableEntries}, all)};
  }
  const auto found = functions_.find(value);
  return found != functions_.end() ? std::optional(found->second) : std::nullopt;
}

void ByteFunctions::restate(Function& function, const Value* earlier_source) {
  const auto size = static_cast<size_t>(runtime::element_size(function.results.type()));
  for (; function.source != earlier_source; function.source = function.source->producer->inputs[0]) {
    const std::vector<int8_t>& table = function.source->producer->op.AsLookup()->table;
    const Array results(function.results.type(), {kTableEntries});
    for (size_t i = 0; i < table.size(); ++i) {
      const auto place = static_cast<uint8_t>(table[i] ^ offset_of(function.source->type));
      std::memcpy(&results.bytes()[i * size], &function.results.bytes()[place * size], size);
    }
    function.results = results;
  }
}

void ByteFunctions::visit(Builder& b, const Node& node) {
  if (!works_by_element(node.op)) return;
  const bool broadcasts = node.op.type == Op::Binary || node.op.type == Op::Select;
  std::vector<std::optional<Function>> operands;
  Value* source = nullptr;
  for (Value* input : node.inputs) {
    const std::optional<Function>& operand = operands.emplace_back(input->constant ? std::nullopt : function_of(input));
    if (input->constant ? input->constant->count() != 1 : !operand) return;
    if (!operand) continue;
    source = source != nullptr ? common_source(source, operand->source) : operand->source;
    if (source == nullptr || (!broadcasts && operands.size() > 1)) return;
  }
  if (source == nullptr) return;
  std::vector<Value*> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value* input = node.inputs[i];
    if (operands[i]) restate(*operands[i], source);
    if (!operands[i] && broadcasts && input->rank() > std::max(source->rank(), 0)) return;
    inputs.push_back(b.constant(operands[i] ? operands[i]->results : input->constant->viewed_as({})));
  }
  const std::optional<Array> results = folded(b, node.op, inputs);
  if (results) functions_.insert_or_assign(node.output(), Function{source, *results});
}

Value* ByteFunctions::quantized(Builder& b, const Value* value, const Node& quantize) const {
  const auto found = functions_.find(value);
  if (found == functions_.end()) return nullptr;
  const std::optional<Array> table =
      folded(b, quantize.op, with_input(quantize.inputs, 0, b.constant(found->second.results)));
  if (!table) return nullptr;
  b.set_origin(dequantizer_of(value) != nullptr ? quantize : *value->producer);
  return add_lookup(b, found->second.source, table->type(), {table->as<int8_t>().begin(), table->as<int8_t>().end()});
}

Value* ByteFunctions::looked_up(Builder& b, const Value* value) {
  const auto found = functions_.find(value);
  if (found == functions_.end() || value->type != Element::kFloat32) return nullptr;
  const Function function = found->second;
  std::vector<int8_t> table(function.results.size_bytes());
  std::memcpy(table.data(), function.results.bytes().data(), table.size());
  Value* result = add_lookup(b, function.source, value->type, std::move(table));
  functions_.insert_or_assign(result, function);
  return result;
}

Value* add_lookup(Builder& b, Value* x, Element to, std::vector<int8_t> table) {
  if (to == x->type && table == identity_table(to)) return x;
  return b.add(format::LookupT{{}, static_cast<format::Type>(to), std::move(table)}, {x});
}

}  // namespace pith::converter
