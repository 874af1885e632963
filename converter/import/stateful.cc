// The layers of state-space and linear-attention models, which hand a state from one run to the next.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

void causal_conv_with_state(Source& s) {
  Builder& b = s.b;
  const Term x(b, b.with_rank(s.input(0), 3));
  Value* weights = b.with_rank(s.input(1), 3);
  if (weights->rank() != 3) invalid("its weights cannot have shape ", *weights->shape);
  const Dim channels = (*weights->shape)[0];
  if (!runtime::is_known(channels) || channels > std::numeric_limits<int32_t>::max())
    unsupported("the number of its channels must be known when packing");
  format::ConvT layer;
  layer.groups = static_cast<int32_t>(channels);
  layer.window = std::make_unique<format::WindowT>();
  layer.window->dilations = {s.small("dilation", 1)};
  layer.window->pads = {0, 1};  // One output too many, so that the kernel fits even if there is no input.
  const Term history = (Term(b, b.size_of(weights, 2)) - 1) * layer.window->dilations[0];
  Value* past = b.expand(x.number(0), b.concat({b.slice(b.shape_of(x), 0, 0, 2), history}));
  if (s.is_given(3))
    past = require(b, s.input(3), history.equals(b.size_of(s.input(3), 2)), "its past state does not fit its kernel");
  Value* samples = b.concat({past, x}, 2);
  const Permutation swap = {0, 2, 1};
  Value* sums = b.add(std::move(layer), {b.transpose(samples, swap), b.transpose(weights, swap), s.optional(2)});
  if (s.choice("activation", {"none", "silu", "swish"}) != 0) sums = b.unary(UnaryKind::Silu, sums, 1);
  s.set(b.transpose(b.slice(sums, 1, 0, -1), swap));
  s.set(1, b.add(format::SliceT{}, {samples, b.size_of(x, 2), b.integers({kToTheEnd}), b.integers({2})}));
}

// [batch, tokens, heads * width] as [batch, tokens, heads, width].
Value* with_heads(Builder& b, Value* x, int heads) {
  x = b.with_rank(b.cast(x, Element::kFloat32), 3);
  return b.reshape(x,
                   b.concat({b.slice(b.shape_of(x), 0, 0, 2), b.integers({heads}), Term(b, b.size_of(x, 2)) / heads}));
}

// A Loop over the tokens. Each head's state is a matrix [key width, value width].
void linear_attention(Source& s) {
  Builder& b = s.b;
  s.ignore({"chunk_size"});
  const size_t rule = s.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int query_heads = s.small("q_num_heads");
  const int key_heads = s.small("kv_num_heads");
  const int value_heads = s.small("v_num_heads", 0);
  const int heads = value_heads != 0 ? value_heads : key_heads;
  if (std::min({query_heads, key_heads, heads}) < 1 || query_heads % key_heads != 0 || heads % key_heads != 0 ||
      (value_heads != 0 && query_heads != key_heads))
    invalid("its numbers of heads do not fit each other");
  const auto shared_out = [&](Value* x) {
    if (heads == key_heads) return x;
    const int copies = heads / key_heads;
    return b.gather(x, Term(b, b.count_to(b.integer(heads))) / copies, 2);
  };
  Value* keys = b.unsqueeze(shared_out(with_heads(b, s.input(1), key_heads)), {3});
  Value* values = b.unsqueeze(with_heads(b, s.input(2), heads), {3});
  Value* leading = b.slice(b.shape_of(keys), 0, 0, 3);
  const Term key_width(b, b.size_of(keys, 4));
  Value* value_width = b.size_of(values, 4);
  Value* readers = b.integers({query_heads / key_heads});  // Of each state.
  Value* queries =
      b.reshape(shared_out(with_heads(b, s.input(0), query_heads)), b.concat({leading, readers, key_width}));
  Value* decays = rule <= 1 ? b.unsqueeze(b.unary(UnaryKind::Exp, with_heads(b, s.input(4), heads)), {4}) : nullptr;
  Value* rates = rule % 2 == 0 ? b.unsqueeze(b.with_rank(b.cast(s.input(5), Element::kFloat32), 3), {3, 4}) : nullptr;
  Value* state_sizes = b.concat({b.size_of(keys, 0), b.integers({heads}), key_width, value_width});
  Value* first = s.is_given(3) ? b.reshape(b.cast(s.input(3), Element::kFloat32), state_sizes)
                               : b.expand(b.scalar(0), state_sizes);

  const auto step = [&](Builder& body, Value* token, const Round& round) {
    const auto now = [&](Value* all) { return Term(body, body.gather(all, token, 1)); };
    Term state(body, round.carried[0]);
    if (decays != nullptr) state = state * now(decays);
    const Term key = now(keys);
    Term update = now(values);
    if (rates != nullptr) update = (update - Term(body, body.matmul(key, state))) * now(rates);
    state = state + Term(body, body.transpose(key, {0, 1, 3, 2})) * update;
    Round end = {nullptr, {state}, {body.matmul(now(queries), state)}};
    if (s.wants(2)) end.scanned.push_back(state);
    return end;
  };
  const std::vector<Value*> results = add_loop(b, b.size_of(keys, 1), {nullptr, {first}}, step);

  const Term scale = s.real("scale", 0) != 0
                         ? Term(b, b.scalar(s.real("scale")))
                         : key_width.to(Element::kFloat32).apply(UnaryKind::Sqrt).apply(UnaryKind::Reciprocal);
  const Term output_width = Term(b, value_width) * std::max(query_heads, heads);
  Value* outputs =
      b.reshape(b.transpose(results[1], {1, 0, 2, 3, 4}), b.concat({b.slice(leading, 0, 0, 2), output_width}));
  s.set(0, (Term(b, outputs) * scale).to(s.input(0)->type), s.operand(0).type);
  const Operand& like = s.operand(s.is_given(3) ? 3 : 0);
  s.set(1, b.cast(results[0], like.value->type), like.type);
  if (!s.wants(2)) return;
  Value* states = b.reshape(b.transpose(results[2], {1, 0, 2, 3, 4}), b.concat({leading, key_width, value_width}));
  s.set(2, b.cast(states, like.value->type), like.type);
}

}  // namespace

Importers stateful_importers() {
  return {{"CausalConvWithState", causal_conv_with_state, "The number of channels is known when packing. No float64."},
          {"LinearAttention", linear_attention}};
}

}  // namespace pith::converter
