// If, Loop and Scan.
#include "converter/ir/control.h"

#include <numeric>

#include "converter/import/importers.h"
#include "converter/import/scope.h"
#include "converter/import/sequence.h"

namespace pith::converter {
namespace {

using Operands = std::vector<Operand>;

void set_outputs(Source& s, const Operands& results) {
  if (results.size() < s.output_count())
    invalid("its body has ", results.size(), " results for ", s.output_count(), " outputs");
  for (size_t i = 0; i < s.output_count(); ++i) s.set(i, results[i]);
}

std::vector<Value*> flatten_all(Builder& b, const std::vector<Form>& forms, std::span<const Operand> operands) {
  std::vector<Value*> values;
  for (size_t i = 0; i < forms.size(); ++i)
    std::ranges::copy(forms[i].flatten(b, operands[i]), std::back_inserter(values));
  return values;
}

Operands rebuild_all(Builder& b, const std::vector<Form>& forms, std::span<Value* const> values) {
  Operands operands;
  operands.reserve(forms.size());
  for (const Form& form : forms) operands.push_back(form.rebuild(b, values));
  return operands;
}

// After a refusal inside a body, its results are guesses. The node's own then are too.
void stop_if_refused(Source& s, size_t refusals_before) {
  if (s.scope().context().refusals.size() > refusals_before) throw AlreadyRefused();
}

void choose(Source& s) {
  const onnx::Graph* branches[] = {&s.graph("then_branch"), &s.graph("else_branch")};
  const Term condition = term(s, 0);
  if (condition->constant) {
    set_outputs(s, s.scope().import_body(*branches[s.constant_real(0) != 0 ? 0 : 1], s.b, {}));
    return;
  }
  const size_t refusals = s.scope().context().refusals.size();
  Body bodies[] = {Body(s.b), Body(s.b)};
  Operands results[2];
  for (size_t i = 0; i < 2; ++i) {
    try {
      results[i] = s.scope().import_body(*branches[i], bodies[i].b, {});
    } catch (const SureToFail& failure) {
      // Exporters guard a Squeeze so. The other branch then runs unconditionally, and keeps what is known of its
      // shapes.
      s.scope().context().refusals.resize(refusals);
      Operands others = s.scope().import_body(*branches[1 - i], s.b, {});
      for (Operand& other : others)
        other.value = require(s.b, other.value, i == 0 ? condition.negated() : condition, failure.what());
      set_outputs(s, others);
      return;
    }
  }
  stop_if_refused(s, refusals);
  if (results[0].size() != results[1].size() || results[0].empty())
    invalid("its branches have ", results[0].size(), " and ", results[1].size(), " results");
  std::vector<Form> forms(results[0].begin(), results[0].end());
  for (size_t i = 0; i < forms.size(); ++i) forms[i].widen_to(results[1][i]);
  const std::vector<Value*> if_true = flatten_all(bodies[0].b, forms, results[0]);
  const std::vector<Value*> if_false = flatten_all(bodies[1].b, forms, results[1]);
  set_outputs(s, rebuild_all(s.b, forms, add_if(s.b, condition, bodies[0], if_true, bodies[1], if_false)));
}

// The carried operands and the scan outputs of Loop and Scan.
class Repetition {
 public:
  Repetition(Source& s, Builder& b, Operands first)
      : s_(s),
        b_(b),
        body_(s.graph("body")),
        refusals_(s.scope().context().refusals.size()),
        first_(std::move(first)),
        forms_(first_.begin(), first_.end()) {}

  // `arguments` gives the body's inputs around the carried ones. With `has_condition`, its first result is that.
  Operands add(Value* rounds, Value* condition, bool has_condition,
               const std::function<Operands(Builder&, Value*, Value*, Operands)>& arguments) {
    const std::vector<Value*> values = add_loop(
        b_, rounds, {condition, flatten_all(b_, forms_, first_)}, [&](Builder& b, Value* number, const Round& start) {
          const Operands results = s_.scope().import_body(
              body_, b, arguments(b, number, start.keep_going, rebuild_all(b, forms_, start.carried)));
          stop_if_refused(s_, refusals_);
          if (results.size() < forms_.size() + (has_condition ? 1 : 0)) invalid("its body has too few results");
          const auto carried = std::span(results).subspan(has_condition ? 1 : 0);
          for (size_t i = 0; i < forms_.size(); ++i) forms_[i].widen_to(carried[i]);
          Round end = {has_condition ? results[0].value : nullptr, flatten_all(b, forms_, carried)};
          if (end.carried.size() != start.carried.size()) unsupported("a carried value becomes optional");
          scan_forms_.clear();
          for (const Operand& row : carried.subspan(forms_.size())) {
            if (const Form& form = scan_forms_.emplace_back(row); form.is_sequence || form.is_optional)
              invalid("a scan output must be a tensor");
            end.scanned.push_back(row.value);
          }
          return end;
        });
    forms_.insert(forms_.end(), scan_forms_.begin(), scan_forms_.end());
    return rebuild_all(b_, forms_, values);
  }

