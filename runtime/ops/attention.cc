// Describes each operand to the kernel as a batch of matrices with strides. That covers heads that lie inside the rows,
// heads that serve a group, and a cache with spare room, without a copy.
#include "kernels/dense/attention.h"

#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

using Job = kernels::Attention;

bool has_heads_inside(const Call& call, size_t operand) {
  const size_t bit = operand == Job::kOutput ? 3 : operand <= Job::kValues ? operand : 8;
  return (call.as<format::Attention>().heads_inside() >> bit & 1) != 0;
}

const Tensor* operand_of(const Call& call, size_t operand) {
  return operand == Job::kOutput ? &call.output() : call.optional(operand);
}

struct HeadRun {
  int64_t first = 0;
  int64_t count = 0;  // Zero means all.
};

HeadRun head_run_of(const Call& call, size_t operand) {
  const auto runs = span_of(call.as<format::Attention>().head_runs());
  return 2 * operand < runs.size() ? HeadRun{runs[2 * operand], runs[2 * operand + 1]} : HeadRun{};
}

// Its heads, whether or not they are in its run.
Dim stored_heads(const Call& call, size_t operand) {
  return call.input(operand).shape[call.input(operand).rank() - (has_heads_inside(call, operand) ? 2 : 3)];
}

void exchange_heads_and_rows(Shape& sizes) { std::swap(sizes[sizes.rank - 3], sizes[sizes.rank - 2]); }

// The size of an axis, counted from the end and from 1, once the heads are outside the rows.
Dim size_from_end(const Call& call, size_t operand, int back) {
  const Tensor* tensor = operand_of(call, operand);
  if (back == 3 && head_run_of(call, operand).count > 0) return head_run_of(call, operand).count;
  if ((back == 2 || back == 3) && has_heads_inside(call, operand)) back = 5 - back;
  return tensor != nullptr && back <= tensor->rank() ? tensor->shape[tensor->rank() - back] : 1;
}

// Its sizes with the heads outside the rows, and at least two axes.
Shape matrices_of(const Call& call, size_t operand) {
  Shape sizes;
  for (int back = std::max(call.optional(operand) != nullptr ? call.input(operand).rank() : 0, 2); back > 0; --back)
    sizes.push_back(size_from_end(call, operand, back));
  return sizes;
}

Status check_attention(Call& call) {
  const auto& attributes = call.as<format::Attention>();
  const auto runs = span_of(attributes.head_runs());
  const bool has_valid_runs = runs.empty() || (runs.size() == 6 && std::ranges::min(runs) >= 0);
  return call.require(
      has_valid_runs && is_valid(attributes.nan_rows()) && attributes.heads_inside() < 16 && attributes.cap() >= 0,
      "its attributes are not valid");
}

// Whether the ranks and the inner sizes fit. The others broadcast.
bool operands_fit(const Call& call) {
  const auto& attributes = call.as<format::Attention>();
  for (const size_t operand : {Job::kQueries, Job::kKeys, Job::kValues}) {
    const auto [first, count] = head_run_of(call, operand);
    const bool has_heads = attributes.grouped() || count > 0 || has_heads_inside(call, operand) ||
                           (operand == Job::kQueries && has_heads_inside(call, Job::kOutput));
    if (call.input(operand).rank() < (has_heads ? 3 : 2)) return false;
    if (count == 0 ? first != 0 : is_known(stored_heads(call, operand)) && first + count > stored_heads(call, operand))
      return false;
  }
  const Dim heads = size_from_end(call, Job::kQueries, 3);
  const Dim shared = size_from_end(call, Job::kKeys, 3);
  if (attributes.grouped() && (conflict(shared, size_from_end(call, Job::kValues, 3)) ||
                               (is_known(heads) && is_known(shared) && (shared == 0 ? heads : heads % shared) != 0)))
    return false;
  return !conflict(size_from_end(call, Job::kQueries, 1),
                   size_from_end(call, Job::kKeys, attributes.transpose_keys() ? 1 : 2)) &&
         (call.optional(Job::kRanges) == nullptr || !conflict(size_from_end(call, Job::kRanges, 1), 2)) &&
         !conflict(size_from_end(call, Job::kSinks, 1), 1);
}

