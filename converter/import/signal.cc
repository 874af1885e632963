// Fourier transforms, windows and noise.
#include <numbers>

#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

Value* list_of(Builder& b, Value* number) { return b.reshape(number, b.integers({1})); }

// Cuts an axis, or fills it up with zeros.
Value* resized(Builder& b, Value* x, int axis, Value* size) {
  Value* growth = Term(b, size) - Term(b, b.size_of(x, axis));
  return b.add(format::PadT{}, {x, b.concat({b.integers({0}), growth}), nullptr, b.integers({axis})});
}

Value* first_half(Builder& b, Value* spectrum) {
  return resized(b, spectrum, -2, Term(b, b.size_of(spectrum, -2)) / 2 + 1);
}

Value* transform(Builder& b, Value* x, bool inverse) {
  return b.add(format::FourierT{{}, inverse}, {resized(b, x, -1, b.integers({2}))});
}

// The real signal of that length whose spectrum starts with these frequencies: each counts for its mirror image too.
Value* from_half_spectrum(Builder& b, Value* half, const Term& length) {
  const Term twice = Term(b, b.unsqueeze(b.count_to(length), {1})) * 2;
  const Term once = twice.at_most(length).to(Element::kFloat32);
  const Term again = twice.below(length).with(BinaryKind::And, twice.number(0).below(twice)).to(Element::kFloat32);
  return b.slice(transform(b, Term(b, resized(b, half, -2, length)) * (once + again), true), -1, 0, 1);
}

void dft(Source& s) {
  Builder& b = s.b;
  const int rank = rank_of(s.input(0));
  const int64_t given = s.opset < 20               ? s.integer("axis", 1)
                        : s.optional(2) != nullptr ? static_cast<int64_t>(s.constant_real(2))
                                                   : -2;
  if (rank < 2 || resolve_axis(given, rank) == rank - 1)
    invalid("its last axis holds the parts of a number, and cannot be transformed");
  const Permutation inward = moving(rank, resolve_axis(given, rank), rank - 2);
  Value* x = b.transpose(s.input(0), inward);
  const bool inverts = s.flag("inverse");
  const bool one_sided = s.flag("onesided");
  Term length(b, b.size_of(x, -2));
  if (inverts && one_sided) length = (length - 1) * 2;
  if (s.optional(1) != nullptr) length = Term(b, list_of(b, s.indices(1)));
  x = inverts && one_sided ? from_half_spectrum(b, x, length) : transform(b, resized(b, x, -2, length), inverts);
  s.set(b.transpose(one_sided && !inverts ? first_half(b, x) : x, inverse(inward)));
}

void stft(Source& s) {
  Builder& b = s.b;
  Value* signal = s.input(0)->rank() == 2 ? b.unsqueeze(s.input(0), {2}) : b.with_rank(s.input(0), 3);
  const Term total(b, b.size_of(signal, 1));
  const Term length(b, s.optional(3) != nullptr   ? list_of(b, s.indices(3))
                       : s.optional(2) != nullptr ? b.shape_of(s.input(2))
                                                  : total);
  const Term starts(b, b.unsqueeze(b.add(format::RangeT{}, {b.integer(0), total - length + 1, s.indices(1)}), {1}));
  Term frames(b, b.gather(signal, starts + Term(b, b.count_to(length)), 1));
  if (s.optional(2) != nullptr) frames = frames * Term(b, b.unsqueeze(s.input(2), {1}));
  Value* spectra = transform(b, frames, false);
  s.set(s.flag("onesided", true) ? first_half(b, spectra) : spectra);
}

void set_as(Source& s, Value* result, int64_t onnx_type) {
  s.set(0, carry(s.b, s.b.cast(result, onnx::element_type(onnx_type))));
}

void cosine_window(Source& s, double mean, double first, double second) {
  const Term size(s.b, s.indices(0));
  const Term period = (size - (s.flag("periodic", true) ? 0 : 1)).to(Element::kFloat64);
  const Term angle = Term(s.b, s.b.count_to(size)).to(Element::kFloat64) * (2 * std::numbers::pi) / period;
  const Term slow = angle.apply(UnaryKind::Cos) * -first;
  set_as(s, slow + (angle * 2).apply(UnaryKind::Cos) * second + mean, s.integer("output_datatype", 1));
}

void hamming_window(Source& s) {
  if (s.opset < 29) return cosine_window(s, 25.0 / 46, 21.0 / 46, 0);
  cosine_window(s, s.real("alpha", 0.54F), s.real("beta", 0.46F), 0);
}

Term noise(Source& s, bool normal, Value* sizes) {
  return {s.b, s.b.add(format::RandomT{{}, normal, s.real("seed", 0)}, {sizes})};
}

template <bool kNormal, bool kLike>
void random(Source& s) {
  const Term unit = noise(s, kNormal, kLike ? s.b.shape_of(s.input(0)) : s.b.integers(s.integers("shape")));
  const double offset = s.real(kNormal ? "mean" : "low", 0);
  set_as(s, unit * (kNormal ? s.real("scale", 1) : s.real("high", 1) - offset) + offset,
         s.integer("dtype", kLike ? static_cast<int64_t>(s.operand(0).type) : 1));
}

void bernoulli(Source& s) {
  const Term draws = noise(s, false, s.b.shape_of(s.input(0))).to(s.input(0)->type);
  set_as(s, draws.below(s.input(0)), s.integer("dtype", static_cast<int64_t>(s.operand(0).type)));
}

}  // namespace

Importers signal_importers() {
  constexpr std::string_view kNoise =
      "The numbers follow from the node's seed and the session's. They are not ONNX Runtime's, and have the precision "
      "of float32.";
  return {
      {"Bernoulli", bernoulli, kNoise},
      {"BlackmanWindow", [](Source& s) { cosine_window(s, 0.42, 0.5, 0.08); }},
      {"DFT", dft, "The axis is a constant. No float64."},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](Source& s) { cosine_window(s, 0.5, 0.5, 0); }},
      {"RandomNormal", random<true, false>, kNoise},
      {"RandomNormalLike", random<true, true>, kNoise},
      {"RandomUniform", random<false, false>, kNoise},
      {"RandomUniformLike", random<false, true>, kNoise},
      {"STFT", stft, "No float64."},
  };
}

}  // namespace pith::converter
