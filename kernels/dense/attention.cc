// The heads that share their keys and values are a group, and a task is one group, or some of its queries.
//
// A decoder's step has so few queries that the time goes into reading the cache, so all of the group's queries meet
// each key and value once, where it lies (thin.h). With more queries, the task packs its keys and values as GEMM
// panels, and takes the queries in blocks. Either way only the keys within the queries' ranges are read, which halves
// the work of a causal prompt. A softmax is not divided by its sum: the row of the output is, which is shorter.
#include "kernels/dense/attention.h"

#include <cmath>

#include "kernels/dense/panels.h"
#include "kernels/dense/thin.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/attention.cc"
#include <hwy/foreach_target.h>

#include "kernels/tensor/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Turns products into scores, and gives the largest. A NaN may be lost there, but comes back through the softmax's sum.
HWY_INLINE float finish_scores(const Attention& job, const float* mask, const uint8_t* admitted, int64_t count,
                               float* scores) {
  constexpr hn::Rebind<uint8_t, Tag> kBytes;
  constexpr hn::RebindToSigned<Tag> kIntegers;
  const bool mask_varies = job.column_strides[Attention::kMask] != 0;
  const bool admission_varies = job.column_strides[Attention::kAdmitted] != 0;
  const float cap = job.cap;
  const Vec scale = splat(cap > 0 ? job.scale / cap : job.scale);
  const Vec filler = splat(job.filler);
  Vec top = splat(-HUGE_VALF);
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec score = load(scores + i) * scale;
    if (cap > 0) score = tanh(score) * splat(cap);
    if (admitted != nullptr) {
      const auto flags =
          admission_varies ? hn::PromoteTo(kIntegers, hn::LoadU(kBytes, admitted + i)) : hn::Set(kIntegers, *admitted);
      score = hn::IfThenElse(hn::RebindMask(kTag, hn::Eq(flags, hn::Zero(kIntegers))), filler, score);
    }
    if (mask != nullptr) score += mask_varies ? load(mask + i) : splat(*mask);
    if (count - i < kLanes) score = first_lanes(score, count - i, splat(-HUGE_VALF));
    store(score, scores + i);
    top = hn::Max(top, score);
  }
  return hn::ReduceMax(kTag, top);
}

// Turns one query's products into weights, and gives the factor that makes those a softmax. It writes whole vectors.
float weigh(const Attention& job, const float* mask, const uint8_t* admitted, const float* sink, int64_t count,
            float* scores) {
  using enum Attention::NanRows;
  float top = finish_scores(job, mask, admitted, count, scores);
  if (sink != nullptr) top = std::max(top, *sink);
  const bool is_masked = job.nan_rows == kZeroIfMasked && top == -HUGE_VALF &&
                         std::all_of(scores, scores + count, [](float score) { return score == -HUGE_VALF; });
  Vec sums = hn::Zero(kTag);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec powers = exp_of_nonpositive(load(scores + i) - splat(top));
    store(powers, scores + i);
    sums += powers;
  }
  float sum = hn::ReduceSum(kTag, sums);
  if (sink != nullptr) sum += hn::GetLane(exp_of_nonpositive(splat(*sink - top)));
  if (!is_masked && !(job.nan_rows == kZero && std::isnan(sum))) return 1 / sum;
  std::fill_n(scores, count, 0.0F);
  return 0;
}

void scale_row(float factor, int64_t count, float* row) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(load(row + i) * splat(factor), row + i);
  HWY_UNROLL(1)
  for (; i < count; ++i) row[i] *= factor;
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

constexpr int64_t kQueryBlock = 42;  // Queries at a time: whole tiles on every CPU.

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
    score_floats = (is_thin ? group * job.queries : std::min(kQueryBlock, job.queries)) * score_stride;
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

  // `scores` has `count` of them, from the task's first key on. Gives the factor for the query's output.
  float weigh(int64_t head, int64_t query, int64_t count, float* scores) const {
    const KeyRange own = range_of(head, query, query + 1);
    const int64_t skipped = own.size() > 0 ? own.begin - keys_.begin : 0;
    float factor = 0;
    if (own.size() > 0) {
      factor = PITH_SIMD(machine_.cpu, weigh)(job_, at<float>(kMask, head, query, own.begin),
                                              at<uint8_t>(kAdmitted, head, query, own.begin),
                                              at<float>(kSinks, head, query), own.size(), scores + skipped);
    }
    std::fill_n(scores, skipped, 0.0F);
    std::fill(scores + skipped + own.size(), scores + count, 0.0F);
    return factor;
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
    for (int64_t r = 0; r < first.rows; ++r)
      factors[r] = weigh(r / queries, begin + r % queries, keys_.size(), first.output[r]);
    multiply_thin(cpu, second);
    for (int64_t r = 0; r < first.rows; ++r) PITH_SIMD(cpu, scale_row)(factors[r], job_.width, second.output[r]);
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

    std::array<float, kQueryBlock> factors = {};
    for (int64_t head = 0; head < plan_.group; ++head) {
      for (int64_t first = begin; first < end && !machine_.is_stopped(); first += kQueryBlock) {
        const int64_t count = std::min(kQueryBlock, end - first);
        keys.outputs = std::max<int64_t>(1, range_of(head, first, first + count).end - keys_.begin);
        keys.multiply(cpu, count, at<float>(kQueries, head, first), job_.row_strides[kQueries], packed_keys, scores_,
                      plan_.score_stride);
        for (int64_t i = 0; i < count; ++i)
          factors[i] = weigh(head, first + i, keys.outputs, scores_ + i * plan_.score_stride);
        multiply_values(values, packed_values, count, keys.outputs, at<float>(kOutput, head, first));
        for (int64_t i = 0; i < count; ++i)
          PITH_SIMD(cpu, scale_row)(factors[i], job_.width, at<float>(kOutput, head, first + i));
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
