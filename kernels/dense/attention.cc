// The heads that share their keys and values are a group, and a task is one group, or some of its queries.
//
// A decoder's step has so few queries that the time goes into reading the cache, so all of the group's queries meet
// each key and value once, where it lies (thin.h). With more queries, the task packs its keys and values as GEMM
// panels, and takes the queries in blocks. Either way only the keys within the queries' ranges are read, which halves
// the work of a causal prompt. A softmax is not divided by its sum: the row of the output is, which is shorter.
#include "kernels/dense/attention.h"

#include <cmath>
#include <span>
#include <utility>

#include "kernels/dense/panels.h"
#include "kernels/dense/thin.h"

#ifndef PITH_KERNELS_ATTENTION_ONCE
#define PITH_KERNELS_ATTENTION_ONCE
namespace pith::kernels {
namespace {

// One query's scores for the keys that it sees, and its operands, which may be null.
struct ScoreRow {
  float* scores;
  int64_t count;
  const float* mask;
  const uint8_t* admitted;
  const float* sink;
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/attention.cc"
#include <hwy/foreach_target.h>

#include "kernels/tensor/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Turns products into scores. It writes whole vectors.
HWY_INLINE void finish_scores(const Attention& job, const ScoreRow& row) {
  constexpr hn::Rebind<uint8_t, Tag> kBytes;
  constexpr hn::RebindToSigned<Tag> kIntegers;
  const bool mask_varies = job.column_strides[Attention::kMask] != 0;
  const bool admission_varies = job.column_strides[Attention::kAdmitted] != 0;
  const float cap = job.cap;
  const Vec scale = splat(cap > 0 ? job.scale / cap : job.scale);
  const Vec filler = splat(job.filler);
  const auto [scores, count, mask, admitted, sink] = row;
  if (cap <= 0 && admitted == nullptr && mask != nullptr && mask_varies) {
    for (int64_t i = 0; i < count; i += kLanes) store(load(scores + i) * scale + load(mask + i), scores + i);
    return;
  }
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec score = load(scores + i) * scale;
    if (cap > 0) score = tanh(score) * splat(cap);
    if (admitted != nullptr) {
      const auto flags =
          admission_varies ? hn::PromoteTo(kIntegers, hn::LoadU(kBytes, admitted + i)) : hn::Set(kIntegers, *admitted);
      score = hn::IfThenElse(hn::RebindMask(kTag, hn::Eq(flags, hn::Zero(kIntegers))), filler, score);
    }
    if (mask != nullptr) score += mask_varies ? load(mask + i) : splat(*mask);
    store(score, scores + i);
  }
}

// Fills the last vector with minus infinity. A NaN may be lost here, but comes back through the softmax's sum.
HWY_INLINE float largest_score(float* scores, int64_t count) {
  const int64_t last = (count - 1) & -kLanes;
  Vec top = first_lanes(load(scores + last), count - last, splat(-HUGE_VALF));
  store(top, scores + last);
  Vec other = top;
  for (int64_t i = 0; i < last; i += 2 * kLanes) {
    top = hn::Max(top, load(scores + i));
    other = hn::Max(other, load(scores + i + kLanes));
  }
  return hn::ReduceMax(kTag, hn::Max(top, other));
}

// Turns products into weights, and gives the factors that make those a softmax. It writes whole vectors. All rows take
// each step before the next, so that none waits for its own maximum or sum.
void weigh(const Attention& job, std::span<const ScoreRow> rows, float* factors) {
  using enum Attention::NanRows;
  using enum Attention::Operand;
  // A scale that shrinks can wait for the exponential, if nothing comes between.
  const bool defers_scale = job.cap <= 0 && job.data[kMask] == nullptr && job.data[kAdmitted] == nullptr &&
                            job.data[kSinks] == nullptr && job.scale > 0 && job.scale <= 1;
  const Vec slope = splat((defers_scale ? job.scale : 1) * std::numbers::log2e_v<float>);
  for (size_t r = 0; r < rows.size(); ++r) {
    const ScoreRow& row = rows[r];
    if (row.count == 0) continue;
    if (!defers_scale) finish_scores(job, row);
    factors[r] = std::max(largest_score(row.scores, row.count), row.sink != nullptr ? *row.sink : -HUGE_VALF);
  }
  for (size_t r = 0; r < rows.size(); ++r) {
    const auto [scores, count, mask, admitted, sink] = rows[r];
    const float top = std::exchange(factors[r], 0.0F);
    if (count == 0) continue;
    const auto weight_of = [=](Vec score) HWY_ATTR {
      return bounded_exp2(at_least((score - splat(top)) * slope, splat(-127.0F)));
    };
    const bool is_masked = job.nan_rows == kZeroIfMasked && top == -HUGE_VALF &&
                           std::all_of(scores, scores + count, [](float score) { return score == -HUGE_VALF; });
    Vec sums = hn::Zero(kTag);
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vec weights = weight_of(load(scores + i));
      store(weights, scores + i);
      sums += weights;
    }
    float sum = hn::ReduceSum(kTag, sums);
    if (sink != nullptr) sum += hn::GetLane(weight_of(splat(*sink)));
    if (is_masked || (job.nan_rows == kZero && std::isnan(sum))) {
      std::fill_n(scores, count, 0.0F);
    } else {
      factors[r] = 1 / sum;
    }
  }
}

void scale_rows(const float* factors, int64_t rows, int64_t count, int64_t stride, float* row) {
  for (int64_t r = 0; r < rows; ++r, row += stride) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) store(load(row + i) * splat(factors[r]), row + i);
    HWY_UNROLL(1)
    for (; i < count; ++i) row[i] *= factors[r];
  }
}

