#include "converter/import/small_types.h"

#include "converter/ir/narrow.h"

namespace pith::converter {
namespace {

using onnx::SmallType;

// A float type with a sign, an exponent, a mantissa and subnormal numbers, or else float8e8m0.
struct SmallFloat {
  static SmallFloat of(SmallType type) {
    switch (type) {
      case SmallType::kFloat8E4M3Fn: return {3, 7, 0x80, 0x7E, 0x7F};
      case SmallType::kFloat8E4M3Fnuz: return {3, 8, 0x80, 0x7F, 0x80};
      case SmallType::kFloat8E5M2: return {2, 15, 0x80, 0x7B, 0x7E};
      case SmallType::kFloat8E5M2Fnuz: return {2, 16, 0x80, 0x7F, 0x80};
      case SmallType::kFloat4E2M1: return {1, 1, 8, 7, -1};
      default: return {0, 127, 0x100, 0xFE, 0xFF};
    }
  }

  [[nodiscard]] bool has_infinity() const { return nan > largest + 1; }

  [[nodiscard]] float number(int code) const {
    const int size = code & (sign - 1);
    if (code == nan || size > largest + (has_infinity() ? 1 : 0)) return NAN;
    const int exponent = size >> mantissa_bits;
    const bool is_subnormal = exponent == 0 && mantissa_bits > 0;
    const int mantissa = (size & ((1 << mantissa_bits) - 1)) + (is_subnormal ? 0 : 1 << mantissa_bits);
    const float result =
        size > largest ? HUGE_VALF
                       : std::ldexp(static_cast<float>(mantissa), (is_subnormal ? 1 : exponent) - bias - mantissa_bits);
    return code >= sign ? -result : result;
  }

  // Of the first `count` codes.
  [[nodiscard]] std::vector<float> numbers(int count) const {
    std::vector<float> list(count);
    for (int code = 0; code < count; ++code) list[code] = number(code);
    return list;
  }

