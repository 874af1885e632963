#include "converter/import/sequence.h"

#include <numeric>

#include "converter/import/importers.h"
#include "converter/import/scope.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

Element carrier_of(Element type) {
  return type == Element::kFloat16 || type == Element::kBfloat16 ? Element::kFloat32 : type;
}

Operand operand_of(Sequence sequence, Element type) {
  return {.value = sequence.length, .type = type, .sequence = std::make_shared<Sequence>(std::move(sequence))};
}

Value* as_list(Builder& b, Value* x) { return b.reshape(x, b.integers({-1})); }
Value* as_scalar(Builder& b, Value* x) { return b.reshape(x, b.integers({})); }
Value* between(Builder& b, Value* x, Value* start, Value* end, int axis = 0) {
  return b.add(format::SliceT{}, {x, as_list(b, start), as_list(b, end), b.integers({axis})});
}
Term total_before(Builder& b, Value* sizes, Value* position) {
  return Term(b, between(b, sizes, b.integer(0), position)).reduce(ReduceKind::Sum, nullptr, false);
}

int shared_rank(int a, int b) {
  if (a >= 0 && b >= 0 && a != b) unsupported("its items differ in rank, and their number is not known when packing");
  return std::max(a, b);
}

Sequence of_items(Builder& b, std::vector<Value*> items) {
  const bool alike =
      !items.empty() && std::ranges::all_of(items, [&](const Value* item) { return item->rank() == items[0]->rank(); });
  return {b.integer(std::ssize(items)), alike ? items[0]->rank() : -1, std::move(items)};
}

Sequence of_packed(Builder& b, const std::vector<Value*>& packed, int rank) {
  const auto item_at = [packed, rank](Builder& inner, Value* position) {
    if (rank < 0) throw UnknownRank();
    const Term start = total_before(inner, packed[1], position);
    Value* elements = between(inner, packed[0], start, start + Term(inner, inner.gather(packed[1], position)));
    const Term first_size = Term(inner, position) * rank;
    return inner.reshape(elements,
                         inner.gather(packed[2], first_size + Term(inner, inner.count_to(inner.integer(rank)))));
  };
  return {as_scalar(b, b.shape_of(packed[1])), rank, {}, item_at, packed};
}

std::vector<Value*> packed_item(Builder& b, Value* item) {
  rank_of(item);
  Value* elements = b.squeeze(b.flatten(item, 0), {0});
  return {elements, b.shape_of(elements), b.shape_of(item)};
}

std::vector<Value*> appended(Builder& b, std::vector<Value*> packed, Value* item) {
  const std::vector<Value*> more = packed_item(b, item);
  for (size_t i = 0; i < packed.size(); ++i) packed[i] = b.concat({packed[i], more[i]});
  return packed;
}

std::vector<Value*> packed_of(Builder& b, const Sequence& sequence, Element type) {
  if (!sequence.packed.empty()) return sequence.packed;
  std::vector<Value*> packed = {b.constant(Array(carrier_of(type), {0})), b.integers({}), b.integers({})};
  if (!sequence.items) {
    return add_loop(b, sequence.length, {nullptr, packed}, [&](Builder& inner, Value* number, const Round& round) {
      return Round{nullptr, appended(inner, round.carried, sequence.item_at(inner, number))};
    });
  }
  for (Value* item : *sequence.items) {
    shared_rank(item->rank(), sequence.items->front()->rank());
    packed = appended(b, packed, item);
  }
  return packed;
}

const Sequence& sequence_at(Source& s, size_t input) {
  if (!s.operand(input).sequence) invalid("its input ", input, " is not a sequence");
  return *s.operand(input).sequence;
}

// Counted from the start. `spare` is 1 where the place after the last item is allowed.
Value* position_in(Builder& b, const Sequence& sequence, Value* given, int spare) {
  const Term length(b, sequence.length);
  const Term signed_position(b, as_scalar(b, given));
  const Term position = signed_position.below(b.integer(0)).choose(signed_position + length, signed_position);
  const Term fits = position.number(0).at_most(position).with(BinaryKind::And, position.below(length + spare));
  return require(b, position, fits, "its position is outside the sequence");
}

Value* item_at(Builder& b, const Sequence& sequence, Element type, Value* position) {
  if (sequence.items && position->constant) return sequence.items->at(position->constant->as<int64_t>()[0]);
  return (sequence.items ? of_packed(b, packed_of(b, sequence, type), sequence.rank) : sequence).item_at(b, position);
}

