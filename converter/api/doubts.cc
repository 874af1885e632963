#include "converter/api/doubts.h"

#include <locale>
#include <sstream>

namespace pith::converter {
namespace {

std::string number_text(float number) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  stream << number;
  return stream.str();
}

bool is_utf8(std::string_view bytes) {
  std::mbstate_t state = {};
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char, std::mbstate_t>>(std::locale::classic());
  return utf8.length(state, bytes.data(), bytes.data() + bytes.size(), bytes.size()) == std::ssize(bytes);
}

void doubt_label_text(const std::vector<std::string>& labels, std::vector<std::string>& warnings) {
  const auto label = std::ranges::find_if_not(labels, is_utf8);
  if (label == labels.end()) return;
  warnings.push_back(text("--labels: line ", label - labels.begin() + 1,
                          " is not UTF-8, so apps will not show it as it was typed: save the file as UTF-8"));
}

// A classifier's or segmenter's scores. A detector's rows of boxes say nothing of how many classes it has.
bool holds_class_scores(const Shape& shape) {
  if (shape.rank == 3) return std::min(shape[1], shape[2]) == 1 && std::max(shape[1], shape[2]) > 1;
  if (shape.rank == 4) return shape[1] > 1 || (shape[1] == 1 && shape[2] == 1 && shape[3] > 1);
  return (shape.rank == 1 || shape.rank == 2) && shape.back() > 1;
}

void doubt_label_count(Dim count, ImportedModel& model) {
  std::string outputs;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Value& output = *model.graph.outputs[i];
    if (output.type != Element::kFloat32 && output.type != Element::kFloat16 && output.type != Element::kFloat64 &&
        output.rank() < 2)
      continue;  // Such as the winner's number.
    if (!output.shape || !holds_class_scores(*output.shape)) return;
    if (std::find(output.shape->begin() + (output.rank() > 1 ? 1 : 0), output.shape->end(), count) !=
        output.shape->end())
      return;
    outputs += text(outputs.empty() ? "" : ", ", in_quotes(model.outputs[i].name), " is ", *output.shape);
  }
  if (outputs.empty()) return;
  model.findings.warnings.push_back(text("--labels has ", count, count == 1 ? " label" : " labels",
                                         ", but no output has that many classes: ", outputs));
}

// Recipes give the mean and deviation either for pixels that run to 1, or for those that run to 255.
void doubt_picture(const format::PictureT& settings, ImportedModel& model) {
  std::vector<std::string>& warnings = model.findings.warnings;
  const float brightest = 255 * settings.scale;
  const float mean = std::abs(std::ranges::max(settings.mean, {}, [](float x) { return std::abs(x); }));
  const float deviation = std::ranges::max(settings.deviation);
  const auto doubt = [&](const char* flag, float value, const char* advice) {
    warnings.push_back(text(flag, " has ", number_text(value), ", but after --scale, pixels run from 0 to ",
                            number_text(brightest), ": ", advice));
  };
  const auto takes_pixels = [](const Value* input) { return input->type == Element::kUint8; };
  if (std::ranges::all_of(model.graph.inputs, takes_pixels)) {
    if (mean != 0 || deviation != 1)
      warnings.emplace_back("--mean and --std have no effect: an input of type uint8 takes the pixels as they are");
    return;
  }
  if (settings.scale > 1)
    warnings.push_back(text("--scale multiplies, so pixels will run from 0 to ", number_text(brightest),
                            ": to divide, give --scale 1/", number_text(settings.scale)));
  constexpr const char* kTooLarge = "if it is for pixels that run to 255, give --scale 1";
  constexpr const char* kTooSmall = "if it is for pixels that run to 1, give --scale 1/255";
  if (mean > std::max(brightest, 1.0F)) doubt("--mean", mean, kTooLarge);
  if (deviation > std::max(brightest, 1.0F)) doubt("--std", deviation, kTooLarge);
  if (settings.scale == 1 && mean > 0 && mean < 1) doubt("--mean", mean, kTooSmall);
  if (settings.scale == 1 && deviation < 1) doubt("--std", deviation, kTooSmall);
}

}  // namespace

void doubt_options(const Options& options, ImportedModel& model) {
  doubt_label_text(options.labels, model.findings.warnings);
  if (!options.labels.empty()) doubt_label_count(std::ssize(options.labels), model);
  if (options.picture) doubt_picture(*options.picture, model);
}

}  // namespace pith::converter
