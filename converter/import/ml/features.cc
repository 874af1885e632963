// The operators of ai.onnx.ml that prepare features, and ZipMap.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

// The first input, in the type that it is computed in.
Term real_features(Source& s) {
  return term(s, 0).to(s.input(0)->type == Element::kFloat64 ? Element::kFloat64 : Element::kFloat32);
}

void scale_features(Source& s) {
  Term x = real_features(s);
  const auto list = [&](std::string_view name) { return Term(s.b, float_list(s.b, s.reals(name))).to(x->type); };
  if (s.has("offset")) x = x - list("offset");
  if (s.has("scale")) x = x * list("scale");
  s.set(0, x.to(Element::kFloat32), Element::kFloat32);
}

// MAX is the largest element, not the largest size. A row whose norm is zero stays as it is.
void normalize_features(Source& s) {
  const Term x = real_features(s);
  Value* last = s.b.integers({-1});
  const size_t kind = s.choice("norm", {"MAX", "L1", "L2"});
  const Term norm = kind == 0   ? x.reduce(ReduceKind::Max, last)
                    : kind == 1 ? x.apply(UnaryKind::Abs).reduce(ReduceKind::Sum, last)
                                : (x * x).reduce(ReduceKind::Sum, last).apply(UnaryKind::Sqrt);
  s.set(0, (x / norm.equals(x.number(0)).choose(x.number(1), norm)).to(Element::kFloat32), Element::kFloat32);
}

void binarize(Source& s) {
  const Term x(s.b, to_float(s.b, s.input(0)));
  s.set(x.number(s.real("threshold", 0)).below(x).to(s.input(0)->type));
}

void impute(Source& s) {
  Builder& b = s.b;
  s.ignore({"imputed_value_floats", "replaced_value_float", "imputed_value_int64s", "replaced_value_int64"});
  const Term x = term(s, 0);
  const bool is_real = is_float(x->type);
  Value* fillers =
      is_real ? float_list(b, s.reals("imputed_value_floats")) : b.integers(s.integers("imputed_value_int64s"));
  if (fillers->shape == Shape{0}) invalid("it has no imputed values for ", x->type);
  const float real = s.real("replaced_value_float", 0);
  Value* replaced = is_real ? b.scalar(real) : b.integer(s.integer("replaced_value_int64", 0));
  const Term is_missing = is_real && std::isnan(real) ? x.equals(x).negated() : x.equals(b.cast(replaced, x->type));
  s.set(is_missing.choose(b.cast(fillers, x->type), x));
}

void extract_features(Source& s) {
  s.set(s.b.gather(vector_as_matrix(s.b, s.input(0), 0), s.b.reshape(s.indices(1), s.b.integers({-1})), -1));
}

// Each input is cut, or filled with zeros, to its stated width.
void join_features(Source& s) {
  Builder& b = s.b;
  const std::vector<int32_t> widths = s.smalls("inputdimensions");
  if (widths.size() != s.input_count())
    invalid("it has ", widths.size(), " inputdimensions for ", s.input_count(), " inputs");
  std::vector<Value*> parts = s.inputs();
  for (size_t i = 0; i < parts.size(); ++i) {
    Value* rows = b.flatten(vector_as_matrix(b, b.cast(parts[i], Element::kFloat32), 0), 1);
    const Term growth = Term(b, b.integers({widths[i]})) - Term(b, b.size_of(rows, 1));
    parts[i] = b.add(format::PadT{}, {rows, b.concat({b.integers({0, 0, 0}), growth})});
  }
  s.set(0, b.concat(parts, 1), Element::kFloat32);
}

// The same as places_among(), from a table with an entry for every integer from just below the keys to just above them.
// Null if they lie too far apart.
Value* tabled_places(Builder& b, const Term& x, std::span<const int64_t> keys) {
  constexpr int64_t kLargestKey = 1 << 12;  // Which keeps the table within 64 kB.
  const auto [low, high] = std::ranges::minmax(keys);
  if (low < -kLargestKey || high > kLargestKey) return nullptr;
  Integers table(high - low + 3, std::ssize(keys));
  for (int64_t i = std::ssize(keys); i-- > 0;) table[keys[i] - low + 1] = i;
  const Term inside = x.with(BinaryKind::Max, b.integer(low - 1)).with(BinaryKind::Min, b.integer(high + 1));
  return b.gather(b.integers(table), inside - static_cast<double>(low - 1));
}

