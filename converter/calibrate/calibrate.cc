#include "converter/calibrate/calibrate.h"

#include <iomanip>
#include <sstream>

#include "converter/calibrate/equalize.h"
#include "converter/calibrate/quantize.h"
#include "converter/calibrate/search.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

constexpr size_t kFewSamples = 8;      // Below this, other inputs are likely to be clipped.
constexpr size_t kRankingSamples = 4;  // Each costs a run for each layer.
// Clipped ranges leave less room for inputs unlike the samples, so their error must be below this share of min-max's.
constexpr double kClearGain = 0.9;

std::string significant(double number, int digits) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  stream << std::setprecision(digits) << number;
  return stream.str();
}

std::string percent(double share) { return significant(100 * share, 3) + "%"; }
std::string counted(size_t count, const char* thing) { return text(count, " ", thing, count == 1 ? "" : "s"); }
const char* name_of(RangeMethod method) { return method == RangeMethod::kMinMax ? "minmax" : "mse"; }

class Calibrator {
 public:
  Calibrator(ImportedModel& model, const Options& options, Survey survey)
      : model_(model),
        options_(options),
        survey_(std::move(survey)),
        placement_(model.graph, {survey_.layers.begin(), survey_.layers.end()}),
        samples_(model, options) {
    std::unordered_set<const Value*> listed;
    for (const Node* node : model.graph.nodes) {
      for (size_t slot = 0; slot < node->inputs.size(); ++slot) {
        if (placement_.reads_quantized(*node, slot) && listed.insert(node->inputs[slot]).second)
          watched_.emplace_back(node->inputs[slot], node);
      }
    }
  }

  Calibrated run() {
    std::vector<Candidate> candidates = make_candidates();
    Runner exact = float_runner(survey_.measured);
    const std::vector<double> errors = measure("measuring the error", exact, candidates, {});
    const double gain_needed = errors.front() > options_.calibration.limit() ? 1 : kClearGain;
    const size_t best = errors.back() < gain_needed * errors.front() ? errors.size() - 1 : 0;
    const Candidate& chosen = candidates[best];
    Held held = {{}, errors[best]};
    if (held.error > options_.calibration.limit()) {
      held = hold_worst_layers(errors_alone(exact, chosen.recipe), held.error, options_.calibration.limit(),
                               [&](const std::vector<size_t>& layers) {
                                 const std::string stage = "trying " + counted(layers.size(), "layer") + " in float";
                                 return measure(stage, exact, {&chosen, 1}, layers)[0];
                               });
    }
    Calibrated result = {quantized(chosen.recipe, held.layers).finish(), report(chosen.method, held, errors[best])};
    optimize(result.model->graph, [&](double share) { options_.report_progress("Optimizing", share); });
    annotate(*result.model, chosen.method, held);
    return result;
  }

 private:
  struct Candidate {
    RangeMethod method;
    Recipe recipe;
  };

  // A tensor that gets a quantizer, and its first reader.
  using Watched = std::pair<const Value*, const Node*>;

  [[nodiscard]] Runner float_runner(std::span<const Value* const> outputs) const {
    ModelCopy copy(model_);
    for (const Node* node : model_.graph.nodes) copy.copy(*node, copy.of(node->inputs));
    const std::unique_ptr<ImportedModel> variant = copy.finish(outputs);
    mark_exact(variant->graph);
    Options exact = options_;
    exact.weights = WeightFormat::kFloat32;
    return {*variant, exact};
  }

  [[nodiscard]] Runner watching_runner() const {
    std::vector<const Value*> values(watched_.size());
    std::ranges::transform(watched_, values.begin(), &Watched::first);
    return float_runner(values);
  }

  [[nodiscard]] Runner optimized_runner(ModelCopy copy) const {
    const std::unique_ptr<ImportedModel> variant = copy.finish(survey_.measured);
    optimize(variant->graph);
    mark_exact(variant->graph);
    return {*variant, options_};
  }

  [[nodiscard]] ModelCopy quantized(const Recipe& recipe, const std::vector<size_t>& held) const {
    NodeSet layers(survey_.layers.begin(), survey_.layers.end());
    for (const size_t layer : held) layers.erase(survey_.layers[layer]);
    ModelCopy copy(model_);
    add_quantized(copy, model_.graph, Placement(model_.graph, layers), recipe);
    return copy;
  }

  // Calls visit(index in watched_, its elements) for each sample.
  template <typename Visit>
  void watch(const char* stage, Runner& runner, const Visit& visit) {
    samples_.for_each(stage, [&] {
      samples_.run(runner);
      for (size_t i = 0; i < watched_.size(); ++i) visit(i, runner.floats(i));
    });
  }

