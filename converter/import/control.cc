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
  Repetition(Source& s, size_t first_input, size_t count)
      : s_(s), body_(s.graph("body")), refusals_(s.scope().context().refusals.size()) {
    for (size_t i = 0; i < count; ++i) forms_.emplace_back(first_.emplace_back(s.operand(first_input + i)));
  }

  // `arguments` gives the body's inputs around the carried ones. With `has_condition`, its first result is that.
  Operands add(Value* rounds, Value* condition, bool has_condition,
               const std::function<Operands(Builder&, Value*, Value*, Operands)>& arguments) {
    const std::vector<Value*> values =
        add_loop(s_.b, rounds, {condition, flatten_all(s_.b, forms_, first_)},
                 [&](Builder& b, Value* number, const Round& start) {
                   const Operands results = s_.scope().import_body(
                       body_, b, arguments(b, number, start.keep_going, rebuild_all(b, forms_, start.carried)));
                   stop_if_refused(s_, refusals_);
                   if (results.size() < forms_.size() + (has_condition ? 1 : 0))
                     invalid("its body has too few results");
                   const auto carried = std::span(results).subspan(has_condition ? 1 : 0);
                   for (size_t i = 0; i < forms_.size(); ++i) forms_[i].widen_to(carried[i]);
                   Round end = {condition != nullptr ? results[0].value : nullptr, flatten_all(b, forms_, carried)};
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
    return rebuild_all(s_.b, forms_, values);
  }

 private:
  Source& s_;
  const onnx::Graph& body_;
  size_t refusals_;
  Operands first_;
  std::vector<Form> forms_;
  std::vector<Form> scan_forms_;
};

void loop(Source& s) {
  Repetition repetition(s, 2, std::max<size_t>(s.input_count(), 2) - 2);
  set_outputs(s, repetition.add(s.optional_indices(0), s.optional(1), true,
                                [](Builder&, Value* number, Value* keep_going, Operands carried) {
                                  carried.insert(carried.begin(),
                                                 {{number, Element::kInt64}, {keep_going, Element::kBool}});
                                  return carried;
                                }));
}

void scan(Source& s) {
  if (s.opset < 9) unsupported("Pith has this operator from opset 9 on");
  const auto scanned = static_cast<size_t>(s.small("num_scan_inputs"));
  if (scanned < 1 || scanned > s.input_count()) invalid("it cannot have ", scanned, " scan inputs");
  const size_t carried = s.input_count() - scanned;
  s.ignore({"scan_output_axes", "scan_output_directions"});  // Read below, if it has scan outputs.
  const auto entry = [&](std::string_view name, size_t i) { return s.has(name) ? s.smalls(name).at(i) : 0; };
  const auto length_of = [&](size_t i) { return s.b.size_of(s.input(carried + i), entry("scan_input_axes", i)); };
  Value* length = length_of(0);
  for (size_t i = 1; i < scanned; ++i)
    length = require(s.b, length, Term(s.b, length).equals(length_of(i)), "its scan inputs differ in length");
  Operands results =
      Repetition(s, 0, carried).add(length, nullptr, false, [&](Builder& b, Value* number, Value*, Operands arguments) {
        for (size_t i = 0; i < scanned; ++i) {
          Value* position = entry("scan_input_directions", i) != 0 ? Term(b, number) * -1 - 1 : number;
          arguments.push_back(
              {b.gather(s.input(carried + i), position, entry("scan_input_axes", i)), s.operand(carried + i).type});
        }
        return arguments;
      });
  for (size_t i = 0; carried + i < results.size(); ++i) {
    Value*& rows = results[carried + i].value;
    if (entry("scan_output_directions", i) != 0) rows = s.b.reversed(rows, 0);
    if (const int axis = entry("scan_output_axes", i); axis != 0)
      rows = s.b.transpose(rows, moving(rank_of(rows), 0, resolve_axis(axis, rows->rank())));
  }
  set_outputs(s, results);
}

}  // namespace

Importers control_importers() { return {{"If", choose}, {"Loop", loop}, {"Scan", scan, "From opset 9."}}; }

}  // namespace pith::converter
