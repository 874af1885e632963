// RNN, GRU and LSTM. The inputs of all steps go through one Linear, and each direction is a node of its own.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

using format::Cell;

std::vector<format::UnaryT> read_functions(Source& s, std::vector<std::string_view> names, size_t directions) {
  struct Known {
    std::string_view name;
    format::UnaryT function;
    int parameters;
  };
  static const Known kKnown[] = {{"relu", {{}, UnaryKind::Clamp, 0, HUGE_VALF}, 0},
                                 {"tanh", {{}, UnaryKind::Tanh}, 0},
                                 {"sigmoid", {{}, UnaryKind::Sigmoid}, 0},
                                 {"affine", {{}, UnaryKind::Affine, 1, 0}, 2},
                                 {"leakyrelu", {{}, UnaryKind::LeakyRelu, 0.01F}, 1},
                                 {"thresholdedrelu", {{}, UnaryKind::Threshold, 1}, 1},
                                 {"scaledtanh", {{}, UnaryKind::ScaledTanh, 1, 1}, 2},
                                 {"hardsigmoid", {{}, UnaryKind::HardSigmoid, 0.2F, 0.5F}, 2},
                                 {"elu", {{}, UnaryKind::Elu, 1}, 1},
                                 {"softsign", {{}, UnaryKind::Softsign}, 0},
                                 {"softplus", {{}, UnaryKind::Softplus}, 0}};
  const size_t count = names.size() * directions;
  if (s.has("activations")) names = s.strings("activations");
  if (s.has("activations") && names.size() < count) invalid("it has ", names.size(), " activations, but needs ", count);
  // Each function takes the next of these only if it has a use for one.
  const std::vector<float> alphas = s.reals("activation_alpha");
  const std::vector<float> betas = s.reals("activation_beta");
  std::vector<format::UnaryT> functions;
  for (size_t i = 0, alpha = 0, beta = 0; i < count; ++i) {
    const std::string_view name = names[i % names.size()];
    const auto* known = std::ranges::find_if(kKnown, [&](const Known& k) {
      return std::ranges::equal(name, k.name, [](char a, char b) { return (a | 0x20) == b; });
    });
    if (known == std::end(kKnown)) unsupported("Pith does not know its activation ", in_quotes(name));
    format::UnaryT& function = functions.emplace_back(known->function);
    if (known->parameters >= 1 && alpha < alphas.size()) function.alpha = alphas[alpha++];
    if (known->parameters == 2 && beta < betas.size()) function.beta = betas[beta++];
  }
  return functions;
}

// The biases of the input's product, and of the state's. Only a GRU's reset gate stops them from being added up front.
std::pair<Value*, Value*> split_bias(Builder& b, Value* both, Cell cell) {
  if (both == nullptr) return {};
  const std::vector<Value*> halves = b.add(format::SplitT{}, {both}, 2);
  if (cell == Cell::GruLinearBeforeReset) return {halves[0], halves[1]};
  return {Term(b, halves[0]) + Term(b, halves[1]), nullptr};
}

void recurrent(Source& s, Cell cell, const std::vector<std::string_view>& default_functions) {
  Builder& b = s.b;
  s.ignore({"hidden_size"});
  if (s.opset < 7) s.ignore({"output_sequence"});  // It only says whether the first output may be left out.
  const size_t direction = s.choice("direction", {"forward", "reverse", "bidirectional"});
  const size_t directions = direction == 2 ? 2 : 1;
  const std::vector<format::UnaryT> functions = read_functions(s, default_functions, directions);
  const bool batch_first = s.flag("layout");
  const auto swapped = [&](Value* x) { return x != nullptr && batch_first ? b.transpose(x, {1, 0, 2}) : x; };
  const bool has_memory = cell >= Cell::Lstm;
  Value* x = b.with_rank(swapped(s.input(0)), 3);
  Value* lengths = s.optional(4) != nullptr ? b.cast(s.input(4), Element::kInt32) : nullptr;

  std::vector<Value*> results[3];
  for (size_t d = 0; d < directions; ++d) {
    const auto own = [&](Value* all, int rank) {
      if (all == nullptr) return all;
      if (all->rank() > 0 && runtime::conflict((*all->shape)[0], static_cast<Dim>(directions)))
        invalid("a tensor of shape ", *all->shape, " is not for ", directions, " directions");
      all = b.with_rank(all, rank);
      return directions == 1 ? b.squeeze(all, {0}) : b.gather(all, b.integer(static_cast<int64_t>(d)));
    };
    format::RecurrentT layer;
    layer.cell = cell;
    layer.reverse = direction == 1 || d == 1;
    layer.clip = s.real("clip", HUGE_VALF);
    for (size_t i = 0; i < 3; ++i)
      layer.functions.push_back(
          std::make_unique<format::UnaryT>(functions[d * default_functions.size() + i % default_functions.size()]));
    const auto [input_bias, state_bias] = split_bias(b, own(s.optional(3), 2), cell);
    Value* gates = b.add(format::LinearT{}, {x, own(s.input(1), 3), input_bias});
    const std::vector<Value*> outputs =
        b.add(std::move(layer),
              {gates, own(s.input(2), 3), state_bias, lengths, own(swapped(s.optional(5)), 3),
               has_memory ? own(swapped(s.optional(6)), 3) : nullptr, has_memory ? own(s.optional(7), 2) : nullptr},
              3);
    for (size_t i = 0; i < 3; ++i) results[i].push_back(b.unsqueeze(outputs[i], {i == 0 ? 1 : 0}));
  }
  Value* all_steps = b.concat(results[0], 1);
  s.set(batch_first ? b.transpose(all_steps, {2, 0, 1, 3}) : all_steps);
  for (size_t i = 1; i < (has_memory ? 3 : 2); ++i) s.set(i, swapped(b.concat(results[i])));
}

}  // namespace

Importers recurrent_importers() {
  constexpr std::string_view kLimits = "No float64.";
  return {
      {"GRU",
       [](Source& s) {
         recurrent(s, s.flag("linear_before_reset") ? Cell::GruLinearBeforeReset : Cell::Gru, {"Sigmoid", "Tanh"});
       },
       kLimits},
      {"LSTM",
       [](Source& s) {
         recurrent(s, s.flag("input_forget") ? Cell::LstmCoupled : Cell::Lstm, {"Sigmoid", "Tanh", "Tanh"});
       },
       kLimits},
      {"RNN", [](Source& s) { recurrent(s, Cell::Plain, {"Tanh"}); }, kLimits},
  };
}

}  // namespace pith::converter