// Puts the item, or nothing, in place of `removed` items.
void splice(Source& s, Value* position, int removed, Value* item) {
  Builder& b = s.b;
  const Sequence& old = sequence_at(s, 0);
  const Element type = s.operand(0).type;
  if (item != nullptr && item->type != carrier_of(type))
    invalid("cannot put ", item->type, " into a sequence of ", type);
  if (old.items && position->constant) {
    std::vector<Value*> items = *old.items;
    const auto place = items.begin() + position->constant->as<int64_t>()[0];
    item != nullptr ? items.insert(place, item) : items.erase(place);
    s.set(0, operand_of(of_items(b, items), type));
    return;
  }
  const int rank = shared_rank(old.rank, item != nullptr ? rank_of(item) : -1);
  if (rank < 0) throw UnknownRank();
  std::vector<Value*> packed = packed_of(b, old, type);
  if (position != old.length) {
    const Term first(b, position);
    const Term last = first + removed;
    const Term starts[] = {total_before(b, packed[1], first), first, first * rank};
    const Term ends[] = {total_before(b, packed[1], last), last, last * rank};
    const std::vector<Value*> middle = item != nullptr ? packed_item(b, item) : std::vector<Value*>();
    for (size_t i = 0; i < packed.size(); ++i) {
      std::vector<Value*> parts = {between(b, packed[i], b.integer(0), starts[i]),
                                   between(b, packed[i], ends[i], b.integer(kToTheEnd))};
      if (item != nullptr) parts.insert(parts.begin() + 1, middle[i]);
      packed[i] = b.concat(parts);
    }
  } else {
    packed = appended(b, packed, item);
  }
  s.set(0, operand_of(of_packed(b, packed, rank), type));
}

void split_to_sequence(Source& s) {
  constexpr int64_t kMostListed = 1024;
  Builder& b = s.b;
  Value* x = s.input(0);
  const int axis = s.small("axis", 0);
  const bool squeezes = !s.flag("keepdims", true) && s.optional(1) == nullptr;
  const Term total(b, as_scalar(b, b.size_of(x, axis)));
  const Term split(b, s.optional(1) != nullptr ? s.indices(1) : b.integer(1));
  const bool is_listed = rank_of(split) > 0;
  Sequence sequence = {is_listed ? as_scalar(b, b.shape_of(split)) : (total + split - 1) / split,
                       x->shape ? x->rank() - (squeezes ? 1 : 0) : -1};
  if (is_listed)
    x = require(b, x, split.reduce(ReduceKind::Sum, nullptr, false).equals(total),
                "its parts do not add up to the size of the axis");
  sequence.item_at = [=, sizes = static_cast<Value*>(split)](Builder& inner, Value* position) {
    if (squeezes) return inner.gather(x, position, axis);
    const Term start = is_listed ? total_before(inner, sizes, position) : Term(inner, position) * Term(inner, sizes);
    return between(inner, x, start, start + Term(inner, is_listed ? inner.gather(sizes, position) : sizes), axis);
  };
  if (const int64_t count = sequence.length->constant ? sequence.length->constant->as<int64_t>()[0] : -1;
      count >= 0 && count <= kMostListed) {
    sequence.items.emplace();
    for (int64_t i = 0; i < count; ++i) sequence.items->push_back(sequence.item_at(b, b.integer(i)));
  }
  s.set(0, operand_of(sequence, s.operand(0).type));
}

void concat_from_sequence(Source& s) {
  Builder& b = s.b;
  const Sequence& sequence = sequence_at(s, 0);
  const int axis = s.small("axis");
  const bool stacks = s.flag("new_axis");
  const auto part = [&](Builder& inner, Value* position) {
    Value* item = item_at(inner, sequence, s.operand(0).type, position);
    return stacks ? inner.unsqueeze(item, {axis}) : item;
  };
  std::vector<Value*> parts = {part(b, position_in(b, sequence, b.integer(0), 0))};
  for (int64_t i = 1; sequence.items && i < std::ssize(*sequence.items); ++i) parts.push_back(part(b, b.integer(i)));
  if (!sequence.items) {
    parts = add_loop(
        b, Term(b, sequence.length) - 1, {nullptr, parts}, [&](Builder& inner, Value* number, const Round& round) {
          return Round{nullptr, {inner.concat({round.carried[0], part(inner, Term(inner, number) + 1)}, axis)}};
        });
  }
  s.set(0, b.concat(parts, axis), s.operand(0).type);
}

