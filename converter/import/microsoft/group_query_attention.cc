// GroupQueryAttention: a decoder's attention together with its cache of keys and values.
//
// Each row of the batch has its own number of tokens, seqlens_k + 1, of which the last are the new ones. A prompt that
// is shorter than the input is padded at its end. The cache comes back as long as it went in or as
// total_sequence_length, whichever is more, and holds for each row:
//
//     | the past tokens | the new ones, with their padding | zeros |
//
// The queries attend to all of it, under a mask. What those in the padding give is not specified.
#include "converter/import/attention.h"
#include "converter/import/microsoft/families.h"
#include "converter/ir/control.h"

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

  // Gathers the present from the past, the new tokens and one row of zeros.
  Value* cached(Value* fresh, Value* past) {
    const Term past_size(b_, past != nullptr ? b_.size_of(past, 2) : b_.integers({0}));
    const Term fresh_size(b_, b_.size_of(fresh, 2));
    const Term capacity = total_.with(BinaryKind::Max, past_size);
    const Term kept = tokens_before(fresh);
    const Term fits = tokens_.number(0)
                          .below(tokens_)
                          .with(BinaryKind::And, tokens_.at_most(capacity))
                          .with(BinaryKind::And, kept.at_most(past_size));
    const Term slots(b_, along_axis(b_, b_.count_to(capacity), 2, 4));
    Value* sources = slots.below(kept).choose(slots, past_size + (slots - kept).with(BinaryKind::Min, fresh_size));
    sources = require(b_, sources, fits.reduce(ReduceKind::Min, nullptr, false),
                      "its seqlens_k does not fit its past and its total_sequence_length");

    Value* rows = b_.add(format::PadT{}, {fresh, b_.integers({0, 1}), nullptr, b_.integers({2})});
    if (past != nullptr) rows = b_.concat({b_.with_rank(past, 4), rows}, 2);
    Value* outer = b_.concat({b_.size_of(fresh, 0), b_.size_of(fresh, 1), b_.integers({1, 1})});
    return b_.gather(rows, b_.expand(sources, outer), 2, format::Indexing::Tuples);
  }

  // As [batch, 1, queries or 1, keys].
  Term visible_keys(Value* key, const Term& positions, int64_t window) {
    const Term slots(b_, b_.count_to(b_.size_of(key, 2)));
    Term visible = slots.below(tokens_);
    if (s_.flag("causal", true)) visible = visible.with(BinaryKind::And, slots.at_most(positions));
    return window >= 0 ? visible.with(BinaryKind::And, (positions - slots).below(b_.integer(window))) : visible;
  }

  // A sink is a further score for each head, which takes its share of the weight and has no value.
  Term softmax_with_sink(const HeadGroups& groups, const Term& scores) {
    const bool is_smooth = is_switched_on(s_, "smooth_softmax");
    if (!is_smooth && !s_.is_given(11)) return {b_, b_.add(format::SoftmaxT{{}, -1}, {scores})};
    Value* sinks = s_.is_given(11) ? groups.split(along_axis(b_, s_.input(11), 1, 4)) : scores.number(0);
    sinks = b_.expand(sinks, b_.concat({b_.slice(b_.shape_of(scores), 0, 0, -1), b_.integers({1})}));
    return {b_, b_.slice(b_.add(format::SoftmaxT{{}, -1}, {b_.concat({scores, sinks}, -1)}), -1, 0, -1)};
  }

  // Cuts or pads the last axis.
  Value* with_columns(Value* x, Value* count) {
    Value* growth = Term(b_, count) - Term(b_, b_.size_of(x, -1));
    return b_.add(format::PadT{}, {x, b_.concat({b_.integers({0}), growth}), nullptr, b_.integers({-1})});
  }

  void attend(Value* query, Value* key, Value* value, const Term& positions) {
    const HeadGroups groups(b_, query, key);
    const int64_t window = s_.integer("local_window_size", -1);
    const Term visible = visible_keys(key, positions, window);
    Term scores = attention_scores(b_, groups.split(query), groups.split(key), s_.real("scale", 0));
    scores = soft_capped(scores, s_.real("softcap", 0));
    const Term zero = scores.number(0);
    Value* bias = s_.is_given(10) ? with_columns(b_.with_rank(s_.input(10), 4), b_.size_of(key, 2)) : zero;
    scores = scores + Term(b_, groups.split(visible.choose(bias, zero.number(-HUGE_VAL))));
    const Term weights = softmax_with_sink(groups, scores);
    Value* result = groups.join(b_.matmul(weights, groups.split(value)));
    // A window can lie wholly in the padding.
    if (window >= 0) result = visible.reduce(ReduceKind::Max, b_.integers({3})).choose(result, zero);
    s_.set(join_heads(b_, result));

    const int64_t stage = s_.integer("qk_output", 0);
    if (s_.wants(3) && (stage == 1 || stage == 2))
      s_.set(3, with_columns(visible.choose(groups.join(stage == 1 ? scores : weights), zero), total_));
  }

  Source& s_;
  Builder& b_;
  Term tokens_;  // Of each row, with the new ones.
  Term total_;
};

}  // namespace

Importers microsoft_group_query_importers() {
  return {{"com.microsoft.GroupQueryAttention", [](Source& s) { GroupQueryAttention(s).import(); },
           "No quantized cache or sliding_window_cache. The cache is copied at each step."}};
}

}  // namespace pith::converter
