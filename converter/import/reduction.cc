// Reductions.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

struct Reduction {
  explicit Reduction(Source& s) : x(term(s, 0)), keep_dims(s.flag("keepdims", true)) {
    axes = s.moved_list("axes", 1, s.node().op_type == "ReduceSum" ? 13 : 18);
    if (s.flag("noop_with_empty_axes")) {
      if (axes == nullptr) axes = s.b.integers({});
    } else if (axes != nullptr && !axes->has_static_shape()) {
      // No axes mean all of them, and whether there are none is known only at run time.
      const Term none = Term(s.b, s.b.shape_of(axes)).equals(s.b.integer(0)).to(Element::kInt64);
      Value* all = s.b.count_to(none * Term(s.b, s.b.shape_of(s.b.shape_of(x))));
      axes = s.b.concat({axes, all});
    } else if (axes != nullptr && axes->shape->count() == 0) {
      axes = nullptr;
    }
  }

  [[nodiscard]] Term sum(Term values) const { return values.reduce(ReduceKind::Sum, axes, keep_dims); }

  Term x;
  bool keep_dims;
  Value* axes = nullptr;
};

template <ReduceKind kKind>
void plain(Source& s) {
  const Reduction r(s);
  s.set(r.x.reduce(kKind, r.axes, r.keep_dims));
}

void l1(Source& s) {
  const Reduction r(s);
  s.set(r.sum(is_float(r.x->type) ? r.x.apply(UnaryKind::Abs) : r.x.below(r.x.number(0)).choose(r.x * -1, r.x)));
}

void l2(Source& s) {
  const Reduction r(s);
  const Term x(s.b, to_float(s.b, r.x));
  s.set(r.sum(x * x).apply(UnaryKind::Sqrt).to(r.x->type));
}

void sum_square(Source& s) {
  const Reduction r(s);
  s.set(r.sum(r.x * r.x));
}

void log_sum(Source& s) {
  const Reduction r(s);
  s.set(r.sum(r.x).apply(UnaryKind::Log));
}

void log_sum_exp(Source& s) {
  const Reduction r(s);
  const Term x(s.b, to_float(s.b, r.x));
  const Term top = x.reduce(ReduceKind::Max, r.axes);
  const Term is_finite = (top - top).equals(top.number(0));
  const Term shift = is_finite.choose(top, top.number(0));
  const Term logarithm = r.sum((x - shift).apply(UnaryKind::Exp)).apply(UnaryKind::Log);
  s.set((logarithm + r.sum(shift)).to(r.x->type));
}

template <bool kLargest>
void arg_extreme(Source& s) {
  const int axis = s.small("axis", 0);
  Value* positions =
      s.b.add(format::ArgExtremeT{{}, axis, kLargest, s.flag("select_last_index")}, {to_ordered(s.b, s.input(0))});
  s.set(s.flag("keepdims", true) ? positions : s.b.squeeze(positions, {axis}));
}

template <bool kProduct>
void accumulate(Source& s) {
  const Term x = term(s, 0);
  Value* wide = x->type == Element::kUint64 ? x.to(Element::kInt64) : widen(s.b, x);
  Value* result =
      s.b.add(format::AccumulateT{{}, kProduct, s.flag("exclusive"), s.flag("reverse")}, {wide, s.indices(1)});
  s.set(s.b.cast(result, x->type));
}

}  // namespace

Importers reduction_importers() {
  using enum ReduceKind;
  return {
      {"ArgMax", arg_extreme<true>},
      {"ArgMin", arg_extreme<false>},
      {"CumProd", accumulate<true>},
      {"CumSum", accumulate<false>},
      {"ReduceL1", l1},
      {"ReduceL2", l2},
      {"ReduceLogSum", log_sum},
      {"ReduceLogSumExp", log_sum_exp},
      {"ReduceMax", plain<Max>},
      {"ReduceMean", plain<Mean>},
      {"ReduceMin", plain<Min>},
      {"ReduceProd", plain<Product>},
      {"ReduceSum", plain<Sum>},
      {"ReduceSumSquare", sum_square},
  };
}

}  // namespace pith::converter