void make_optional(Source& s) {
  const onnx::Attribute* declared = s.scope().attribute(s.node(), "type");
  s.ignore({"type"});
  if (s.is_given(0)) {
    s.set(0, s.operand(0));
    return;
  }
  if (declared == nullptr) invalid("it has neither an input nor a type");
  const Element type = onnx::element_type(declared->element_type);
  Operand none = declared->is_sequence ? operand_of(of_items(s.b, {}), type)
                                       : Operand{s.b.constant(Array(carrier_of(type), {0})), type};
  none.is_present = s.b.scalar(0, Element::kBool);
  s.set(0, none);
}

void get_element(Source& s) {
  Operand element = s.operand(0);
  Value* is_present = std::exchange(element.is_present, nullptr);
  if (is_present != nullptr && !element.sequence)
    element.value = require(s.b, element.value, is_present, "the optional is empty");
  s.set(0, element);
}

void has_element(Source& s) {
  s.set(s.is_given(0) && s.operand(0).is_present != nullptr ? s.operand(0).is_present
                                                            : s.b.scalar(s.is_given(0) ? 1 : 0, Element::kBool));
}

}  // namespace

Form::Form(const Operand& operand)
    : type(operand.type),
      small_type(operand.small_type),
      is_sequence(operand.sequence != nullptr),
      is_optional(operand.is_present != nullptr),
      rank(is_sequence ? operand.sequence->rank : -1) {
  if (operand.sites) unsupported("a sparse value cannot pass through it");
}

void Form::widen_to(const Operand& other) {
  const Form form(other);
  if (form.is_sequence != is_sequence || carrier_of(form.type) != carrier_of(type))
    invalid("it mixes values of different types");
  is_optional = is_optional || form.is_optional;
  rank = shared_rank(rank, form.rank);
}

std::vector<Value*> Form::flatten(Builder& b, const Operand& operand) const {
  std::vector<Value*> values = is_sequence ? packed_of(b, *operand.sequence, type) : std::vector{operand.value};
  if (is_optional) values.push_back(operand.is_present != nullptr ? operand.is_present : b.scalar(1, Element::kBool));
  return values;
}

Operand Form::rebuild(Builder& b, std::span<Value* const>& values) const {
  Operand operand = is_sequence ? operand_of(of_packed(b, {values.begin(), values.begin() + 3}, rank), type)
                                : Operand{values[0], type};
  values = values.subspan((is_sequence ? 3 : 1) + (is_optional ? 1 : 0));
  if (is_optional) operand.is_present = values.data()[-1];
  operand.small_type = small_type;
  return operand;
}

Importers sequence_importers() {
  constexpr std::string_view kLimits =
      "Only inside the model, not among its inputs and outputs. A sequence whose length is not known when packing has "
      "items of one rank, and is copied at each change.";
  return {
      {"ConcatFromSequence", concat_from_sequence, kLimits},
      {"Optional", make_optional, kLimits},
      {"OptionalGetElement", get_element, kLimits},
      {"OptionalHasElement", has_element, kLimits},
      {"SequenceAt",
       [](Source& s) {
         s.set(0,
               item_at(s.b, sequence_at(s, 0), s.operand(0).type, position_in(s.b, sequence_at(s, 0), s.indices(1), 0)),
               s.operand(0).type);
       },
       kLimits},
      {"SequenceConstruct", [](Source& s) { s.set(0, operand_of(of_items(s.b, s.inputs()), s.operand(0).type)); },
       kLimits},
      {"SequenceEmpty",
       [](Source& s) { s.set(0, operand_of(of_items(s.b, {}), onnx::element_type(s.integer("dtype", 1)))); }, kLimits},
      {"SequenceErase",
       [](Source& s) {
         splice(s, position_in(s.b, sequence_at(s, 0), s.is_given(1) ? s.indices(1) : s.b.integer(-1), 0), 1, nullptr);
       },
       kLimits},
      {"SequenceInsert",
       [](Source& s) {
         splice(s, s.is_given(2) ? position_in(s.b, sequence_at(s, 0), s.indices(2), 1) : sequence_at(s, 0).length, 0,
                s.input(1));
       },
       kLimits},
      {"SequenceLength", [](Source& s) { s.set(sequence_at(s, 0).length); }, kLimits},
      {"SplitToSequence", split_to_sequence, kLimits},
  };
}

}  // namespace pith::converter
