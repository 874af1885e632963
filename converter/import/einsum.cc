// Einsum, as transposes, sums and matrix products of two operands at a time.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

// A letter for each axis. Those of an ellipsis are digits, counted from its end.
struct Labelled {
  Value* value;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

std::string filtered(std::string labels, const std::function<bool(char)>& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

std::string expanded(std::string term, int dots) {
  const size_t ellipsis = term.find("...");
  if (ellipsis != std::string::npos && dots >= 0)
    term.replace(ellipsis, 3,
                 std::string_view("76543210").substr(runtime::kMaxRank - std::min(dots, runtime::kMaxRank)));
  if (has(term, '.')) invalid("its equation is malformed");
  return term;
}

Value* arranged(Builder& b, const Labelled& x, std::string_view order) {
  Permutation permutation;
  for (const char label : order) permutation.push_back(static_cast<int32_t>(x.labels.find(label)));
  return b.transpose(x.value, permutation);
}

// Takes the diagonal wherever a label repeats.
Labelled without_repeats(Builder& b, Labelled x) {
  for (size_t axis = x.labels.size(); axis-- > 0;) {
    const size_t first = x.labels.find(x.labels[axis]);
    if (first == axis) continue;
    const auto rank = static_cast<int>(x.labels.size());
    Value* numbers =
        along_axis(b, b.count_to(b.size_of(x.value, static_cast<int64_t>(first))), static_cast<int>(first), rank);
    Value* one_layer = b.shape_of(b.slice(x.value, static_cast<int64_t>(axis), 0, 1));
    x.value =
        b.squeeze(b.gather(x.value, b.expand(numbers, one_layer), static_cast<int>(axis), format::Indexing::Elements),
                  {static_cast<int64_t>(axis)});
    x.labels.erase(axis, 1);
  }
  return x;
}

Labelled summed_to(Builder& b, const Labelled& x, std::string_view needed) {
  Integers axes;
  for (size_t axis = 0; axis < x.labels.size(); ++axis) {
    if (!has(needed, x.labels[axis])) axes.push_back(static_cast<int64_t>(axis));
  }
  if (axes.empty()) return x;
  return {Term(b, x.value).reduce(ReduceKind::Sum, b.integers(axes), false),
          filtered(x.labels, [&](char label) { return has(needed, label); })};
}

// Repeats x along the summed axes on which it may have size 1 while the other operand has not.
Value* stretched(Builder& b, const Labelled& x, const Labelled& other, std::string_view summed) {
  std::vector<Value*> sizes(x.labels.size(), b.integers({1}));
  bool may_grow = false;
  for (const char label : summed) {
    const auto own_axis = static_cast<int64_t>(x.labels.find(label));
    const auto other_axis = static_cast<int64_t>(other.labels.find(label));
    const Dim own = x.value->shape.value()[own_axis];
    const Dim wanted = other.value->shape.value()[other_axis];
    if (own == wanted || wanted == 1 || runtime::conflict(own, 1)) continue;
    sizes[own_axis] = b.size_of(other.value, other_axis);
    may_grow = true;
  }
  return may_grow ? b.expand(x.value, b.concat(sizes)) : x.value;
}

Labelled contracted(Builder& b, Labelled left, Labelled right, const std::string& needed) {
  left = summed_to(b, left, needed + right.labels);
  right = summed_to(b, right, needed + left.labels);
  const std::string batch =
      filtered(left.labels, [&](char label) { return has(right.labels, label) && has(needed, label); });
  const std::string depth = filtered(left.labels, [&](char label) { return !has(needed, label); });
  const std::string rows = filtered(left.labels, [&](char label) { return !has(right.labels, label); });
  const std::string columns = filtered(right.labels, [&](char label) { return !has(left.labels, label); });
  const auto sizes = [&](Value* x, size_t from, size_t count) {
    return b.slice(b.shape_of(x), 0, static_cast<int64_t>(from), static_cast<int64_t>(from + count));
  };
  const auto product = [&](Value* x, size_t from, size_t count) {
    return count == 1 ? sizes(x, from, 1) : b.reduce(ReduceKind::Product, sizes(x, from, count), nullptr);
  };
  const auto as_matrices = [&](Value* x, size_t height, size_t width) {
    return b.reshape(x, b.concat({sizes(x, 0, batch.size()), product(x, batch.size(), height),
                                  product(x, batch.size() + height, width)}));
  };
  left.value = stretched(b, left, right, depth);
  right.value = stretched(b, right, left, depth);
  Value* a = arranged(b, left, batch + rows + depth);
  Value* c = arranged(b, right, batch + depth + columns);
  Value* a_matrices = as_matrices(a, rows.size(), depth.size());
  Value* result = matrix_product(b, a_matrices, as_matrices(c, depth.size(), columns.size()));
  Value* shape = b.concat({sizes(result, 0, batch.size()), sizes(a, batch.size(), rows.size()),
                           sizes(c, batch.size() + depth.size(), columns.size())});
  return {b.reshape(result, shape), batch + rows + columns};
}

// Where a rank is unknown, the ellipsis is filled up with axes of size 1, which are dropped again at the end.
class Ellipsis {
 public:
  Ellipsis(Builder& b, const std::string& equation) : b_(b), needed_(b, b.integer(0)) {
    const std::set<char> distinct(equation.begin(), equation.end());
    const auto letters = static_cast<int>(std::ranges::count_if(distinct, [](char c) { return c >= 'A'; }));
    room_ = std::max(runtime::kMaxRank - letters - 2, 0);  // A product may add an axis for its rows and its columns.
  }

  // x with a known rank.
  Value* fill(Value* x, const std::string& term) {
    const size_t place = term.find("...");
    if (place == std::string::npos) return b_.with_rank(x, static_cast<int>(term.size()));
    const int letters = static_cast<int>(term.size()) - 3;
    const Term dots = counted_rank(b_, x) - letters;
    needed_ = needed_.with(BinaryKind::Max, dots);
    if (x->shape) return x;
    is_filled_ = true;
    const int room = std::clamp(runtime::kMaxRank - letters, 0, room_);
    const Term missing = dots.number(room) - dots;
    Value* count = require(b_, missing, dots.number(0).at_most(missing),
                           text("its ellipsis stands for more than ", room, " axes"));
    const Term axes = Term(b_, b_.count_to(count)) + static_cast<double>(place);
    return b_.with_rank(b_.add(format::UnsqueezeT{}, {x, axes}), letters + room);
  }

  // The result's ellipsis starts at `place`, and has `dots` axes.
  Value* trim(Value* result, size_t place, int dots) {
    if (!is_filled_ || place == std::string::npos) return result;
    const auto first = static_cast<int64_t>(place);
    Value* sizes = b_.shape_of(result);
    Value* start = b_.unsqueeze(needed_.number(static_cast<double>(first + dots)) - needed_, {0});
    Value* rest = b_.add(format::SliceT{}, {sizes, start, b_.integers({kToTheEnd})});
    return b_.reshape(result, b_.concat({b_.slice(sizes, 0, 0, first), rest}));
  }

 private:
  Builder& b_;
  Term needed_;  // The most axes that an operand's ellipsis really has.
  int room_;
  bool is_filled_ = false;
};

void einsum(Source& s) {
  std::string equation = filtered(std::string(s.string("equation")), [](char c) { return c != ' '; });
  const size_t arrow = equation.find("->");
  std::string inputs = equation.substr(0, arrow) + ",";
  if (std::ranges::count(inputs, ',') != std::ssize(s.node().inputs))
    invalid("its equation is not for ", s.input_count(), " inputs");
  std::vector<Labelled> operands;
  std::string all;
  int most_dots = 0;
  Ellipsis ellipsis(s.b, equation);
  for (size_t i = 0; i < s.input_count(); ++i, inputs.erase(0, inputs.find(',') + 1)) {
    const std::string term = inputs.substr(0, inputs.find(','));
    Value* x = ellipsis.fill(s.input(i), term);
    const int dots = rank_of(x) - static_cast<int>(term.size()) + 3;
    const std::string labels = expanded(term, dots);
    if (std::ssize(labels) != x->rank())
      invalid("its input ", i, " has rank ", x->rank(), ", which does not fit ", in_quotes(term));
    if (has(term, '.')) most_dots = std::max(most_dots, dots);
    all += labels;
    operands.push_back(without_repeats(s.b, {x, labels}));
  }
  std::string singles = filtered(all, [&](char label) { return label >= 'A' && std::ranges::count(all, label) == 1; });
  std::ranges::sort(singles);
  const std::string output_term = arrow != std::string::npos ? equation.substr(arrow + 2) : "..." + singles;
  const std::string output = expanded(output_term, most_dots);
  if (filtered(output, [&](char label) { return has(all, label) && std::ranges::count(output, label) == 1; }) != output)
    invalid("its equation is malformed");

  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = output;
    for (const Labelled& later : std::span(operands).subspan(i + 1)) needed += later.labels;
    result = contracted(s.b, result, operands[i], needed);
  }
  s.set(ellipsis.trim(arranged(s.b, summed_to(s.b, result, output), output), output_term.find("..."), most_dots));
}

}  // namespace

Importers einsum_importers() { return {{"Einsum", einsum}}; }

}  // namespace pith::converter