Status infer_attention(Call& call) {
  const auto& attributes = call.as<format::Attention>();
  const auto misfit = [&] {
    return call.fail("queries {}, keys {} and values {} do not fit together",
                     {call.input(0).shape, call.input(1).shape, call.input(2).shape});
  };
  if (!operands_fit(call)) return misfit();
  Shape& result = call.output().shape = matrices_of(call, Job::kQueries);
  result.back() = size_from_end(call, Job::kKeys, attributes.transpose_keys() ? 2 : 1);
  for (size_t operand = Job::kKeys; operand < Job::kOutput; ++operand) {
    Shape sizes = matrices_of(call, operand);
    if (operand != Job::kMask && operand != Job::kAdmitted) sizes.back() = 1;
    if (operand <= Job::kValues) sizes[sizes.rank - 2] = 1;
    if (operand <= Job::kValues && attributes.grouped()) sizes[sizes.rank - 3] = 1;
    PITH_TRY(broadcast(call, Shape(result), sizes, result));
  }
  if (conflict(result.back(), size_from_end(call, Job::kValues, 2))) return misfit();
  result.back() = size_from_end(call, Job::kValues, 1);
  if (has_heads_inside(call, Job::kOutput)) exchange_heads_and_rows(result);
  return call.require(size_from_end(call, Job::kQueries, 1) != 0, "its queries have no depth");
}

// For each axis, counted from the end and from 0 with the heads outside the rows: every operand's stride. It also finds
// where each operand starts.
std::array<Job::Heads::Offsets, kMaxRank> strides_of(const Call& call, Job::Heads::Offsets& starts) {
  std::array<Job::Heads::Offsets, kMaxRank> strides = {};
  for (size_t operand = 0; operand < Job::kOperands; ++operand) {
    const Tensor* tensor = operand_of(call, operand);
    if (tensor == nullptr) continue;
    const Shape layout = tensor->layout();
    int64_t stride = 1;
    for (int axis = layout.rank - 1; axis >= 0; stride *= layout[axis--])
      strides[layout.rank - 1 - axis][operand] = tensor->shape[axis] == 1 ? 0 : stride;
    if (has_heads_inside(call, operand)) std::swap(strides[1][operand], strides[2][operand]);
    starts[operand] = head_run_of(call, operand).first * strides[2][operand];
    if (head_run_of(call, operand).count == 1) strides[2][operand] = 0;
  }
  return strides;
}

void describe_attention(const Call& call, bool has_data, Job& job) {
  const auto& attributes = call.as<format::Attention>();
  job.queries = size_from_end(call, Job::kOutput, 2);
  job.keys = size_from_end(call, Job::kValues, 2);
  job.depth = size_from_end(call, Job::kQueries, 1);
  job.width = size_from_end(call, Job::kValues, 1);
  job.scale = attributes.scale();
  job.cap = attributes.cap();
  job.filler = attributes.filler();
  job.nan_rows = static_cast<Job::NanRows>(attributes.nan_rows());
  job.keys_are_rows = attributes.transpose_keys();
  Job::Heads::Offsets starts = {};
  const auto strides = strides_of(call, starts);
  for (size_t operand = 0; operand < Job::kOperands; ++operand) {
    const Tensor* tensor = operand_of(call, operand);
    if (tensor != nullptr && has_data) job.data[operand] = tensor->as<std::byte>() + starts[operand] * sizeof(float);
  }
  job.column_strides = strides[0];
  job.row_strides = strides[1];
  for (int back = 3; back <= call.output().rank(); ++back) {
    Dim size = size_from_end(call, Job::kOutput, back);
    Job::Heads::Offsets outer = strides[back - 1];
    if (back == 3 && attributes.grouped()) {
      const Dim group = size / size_from_end(call, Job::kKeys, 3);
      Job::Heads::Offsets inner = outer;
      inner[Job::kKeys] = inner[Job::kValues] = 0;
      job.heads.add_outer(group, inner);
      for (size_t operand = 0; operand < Job::kOperands; ++operand) outer[operand] += (group - 1) * inner[operand];
      size /= group;
    }
    job.heads.add_outer(size, outer);
  }
}

Status prepare_attention(Call& call) {
  Job job;
  describe_attention(call, false, job);
  PITH_TRY(call.require(Shape{job.keys, std::max<Dim>(job.depth, 64)}.is_possible(), "it has too many keys"));
  if (job.keys > 0) call.scratch_bytes = kernels::attention_scratch_bytes(*call.machine, job);
  return Status::kOk;
}

Status run_attention(Call& call) {
  Job job;
  describe_attention(call, true, job);
  if (job.keys == 0) {
    std::fill_n(call.output().as<float>(), call.output().count(), 0.0F);
    return Status::kOk;
  }
  kernels::attend(*call.machine, job, call.scratch);
  return Status::kOk;
}

constexpr uint32_t kCached = kFloat | kMayHaveRoom | kNeedsNoSlack;

}  // namespace

extern const Op kAttentionOp = {
    .operands = {kFloat, kCached, kCached, kFloat | kOptional, type_bit(Element::kBool) | kOptional, kIndex | kOptional,
                 kFloat | kOptional},
    .check = check_attention,
    .infer = infer_attention,
    .prepare = prepare_attention,
    .run = run_attention};

}  // namespace pith::runtime