  std::unordered_map<const Value*, ChannelRanges> find_ranges() {
    std::unordered_map<const Value*, ChannelRanges> ranges;
    for (const auto& [value, reader] : watched_) {
      const bool has_channels =
          value->rank() > 0 && runtime::is_known(value->shape->back()) && value->shape->back() > 0;
      ranges.emplace(value, has_channels ? static_cast<size_t>(value->shape->back()) : 1);
    }
    Runner runner = watching_runner();
    watch("finding ranges", runner, [&](size_t i, std::span<const float> elements) {
      if (!ranges.at(watched_[i].first).add(elements))
        throw Failure(Status::kBadInput, text("NaN or infinity reaches node ", in_quotes(watched_[i].second->name),
                                              ", and int8 cannot hold it"));
    });
    return ranges;
  }

  std::vector<Candidate> make_candidates() {
    std::unordered_map<const Value*, ChannelRanges> ranges = find_ranges();
    equalize_channels(model_.graph, survey_.layers, ranges);
    Recipe common;
    for (const Node* layer : survey_.layers) common.weights.emplace(layer, quantized_weights(*layer));
    for (const auto& [value, range] : ranges) common.quantizers[value] = Quantizer(range.whole());

    Runner runner = watching_runner();
    const std::optional<RangeMethod> method = options_.calibration.method;
    std::vector<Candidate> candidates;
    if (method != RangeMethod::kLeastError) candidates.push_back({RangeMethod::kMinMax, common});
    if (method != RangeMethod::kMinMax) {
      candidates.push_back({RangeMethod::kLeastError, common});
      clip_ranges(runner, ranges, candidates.back().recipe);
    }
    correct_biases(runner, candidates);
    return candidates;
  }

  void clip_ranges(Runner& runner, const std::unordered_map<const Value*, ChannelRanges>& ranges, Recipe& recipe) {
    std::vector<Histogram> histograms;
    histograms.reserve(watched_.size());
    for (const auto& [value, reader] : watched_) histograms.emplace_back(ranges.at(value).whole());
    watch("clipping ranges", runner, [&](size_t i, std::span<const float> elements) { histograms[i].add(elements); });
    for (size_t i = 0; const auto& [value, reader] : watched_)
      recipe.quantizers[value] =
          Quantizer(histograms[i++].best_range(value->readers == 1 ? reader->op.AsUnary() : nullptr));
  }

  void correct_biases(Runner& runner, std::vector<Candidate>& candidates) {
    std::unordered_map<const Value*, std::vector<ChannelMeans>> means;  // For each candidate, and then as they are.
    for (const Node* layer : survey_.layers) {
      means.try_emplace(layer->inputs[0], candidates.size() + 1,
                        ChannelMeans(static_cast<size_t>(LayerChannels(*layer).count())));
    }
    watch("correcting biases", runner, [&](size_t i, std::span<const float> elements) {
      const auto own = means.find(watched_[i].first);
      if (own == means.end()) return;
      for (size_t k = 0; k < candidates.size(); ++k)
        own->second[k].add(elements, &candidates[k].recipe.quantizers.at(placement_.range_of.at(own->first)));
      own->second.back().add(elements, nullptr);
    });
    for (size_t k = 0; k < candidates.size(); ++k) {
      Recipe& recipe = candidates[k].recipe;
      for (const Node* layer : survey_.layers) {
        const std::vector<ChannelMeans>& own = means.at(layer->inputs[0]);
        recipe.biases.emplace(layer, corrected_bias(*layer, recipe.weights.at(layer), own.back(), own[k]));
      }
    }
  }

  std::vector<double> measure(const std::string& stage, Runner& exact, std::span<const Candidate> candidates,
                              const std::vector<size_t>& held) {
    std::vector<Runner> runners;
    for (const Candidate& candidate : candidates)
      runners.push_back(optimized_runner(quantized(candidate.recipe, held)));
    std::vector<OutputErrors> errors(candidates.size());
    samples_.for_each(stage, [&] {
      samples_.run(exact);
      for (size_t k = 0; k < runners.size(); ++k) {
        samples_.run(runners[k]);
        errors[k].add(runners[k], exact);
      }
    });
    std::vector<double> worst(errors.size());
    std::ranges::transform(errors, worst.begin(), &OutputErrors::worst);
    return worst;
  }

  std::vector<OutputErrors> errors_alone(Runner& exact, const Recipe& recipe) {
    ModelCopy copy(model_);
    add_switched(copy, model_.graph, survey_.layers, recipe);
    Runner switched = optimized_runner(std::move(copy));
    std::vector<OutputErrors> errors(survey_.layers.size());
    const auto try_each_layer = [&] {
      samples_.run(exact);
      for (int64_t layer = 0; layer < std::ssize(errors); ++layer) {
        switched.session().set_input(model_.inputs.size(), {}, &layer).or_throw();
        samples_.run(switched);
        errors[layer].add(switched, exact);
      }
    };
    samples_.for_each("finding the layers that hurt most", try_each_layer, kRankingSamples);
    return errors;
  }