  int mantissa_bits;
  int bias;
  // These three are codes.
  int sign;
  int largest;
  int nan;  // -1 if there is none.
};

bool is_signed(SmallType type) { return type == SmallType::kInt4 || type == SmallType::kInt2; }

Term is_number(const Term& x) { return x.equals(x); }

// How many numbers of a rising list are below x, or with `or_equal` not above it.
Term count_below(Builder& b, const std::vector<float>& list, const Term& x, bool or_equal = false) {
  Value* table = b.cast(float_list(b, list), x->type);
  return leading_places(b, Term(b, b.integer(std::ssize(list))), std::ssize(list), [&](const Term& places) {
    const Term entries(b, b.gather(table, places));
    return or_equal ? entries.at_most(x) : entries.below(x);
  });
}

// An integer keeps its low bits. A float is rounded with halves away from zero, as in ONNX Runtime. ONNX leaves one
// that is out of range undefined, and its tests expect zero.
Value* small_integer(Builder& b, Value* x, SmallType type) {
  const auto [least, most] = range_of(type);
  Term whole(b, x);
  if (is_float(x->type)) {
    const Term fits = whole.number(least - 0.5).below(x).with(BinaryKind::And, whole.below(whole.number(most + 0.5)));
    const Term doubled = fits.choose(whole * 2, whole.number(0)).to(Element::kInt32);
    whole = doubled - doubled / 2;
  } else {
    whole = whole.to(Element::kInt64);
    whole = (whole.with(BinaryKind::And, whole.number(255)) - least).with(BinaryKind::And, whole.number(most - least)) +
            least;
  }
  return whole.to(is_signed(type) ? Element::kInt8 : Element::kUint8);
}

Term rounded_to_power(Builder& b, const Term& x, const SmallFloat& form, SmallRounding rounding) {
  const std::vector<float> powers = form.numbers(form.largest + 1);
  // What x has to pass, or reach, for each next power.
  std::vector<float> limits(powers.begin(), powers.end() - 1);
  for (float& limit : limits)
    limit *= rounding.mode == PowerRounding::kUp ? 1.0F : rounding.mode == PowerRounding::kDown ? 2.0F : 1.5F;
  const Term size = x.apply(UnaryKind::Abs);
  const Term power(b,
                   b.gather(float_list(b, powers), count_below(b, limits, size, rounding.mode != PowerRounding::kUp)));
  const Term fits = rounding.saturates ? is_number(x)
                                       : x.number(0)
                                             .below(size)
                                             .with(BinaryKind::And, x.number(powers[0]).at_most(size))
                                             .with(BinaryKind::And, size.at_most(x.number(powers.back())));
  return fits.choose(power, power.number(NAN));
}

Term rounded_to_float(const Term& given, const SmallFloat& form, bool saturates) {
  const float largest = form.number(form.largest);
  const float bound = saturates ? largest : 2 * largest;
  const Term x = given.apply(UnaryKind::Clamp, -bound, bound);
  // Veltkamp's splitting keeps the leading bits, with halves to even.
  const int spare_bits = (x->type == Element::kFloat64 ? 52 : 23) - form.mantissa_bits;
  const Term magnified = x * (std::ldexp(1.0, spare_bits) + 1);
  const Term normal = magnified - (magnified - x);
  const double step = form.number(1);
  const Term subnormal = (x / step).apply(UnaryKind::Round) * step;
  Term result = x.apply(UnaryKind::Abs).below(x.number(form.number(1 << form.mantissa_bits))).choose(subnormal, normal);
  if (!saturates) {
    result = x.number(largest)
                 .below(result.apply(UnaryKind::Abs))
                 .choose(result * (form.has_infinity() ? HUGE_VAL : NAN), result);
  }
  if (form.nan == form.sign) result = result.equals(x.number(0)).choose(x.number(0), result);  // It has no minus zero.
  if (form.nan < 0) result = is_number(given).choose(result, x.number(0));
  return result.to(Element::kFloat32);
}

Value* float_codes(Builder& b, const Term& x, const SmallFloat& form) {
  Term code = count_below(b, form.numbers(form.largest + 1), x.apply(UnaryKind::Abs));
  // The reciprocal tells the sign of a zero.
  const Term is_negative = x.below(x.number(0)).with(BinaryKind::Or, (x.number(1) / x).below(x.number(0)));
  code = is_negative.choose(code + form.sign, code);
  return is_number(x).choose(code, code.number(std::max(form.nan, 0))).to(Element::kUint8);
}

}  // namespace

bool is_small_integer(SmallType type) {
  return is_signed(type) || type == SmallType::kUint4 || type == SmallType::kUint2;
}

std::pair<float, float> range_of(SmallType type) {
  const int count = 1 << onnx::bits_of(type);
  const int least = is_signed(type) ? -count / 2 : 0;
  return {static_cast<float>(least), static_cast<float>(least + count - 1)};
}

Operand from_stored(Builder& b, Value* stored, SmallType type) {
  if (type == SmallType::kNone) return carry(b, stored);
  const int count = 1 << onnx::bits_of(type);
  const int half = count / 2;
  Value* value = nullptr;
  if (!is_small_integer(type)) {
    value = from_codebook(b, split_bytes(b, stored, 1, [&](int byte, int) { return byte % count - half; }),
                          SmallFloat::of(type).numbers(count));
  } else if (is_signed(type)) {
    value = split_bytes(b, stored, 1, [&](int byte, int) { return (byte + half) % count - half; });
  } else {
    value = stored->constant ? stored : Term(b, stored).with(BinaryKind::And, b.scalar(count - 1, Element::kUint8));
  }
  return {.value = value, .type = value->type, .small_type = type};
}

Value* to_stored(Builder& b, const Operand& operand) {
  const SmallType type = operand.small_type;
  if (type == SmallType::kNone) return b.cast(operand.value, operand.type);
  if (!is_small_integer(type)) return float_codes(b, Term(b, operand.value), SmallFloat::of(type));
  const Term whole = Term(b, operand.value).to(Element::kInt32);
  return whole.with(BinaryKind::And, whole.number((1 << onnx::bits_of(type)) - 1)).to(Element::kUint8);
}

Operand cast_to_small(Builder& b, Value* x, SmallType type, SmallRounding rounding) {
  Value* value = nullptr;
  if (is_small_integer(type)) {
    value = small_integer(b, x, type);
  } else {
    const Term real(b, is_float(x->type) ? x : b.cast(x, Element::kFloat32));
    const SmallFloat form = SmallFloat::of(type);
    value = type == SmallType::kFloat8E8M0 ? rounded_to_power(b, real, form, rounding)
                                           : rounded_to_float(real, form, rounding.saturates || form.nan < 0);
  }
  return {.value = value, .type = value->type, .small_type = type};
}

Value* split_bytes(Builder& b, Value* bytes, int parts, const std::function<int(int byte, int part)>& part) {
  if (bytes->type != Element::kUint8) invalid("its packed numbers must be uint8, not ", bytes->type);
  if (parts > 1 && rank_of(bytes) == 0) invalid("its packed numbers cannot be a scalar");
  const Array table(Element::kInt8, parts > 1 ? Shape{256, parts} : Shape{256});
  const std::span<int8_t> entries = table.as<int8_t>();
  for (int i = 0; i < 256 * parts; ++i) entries[i] = static_cast<int8_t>(part(i / parts, i % parts));
  if (!bytes->constant) {
    Value* split = b.gather(b.constant(table), b.cast(bytes, Element::kInt64));
    if (parts == 1) return split;
    return b.reshape(split, b.concat({b.slice(b.shape_of(bytes), 0, 0, -1), Term(b, b.size_of(bytes, -1)) * parts}));
  }
  // Folding that Gather would take eight bytes an index.
  Shape shape = bytes->constant->shape();
  if (parts > 1) shape.back() *= parts;
  const Array result(Element::kInt8, shape);
  int8_t* next = result.as<int8_t>().data();
  for (const int byte : bytes->constant->as<uint8_t>()) {
    for (int i = 0; i < parts; ++i) *next++ = entries[byte * parts + i];
  }
  return b.model_constant(result);
}

Value* from_codebook(Builder& b, Value* values, const std::vector<float>& codebook) {
  // Fewer numbers would take less room than their codebook.
  if (values->constant && values->constant->count() > 2 * codebook.size() &&
      std::in_range<int32_t>(values->shape->count()))
    return b.model_constant(Array(Narrow{*values->constant, *values->shape, {1}, {0}, codebook}));
  return b.gather(float_list(b, codebook),
                  Term(b, values).to(Element::kInt64) + static_cast<double>(codebook.size()) / 2);
}

}  // namespace pith::converter