 private:
  Source& s_;
  Builder& b_;
  const onnx::Graph& body_;
  size_t refusals_;
  Operands first_;
  std::vector<Form> forms_;
  std::vector<Form> scan_forms_;
};

Operands operands_from(Source& s, size_t first, size_t end) {
  Operands operands;
  for (size_t i = first; i < end; ++i) operands.push_back(s.operand(i));
  return operands;
}

// As in ONNX Runtime, the body's condition counts even if the node has none, and the body gets the counter and the
// condition as lists of one if it declares them so.
void loop(Source& s) {
  const std::vector<onnx::ValueInfo>& declared = s.graph("body").inputs;
  const auto argument = [&](Builder& b, Value* x, size_t i) {
    const bool is_list = i < declared.size() && declared[i].shape && !declared[i].shape->empty();
    return Operand{is_list ? b.unsqueeze(x, {0}) : x, x->type};
  };
  Repetition repetition(s, s.b, operands_from(s, 2, s.input_count()));
  set_outputs(s, repetition.add(s.optional_indices(0), s.optional(1), true,
                                [&](Builder& b, Value* number, Value* keep_going, Operands carried) {
                                  carried.insert(carried.begin(), {argument(b, number, 0), argument(b, keep_going, 1)});
                                  return carried;
                                }));
}

int32_t scan_entry(Source& s, std::string_view name, size_t i) { return s.has(name) ? s.smalls(name).at(i) : 0; }

// The size that the scan inputs share, each on its own axis.
Value* common_size(Source& s, size_t first, const std::function<int(size_t)>& axis_of) {
  Value* size = s.b.size_of(s.input(first), axis_of(0));
  for (size_t i = first + 1; i < s.input_count(); ++i) {
    const Term fits = Term(s.b, size).equals(s.b.size_of(s.input(i), axis_of(i - first)));
    size = require(s.b, size, fits, "its scan inputs differ in length");
  }
  return size;
}

// In opset 8, each item of a batch is scanned apart, as far as its own length. The rest of its outputs is zeros.
void scan_batch(Source& s, size_t first_scanned) {
  Value* longest = common_size(s, first_scanned, [](size_t) { return 1; });
  Operands results;
  const auto scan_item = [&](Builder& b, Value* item, const Round&) {
    Operands own = operands_from(s, 1, s.input_count());
    for (Operand& operand : own) operand.value = b.gather(operand.value, item);
    const size_t carried = first_scanned - 1;
    const Term length(b, s.is_given(0) ? b.gather(s.indices(0), item) : b.squeeze(longest, {0}));
    const auto arguments = [&](Builder& inner, Value* number, Value*, Operands given) {
      for (size_t i = carried; i < own.size(); ++i) {
        Value* position =
            scan_entry(s, "directions", i - carried) != 0 ? Term(inner, length) - 1 - Term(inner, number) : number;
        given.push_back({inner.gather(own[i].value, position), own[i].type});
      }
      return given;
    };
    results = Repetition(s, b, {own.begin(), own.begin() + static_cast<ptrdiff_t>(carried)})
                  .add(length, nullptr, false, arguments);
    Value* padding = b.concat({b.integers({0}), Term(b, longest) - length});
    Round end;
    for (size_t i = 0; i < results.size(); ++i) {
      Value* rows = results[i].value;
      end.scanned.push_back(i < carried ? rows : b.add(format::PadT{}, {rows, padding, nullptr, b.integers({0})}));
    }
    return end;
  };
  const std::vector<Value*> stacked = add_loop(s.b, s.b.size_of(s.input(first_scanned), 0), {}, scan_item);
  for (size_t i = 0; i < results.size(); ++i) results[i] = {stacked[i], results[i].type};
  set_outputs(s, results);
}

// Moves the first axis of x to that place, even if its rank is unknown.
Value* first_axis_moved(Builder& b, Value* x, int axis) {
  if (x->shape) return b.transpose(x, moving(x->rank(), 0, resolve_axis(axis, x->rank())));
  const int64_t cut = axis == -1 ? kToTheEnd : int64_t{axis} + 1;
  Value* length = b.size_of(x, 0);
  Value* cube = b.reshape(x, b.concat({length, count_of_axes(b, x, 1, cut), count_of_axes(b, x, cut)}));
  Value* sizes = b.shape_of(x);
  return b.reshape(b.transpose(cube, {1, 0, 2}),
                   b.concat({b.slice(sizes, 0, 1, cut), length, b.slice(sizes, 0, cut, kToTheEnd)}));
}

void scan(Source& s) {
  const auto scanned = static_cast<size_t>(s.small("num_scan_inputs"));
  if (scanned < 1 || scanned > s.input_count() || (s.opset < 9 && scanned == s.input_count()))
    invalid("it cannot have ", scanned, " scan inputs");
  const size_t carried = s.input_count() - scanned;
  if (s.opset < 9) {
    scan_batch(s, carried);
    return;
  }
  s.ignore({"scan_output_axes", "scan_output_directions"});  // Read below, if it has scan outputs.
  const auto axis_of = [&](size_t i) { return scan_entry(s, "scan_input_axes", i); };
  const auto arguments = [&](Builder& b, Value* number, Value*, Operands given) {
    for (size_t i = 0; i < scanned; ++i) {
      Value* position = scan_entry(s, "scan_input_directions", i) != 0 ? Term(b, number) * -1 - 1 : number;
      given.push_back({b.gather(s.input(carried + i), position, axis_of(i)), s.operand(carried + i).type});
    }
    return given;
  };
  Value* length = common_size(s, carried, axis_of);
  Operands results = Repetition(s, s.b, operands_from(s, 0, carried)).add(length, nullptr, false, arguments);
  for (size_t i = 0; carried + i < results.size(); ++i) {
    Value*& rows = results[carried + i].value;
    if (scan_entry(s, "scan_output_directions", i) != 0) rows = s.b.reversed(rows, 0);
    if (const int axis = scan_entry(s, "scan_output_axes", i); axis != 0) rows = first_axis_moved(s.b, rows, axis);
  }
  set_outputs(s, results);
}

}  // namespace

Importers control_importers() { return {{"If", choose}, {"Loop", loop}, {"Scan", scan}}; }

}  // namespace pith::converter