// The place of each element of x among the keys, or the number of keys if it is not there.
Term places_among(Builder& b, const Term& x, Value* keys) {
  const int64_t count = keys->shape->count();
  if (count == 0) invalid("it has no keys");
  if (keys->type == Element::kInt64 && keys->constant) {
    if (Value* places = tabled_places(b, x, keys->constant->as<int64_t>())) return {b, places};
  }
  const std::vector<Value*> sorted = b.add(format::TopKT{{}, 0, false}, {keys, b.integers({count})}, 2);
  const Term last(b, b.integer(count - 1));
  const Term below = leading_places(b, last, count - 1,
                                    [&](const Term& places) { return Term(b, b.gather(sorted[0], places)).below(x); });
  const Term places = x.equals(b.gather(sorted[0], below)).choose(b.gather(sorted[1], below), last + 1);
  if (!is_float(x->type)) return places;
  const Term nan_keys = Term(b, keys).equals(keys).negated().to(Element::kInt64);
  Value* first_nan = b.add(format::ArgExtremeT{{}, 0, true, false}, {b.concat({nan_keys, b.integers({1})})});
  return x.equals(x).choose(places, b.squeeze(first_nan, {0}));
}

// The keys or the values of a LabelEncoder.
Value* encoder_list(Source& s, std::string_view role) {
  Builder& b = s.b;
  if (const std::optional<Array> array = s.tensor(text(role, "_tensor")))
    return b.reshape(b.model_constant(*array), b.integers({-1}));
  if (s.has(text(role, "_floats"))) return float_list(b, s.reals(text(role, "_floats")));
  if (!s.has(text(role, "_int64s"))) unsupported("its ", role, " are strings, which Pith lacks");
  return b.integers(s.integers(text(role, "_int64s")));
}

void encode_labels(Source& s) {
  Builder& b = s.b;
  s.ignore({"default_float", "default_int64", "default_string"});
  Value* keys = encoder_list(s, "keys");
  Value* values = encoder_list(s, "values");
  if (keys->shape != values->shape) invalid("its keys and its values differ in number");
  const std::optional<Array> given = s.tensor("default_tensor");
  Value* fallback = given                    ? b.constant(*given)
                    : is_float(values->type) ? b.scalar(s.real("default_float", -0.0F))
                                             : b.integer(s.integer("default_int64", -1));
  Value* table = b.concat({values, b.reshape(b.cast(fallback, values->type), b.integers({1}))});
  // As float64, keys stay exact when --weights narrows the constants.
  const auto exact = [&](Value* x) { return is_float(x->type) ? b.cast(x, Element::kFloat64) : to_ordered(b, x); };
  s.set(0, b.gather(table, places_among(b, {b, exact(s.input(0))}, exact(keys))), values->type);
}

void encode_one_hot(Source& s) {
  Builder& b = s.b;
  if (!s.has("cats_int64s")) unsupported("its categories are strings, which Pith lacks");
  const Integers categories = s.integers("cats_int64s");
  Value* count = b.integer(std::ssize(categories));
  Term places = places_among(b, term(s, 0).to(Element::kInt64), b.integers(categories));
  if (!s.flag("zeros", true)) {
    const Term all_known = places.below(count).reduce(ReduceKind::Min, nullptr, false);
    places = {b, require(b, places, all_known, "its input has an unknown category")};
  }
  const auto one_hot_rows = [&](Value* hot) {
    return Term(b, b.unsqueeze(hot, {-1})).equals(b.count_to(count)).to(Element::kFloat32);
  };
  // Copying a ready row is several times quicker than comparing, but the table of rows grows with the square.
  constexpr size_t kMostReadyRows = 128;
  Value* rows = categories.size() <= kMostReadyRows ? b.gather(one_hot_rows(b.count_to(Term(b, count) + 1)), places)
                                                    : one_hot_rows(places);
  s.set(0, rows, Element::kFloat32);
}

void zip_map(Source& s) {
  s.ignore({"classlabels_int64s", "classlabels_strings"});
  s.set(s.input(0));
}

}  // namespace

Importers ml_feature_importers() {
  constexpr std::string_view kLimits = "No strings.";
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", extract_features, kLimits},
      {"ai.onnx.ml.Binarizer", binarize},
      {"ai.onnx.ml.FeatureVectorizer", join_features},
      {"ai.onnx.ml.Imputer", impute},
      {"ai.onnx.ml.LabelEncoder", encode_labels, kLimits},
      {"ai.onnx.ml.Normalizer", normalize_features},
      {"ai.onnx.ml.OneHotEncoder", encode_one_hot, kLimits},
      {"ai.onnx.ml.Scaler", scale_features},
      {"ai.onnx.ml.ZipMap", zip_map, "Gives the tensor of scores, with a column for each label, in place of the maps."},
  };
}

}  // namespace pith::converter