// As Panels::pack(), but with any strides, and without reading past the matrix.
void pack_transposed(const Panels& panels, WeightMatrix keys, float* packed) {
  const int64_t width = panels.kernels.columns();
  for (int64_t first = 0; first < round_up(panels.outputs, width); first += kLanes) {
    float* column = packed + panels.offset(first - first % width) + first % width;
    const float* rows[kLanes];
    for (int64_t i = 0; i < kLanes; ++i)
      rows[i] = keys.data + std::min(first + i, panels.outputs - 1) * keys.output_stride;
    store(hn::Zero(kTag), column);
    int64_t step = 0;
    for (; keys.depth_stride == 1 && step + 4 <= panels.depth; step += 4) {
      Vec steps[4];
      load_columns([&](int64_t i) { return rows[i] + step; }, steps);
      for (int i = 0; i < 4; ++i) store(steps[i], column + (step + i + 1) * width);
    }
    for (; step < panels.depth; ++step) {
      HWY_UNROLL(1)
      for (int64_t i = 0; i < kLanes; ++i) column[(step + 1) * width + i] = rows[i][step * keys.depth_stride];
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

constexpr int64_t kQueryBlock = 42;      // Queries at a time: whole tiles on every CPU.
constexpr int64_t kLastQueryBlock = 64;  // The most in a last block, which spares a very short one.

struct KeyRange {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t size() const { return end - begin; }
  void include(KeyRange other) {
    if (other.size() == 0) return;
    *this = size() == 0 ? other : KeyRange{std::min(begin, other.begin), std::max(end, other.end)};
  }
};

// How a job is done. Results do not depend on the number of threads, so neither does this.
struct AttentionPlan {
  AttentionPlan(const Cpu& cpu, const Attention& job)
      : key_panels(cpu, job.keys, job.depth), value_panels(cpu, job.width, job.keys) {
    const Attention::Heads::Axis& inner = job.heads.axes[0];
    if (inner.stride[Attention::kKeys] == 0 && inner.stride[Attention::kValues] == 0) group = inner.size;
    is_thin = group * job.queries <= ThinProduct::kMostRows &&
              (job.keys_are_rows || job.column_strides[Attention::kKeys] != 0);
    score_stride = padded_bytes<float>(job.keys) / int64_t{sizeof(float)};
    score_floats = (is_thin ? group * job.queries : std::min(kLastQueryBlock, job.queries)) * score_stride;
  }

  [[nodiscard]] int64_t thread_bytes() const {
    const int64_t panels = padded_bytes<float>(key_panels.floats()) + padded_bytes<float>(value_panels.floats());
    return padded_bytes<float>(score_floats) + (is_thin ? 0 : panels);
  }

  Panels key_panels;
  Panels value_panels;
  int64_t group = 1;
  bool is_thin = false;
  int64_t score_stride = 0;
  int64_t score_floats = 0;
};

class AttentionTask {
 public:
  AttentionTask(const Machine& machine, const Attention& job, const AttentionPlan& plan, int64_t group,
                std::byte* scratch)
      : machine_(machine),
        job_(job),
        plan_(plan),
        start_(job.heads.offsets_of(group * plan.group)),
        scores_(take<float>(scratch, plan.score_floats)),
        scratch_(scratch) {}

  // Does queries [begin, end) of each of the group's heads.
  void run(int64_t begin, int64_t end) {
    for (int64_t head = 0; head < plan_.group; ++head) keys_.include(range_of(head, begin, end));
    if (keys_.size() == 0) keys_ = {0, 1};
    if (plan_.is_thin) {
      run_thin(begin, end);
    } else {
      run_packed(begin, end);
    }
  }

 private:
  using enum Attention::Operand;

  template <typename T>
  [[nodiscard]] T* at(Attention::Operand operand, int64_t head, int64_t row, int64_t column = 0) const {
    if (job_.data[operand] == nullptr) return nullptr;
    return static_cast<T*>(job_.data[operand]) + start_[operand] + head * job_.heads.axes[0].stride[operand] +
           row * job_.row_strides[operand] + column * job_.column_strides[operand];
  }

  [[nodiscard]] const float* first_key() const {
    return job_.keys_are_rows ? at<float>(kKeys, 0, keys_.begin) : at<float>(kKeys, 0, 0, keys_.begin);
  }

  // The keys that queries [begin, end) of a head see.
  [[nodiscard]] KeyRange range_of(int64_t head, int64_t begin, int64_t end) const {
    if (job_.data[kRanges] == nullptr) return {0, job_.keys};
    KeyRange all;
    for (int64_t query = begin; query < end; ++query) {
      const int64_t* range = at<int64_t>(kRanges, head, query);
      const int64_t first = std::clamp<int64_t>(range[0], 0, job_.keys);
      all.include({first, std::clamp(range[1], first, job_.keys)});
    }
    return all;
  }

  // `scores` has `count` of them, from the task's first key on.
  ScoreRow row_of(int64_t head, int64_t query, int64_t count, float* scores) const {
    const KeyRange own = range_of(head, query, query + 1);
    if (own.size() == 0) return {scores + count};
    return {scores + (own.begin - keys_.begin), own.size(), at<float>(kMask, head, query, own.begin),
            at<uint8_t>(kAdmitted, head, query, own.begin), at<float>(kSinks, head, query)};
  }

  // Turns rows of `count` scores into weights, and gives the factor for each query's output.
  void weigh(std::span<const ScoreRow> rows, int64_t count, float* factors) const {
    PITH_SIMD(machine_.cpu, weigh)(job_, rows, factors);
    float* scores = scores_;
    for (const ScoreRow& row : rows) {
      if (row.count < count) {
        std::fill(scores, row.scores, 0.0F);
        std::fill(row.scores + row.count, scores + count, 0.0F);
      }
      scores += plan_.score_stride;
    }
  }

  void run_thin(int64_t begin, int64_t end) const {
    const Cpu& cpu = machine_.cpu;
    const int64_t queries = end - begin;
    ThinProduct first = {.rows = plan_.group * queries,
                         .b = first_key(),
                         .b_rows = job_.keys_are_rows ? keys_.size() : job_.depth,
                         .b_columns = job_.keys_are_rows ? job_.depth : keys_.size(),
                         .b_stride = job_.row_strides[kKeys]};
    ThinProduct second = {.rows = first.rows,
                          .b = at<float>(kValues, 0, keys_.begin),
                          .b_rows = keys_.size(),
                          .b_columns = job_.width,
                          .b_stride = job_.row_strides[kValues]};
    for (int64_t r = 0; r < first.rows; ++r) {
      first.a[r] = at<float>(kQueries, r / queries, begin + r % queries);
      second.a[r] = first.output[r] = scores_ + r * plan_.score_stride;
      second.output[r] = at<float>(kOutput, r / queries, begin + r % queries);
    }
    (job_.keys_are_rows ? multiply_thin_transposed : multiply_thin)(cpu, first);
    std::array<float, ThinProduct::kMostRows> factors = {};
    std::array<ScoreRow, ThinProduct::kMostRows> rows;
    for (int64_t r = 0; r < first.rows; ++r)
      rows[r] = row_of(r / queries, begin + r % queries, keys_.size(), first.output[r]);
    weigh(std::span(rows).first(static_cast<size_t>(first.rows)), keys_.size(), factors.data());
    multiply_thin(cpu, second);
    for (int64_t r = 0; r < first.rows; ++r)
      PITH_SIMD(cpu, scale_rows)(&factors[r], 1, job_.width, 0, second.output[r]);
  }

  void pack(const Panels& panels, WeightMatrix matrix, float* packed) const {
    if (matrix.output_stride == 1 && matrix.depth_stride != 1) {
      panels.pack(machine_.cpu, matrix, nullptr, packed);
    } else {
      PITH_SIMD(machine_.cpu, pack_transposed)(panels, matrix, packed);
    }
  }

  void run_packed(int64_t begin, int64_t end) {
    const Cpu& cpu = machine_.cpu;
    Panels keys = plan_.key_panels;
    Panels values = plan_.value_panels;
    auto* packed_keys = take<float>(scratch_, keys.floats());
    auto* packed_values = take<float>(scratch_, values.floats());
    keys.outputs = values.depth = keys_.size();
    const int64_t row = job_.row_strides[kKeys];
    const int64_t column = job_.column_strides[kKeys];
    pack(keys, {first_key(), job_.keys_are_rows ? row : column, job_.keys_are_rows ? column : row}, packed_keys);
    pack(values, {at<float>(kValues, 0, keys_.begin), 1, job_.row_strides[kValues]}, packed_values);

    std::array<float, kLastQueryBlock> factors = {};
    std::array<ScoreRow, kLastQueryBlock> rows;
    for (int64_t head = 0; head < plan_.group; ++head) {
      for (int64_t first = begin, count = 0; first < end && !machine_.is_stopped(); first += count) {
        count = end - first <= kLastQueryBlock ? end - first : kQueryBlock;
        keys.outputs = std::max<int64_t>(1, range_of(head, first, first + count).end - keys_.begin);
        keys.multiply(cpu, count, at<float>(kQueries, head, first), job_.row_strides[kQueries], packed_keys, scores_,
                      plan_.score_stride);
        for (int64_t i = 0; i < count; ++i)
          rows[i] = row_of(head, first + i, keys.outputs, scores_ + i * plan_.score_stride);
        weigh(std::span(rows).first(static_cast<size_t>(count)), keys.outputs, factors.data());
        multiply_values(values, packed_values, count, keys.outputs, at<float>(kOutput, head, first));
        PITH_SIMD(cpu, scale_rows)(factors.data(), count, job_.width, job_.row_strides[kOutput],
                                   at<float>(kOutput, head, first));
      }
    }
  }

  // The start of a panel is itself a shallower panel, so fewer keys are used by taking one panel at a time.
  void multiply_values(const Panels& values, const float* packed, int64_t rows, int64_t keys, float* output) const {
    const int64_t step = keys == values.depth ? values.outputs : values.kernels.columns();
    Panels part = values;
    part.depth = keys;
    for (int64_t first = 0; first < values.outputs; first += step) {
      part.outputs = std::min(step, values.outputs - first);
      part.multiply(machine_.cpu, rows, scores_, plan_.score_stride, packed + values.offset(first), output + first,
                    job_.row_strides[kOutput]);
    }
  }

  const Machine& machine_;
  const Attention& job_;
  const AttentionPlan& plan_;
  Attention::Heads::Offsets start_;
  float* scores_;
  std::byte* scratch_;
  KeyRange keys_;  // All that the task's queries see.
};

}  // namespace

int64_t attention_scratch_bytes(const Machine& machine, const Attention& attention) {
  return machine.threads->count() * AttentionPlan(machine.cpu, attention).thread_bytes();
}

void attend(const Machine& machine, const Attention& attention, std::byte* scratch) {
  const AttentionPlan plan(machine.cpu, attention);
  const int64_t groups = attention.heads.count() / plan.group;
  const int64_t threads = machine.threads->count();
  // Groups that the threads cannot share evenly are cut up, unless there are enough to hide the remainder.
  const int64_t parts =
      plan.is_thin || groups % threads == 0 || groups >= 4 * threads ? 1 : std::min(threads, attention.queries);
  machine.for_tasks(groups * parts, [&](int thread, int64_t task) {
    const int64_t part = task % parts;
    AttentionTask(machine, attention, plan, task / parts, scratch + thread * plan.thread_bytes())
        .run(attention.queries * part / parts, attention.queries * (part + 1) / parts);
  });
}

}  // namespace pith::kernels
#endif
