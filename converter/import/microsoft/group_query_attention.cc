// GroupQueryAttention: a decoder's attention together with its cache of keys and values.
//
// Each row of the batch has its own number of tokens, seqlens_k + 1, of which the last are the new ones. A prompt that
// is shorter than the input is padded at its end. The cache comes back as long as it went in or as
// total_sequence_length, whichever is more, and holds for each row:
//
//     | the past tokens | the new ones, with their padding | zeros |
//
// Each query attends to a range of it. What those in the padding give is not specified.
#include "converter/import/attention.h"
#include "converter/import/microsoft/families.h"

namespace pith::converter {
namespace {

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Source& s)
      : s_(s),
        b_(s.b),
        tokens_(for_each_row(s.indices(5)) + 1),
        total_(b_, b_.reshape(s.indices(6), b_.integers({1}))) {}

  void import() {
    s_.choice("k_quant_type", {"NONE"});
    s_.choice("v_quant_type", {"NONE"});
    s_.ignore({"kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon", "rotary_interleaved"});
    if (s_.flag("sliding_window_cache")) unsupported("Pith does not have sliding_window_cache");

    auto [query, key, value] = operands();
    const Term positions = tokens_before(query) + Term(b_, along_axis(b_, b_.count_to(b_.size_of(query, 2)), 2, 4));
    query = normalized(query, 14, "q_norm_epsilon");
    key = normalized(key, 15, "k_norm_epsilon");
    if (is_switched_on(s_, "do_rotary")) {
      Value* places = rotary_positions(positions);
      Value* cosines = b_.gather(s_.input(7), places);
      Value* sines = b_.gather(s_.input(8), places);
      query = rotate(b_, query, cosines, sines, is_switched_on(s_, "rotary_interleaved"));
      if ((*key->shape)[2] != 0) key = rotate(b_, key, cosines, sines, is_switched_on(s_, "rotary_interleaved"));
    }
    for (const size_t idle_without_rotary : {7, 8, 9}) s_.optional(idle_without_rotary);
    s_.set(1, key = cached(key, s_.optional(3)));
    s_.set(2, value = cached(value, s_.optional(4)));
    attend(query, key, value, positions);
  }

 private:
  // As [batch, 1, 1, 1].
  [[nodiscard]] Term for_each_row(Value* list) const { return {b_, b_.reshape(list, b_.integers({-1, 1, 1, 1}))}; }

  // Each as [batch, heads, length, size]. Without a key, the first input has the heads of all three.
  std::array<Value*, 3> operands() {
    const int64_t heads = s_.small("num_heads");
    const int64_t shared = s_.small("kv_num_heads");
    if (shared < 1 || heads < 1 || heads % shared != 0)
      invalid("its ", heads, " heads cannot share ", shared, " heads of keys");
    if (s_.is_given(1)) {
      return {split_heads(b_, s_.input(0), heads), split_heads(b_, s_.input(1), shared),
              split_heads(b_, s_.input(2), shared)};
    }
    const std::vector<Value*> parts =
        b_.add(format::SplitT{{}, 1},
               {split_heads(b_, s_.input(0), heads + 2 * shared), b_.integers({heads, shared, shared})}, 3);
    return {parts[0], parts[1], parts[2]};
  }

  // How many of each row's tokens come before those of x.
  Term tokens_before(Value* x) {
    if (s_.is_given(16)) return tokens_ - for_each_row(s_.indices(16));
    return (tokens_ - Term(b_, b_.size_of(x, 2))).with(BinaryKind::Max, b_.integer(0));
  }

  Value* normalized(Value* x, size_t weight, std::string_view epsilon) {
    if (!s_.is_given(weight)) return x;
    return standardize(b_, x, -1, s_.real(epsilon, s_.real("qk_norm_epsilon", 1e-6F)), false) * term(s_, weight);
  }