  [[nodiscard]] std::string report(RangeMethod method, const Held& held, double error_of_all) const {
    constexpr size_t kMostNamed = 8;
    const size_t layers = survey_.layers.size() + survey_.unmeasurable.size();
    std::string lines = text("Calibrated on ", counted(samples_.count(), "sample"), ", with ", name_of(method),
                             " ranges: ", survey_.layers.size() - held.layers.size(), " of ", counted(layers, "layer"),
                             " in int8\nThe error against float is ", percent(held.error), "; --max-error is ",
                             percent(options_.calibration.limit()), "\n");
    if (held.layers.empty()) return lines;
    lines += text("It would be ", percent(error_of_all), ", so these stay float:");
    for (size_t i = 0; i < std::min(held.layers.size(), kMostNamed); ++i)
      lines += text(i > 0 ? ", " : " ", in_quotes(survey_.layers[held.layers[i]]->name));
    return lines + (held.layers.size() > kMostNamed ? text(" and ", held.layers.size() - kMostNamed, " more\n") : "\n");
  }

  void annotate(ImportedModel& result, RangeMethod method, const Held& held) const {
    std::unordered_map<std::string_view, const char*> reasons;
    for (const size_t layer : held.layers) reasons[survey_.layers[layer]->name] = "int8 would exceed --max-error";
    for (const Node* layer : survey_.unmeasurable) reasons[layer->name] = "calibration cannot measure its error";
    for (Node* node : result.graph.nodes) {
      if (is_layer(node->op) && node->op.type != format::Op::IntegerLayer && reasons.contains(node->name))
        node->float_reason = reasons.at(node->name);
    }
    result.metadata["calibration.samples"] = text(samples_.count());
    result.metadata["calibration.ranges"] = name_of(method);
    result.metadata["calibration.error"] = significant(held.error, 4);
    result.metadata["calibration.max_error"] = significant(options_.calibration.limit(), 4);
    if (held.layers.size() < survey_.layers.size()) result.findings.narrowest_bits = 8;
    if (held.error > options_.calibration.limit())
      result.findings.warnings.push_back(text("even with every layer in float, the error is ", percent(held.error)));
  }

  ImportedModel& model_;
  const Options& options_;
  Survey survey_;
  Placement placement_;  // With all the layers.
  SampleReader samples_;
  std::vector<Watched> watched_;
};

bool has_layers_in_bodies(const Graph& graph, bool is_body = false) {
  return std::ranges::any_of(graph.nodes, [&](const Node* node) {
    return (is_body && is_layer(node->op)) ||
           std::ranges::any_of(node->bodies, [](const auto& body) { return has_layers_in_bodies(*body, true); });
  });
}

void check_samples(const CalibrationOptions& settings, Findings& findings) {
  const std::vector<std::string>& names = settings.samples.names;
  if (names.empty())
    throw Failure(Status::kBadInput, text("\"", settings.source, "\" has no samples to calibrate with"));
  if (names.size() >= kFewSamples) return;
  findings.warnings.push_back(text("too few samples for safe ranges: only \"", names[0], "\"",
                                   names.size() > 1 ? text(" and ", names.size() - 1, " more") : "",
                                   ". Other inputs may be clipped; give at least ", kFewSamples, ", or better 100"));
}

}  // namespace

Calibrated calibrate(ImportedModel& model, const Options& options) {
  check_samples(options.calibration, model.findings);
  const auto is_integer = [](const Node* node) {
    return node->op.type == format::Op::Quantize || node->op.type == format::Op::IntegerLayer;
  };
  if (std::ranges::any_of(model.graph.nodes, is_integer))
    throw Failure(Status::kBadInput, "--calibrate takes a float model, and this one is quantized already");
  open_epilogues(model.graph);
  Survey survey = survey_layers(model.graph);
  const bool has_hidden_layers = has_layers_in_bodies(model.graph);
  if (survey.layers.empty() || survey.measured.empty())
    unsupported("--calibrate finds no convolution or fully connected layer with constant weights",
                has_hidden_layers ? ", except inside If or Loop, where it cannot look" : "",
                ": --weights int8 needs no calibration");
  if (has_hidden_layers) model.findings.warnings.emplace_back("the layers inside If and Loop stay float");
  return Calibrator(model, options, std::move(survey)).run();
}

}  // namespace pith::converter