  // As [batch, length]. In a first prompt, all rows count on from the very first of the position_ids.
  Value* rotary_positions(Value* positions) {
    const Term own(b_, b_.squeeze(positions, {1, 3}));
    if (!s_.is_given(9)) return own;
    Value* given = b_.with_rank(s_.indices(9), 2);
    if (s_.is_given(16)) return given;
    const Term first(b_, b_.slice(b_.slice(given, 0, 0, 1), 1, 0, 1));
    return total_.equals(b_.size_of(own, 1)).choose(first + own, given);
  }

  Value* cached(Value* fresh, Value* past) {
    past = past != nullptr ? b_.with_rank(past, 4) : b_.slice(fresh, 2, 0, 0);
    return b_.with_rank(b_.add(format::AppendT{}, {past, fresh, tokens_before(fresh), tokens_, total_}), 4);
  }

  // The first key that each query sees, and the end of its keys. Both are [batch, 1, queries, 1].
  std::array<Term, 2> visible_range(const Term& positions) {
    const int64_t window = std::min(s_.integer("local_window_size", -1), runtime::kMaxElements);
    const Term zeros = positions * 0;
    return {window >= 0 ? positions + Term(b_, b_.integer(1 - window)) : zeros,
            s_.flag("causal", true) ? tokens_.with(BinaryKind::Min, positions + 1) : tokens_ + zeros};
  }

  // A sink is a further score for each head, which takes its share of the weight and has no value. Null without any.
  Value* sinks() {
    const bool is_smooth = is_switched_on(s_, "smooth_softmax");
    return s_.is_given(11) ? along_axis(b_, s_.input(11), 1, 4) : is_smooth ? b_.scalar(0) : nullptr;
  }

  // Cuts or pads the last axis.
  Value* with_columns(Value* x, Value* count) {
    Value* growth = Term(b_, count) - Term(b_, b_.size_of(x, -1));
    return b_.add(format::PadT{}, {x, b_.concat({b_.integers({0}), growth}), nullptr, b_.integers({-1})});
  }

  void attend(Value* query, Value* key, Value* value, const Term& positions) {
    const auto [first, end] = visible_range(positions);
    Value* bias = s_.is_given(10) ? with_columns(b_.with_rank(s_.input(10), 4), b_.size_of(key, 2)) : nullptr;
    const float scale = s_.real("scale", 0);
    format::AttentionT op;
    op.cap = std::max(0.0F, s_.real("softcap", 0));
    s_.set(join_heads(b_, fused_attention(b_, op, scale != 0 ? std::optional(scale) : std::nullopt,
                                          {query, key, value, bias, nullptr, b_.concat({first, end}, 3), sinks()})));

    const int64_t stage = s_.integer("qk_output", 0);
    if (!s_.wants(3) || (stage != 1 && stage != 2)) return;
    const HeadGroups groups(b_, query, key);
    const Term slots(b_, b_.count_to(b_.size_of(key, 2)));
    const Term visible = first.at_most(slots).with(BinaryKind::And, slots.below(end));
    Term scores(b_,
                groups.join(soft_capped(attention_scores(b_, groups.split(query), groups.split(key), scale), op.cap)));
    if (bias != nullptr) scores = scores + Term(b_, bias);
    Value* shown = stage == 1 ? scores : softmax_with_sink(visible.choose(scores, scores.number(-HUGE_VAL)));
    s_.set(3, with_columns(visible.choose(shown, scores.number(0)), total_));
  }

  Term softmax_with_sink(const Term& scores) {
    Value* extra = sinks();
    if (extra == nullptr) return {b_, b_.add(format::SoftmaxT{{}, -1}, {scores})};
    extra = b_.expand(extra, b_.concat({b_.slice(b_.shape_of(scores), 0, 0, -1), b_.integers({1})}));
    return {b_, b_.slice(b_.add(format::SoftmaxT{{}, -1}, {b_.concat({scores, extra}, -1)}), -1, 0, -1)};
  }

  Source& s_;
  Builder& b_;
  Term tokens_;  // Of each row, with the new ones.
  Term total_;
};

}  // namespace

Importers microsoft_group_query_importers() {
  return {{"com.microsoft.GroupQueryAttention", [](Source& s) { GroupQueryAttention(s).import(); },
           "No quantized cache or sliding_window_cache."}};
}

}  // namespace pith::converter
