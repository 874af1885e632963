#include "kernels/dense/attention.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using kernels::Attention;

// Two groups of heads. The keys and values have spare room after each head.
class RandomAttention {
 public:
  explicit RandomAttention(Random& random)
      : group_(random.among({1, 1, 2, 3, 4})), job_(sizes(random)), room_(job_.keys + random.between(0, 3)) {
    using enum Attention::Operand;
    const int64_t rows = 2 * group_ * job_.queries;
    job_.row_strides = {job_.depth, job_.keys_are_rows ? job_.depth : room_, job_.width, job_.keys, job_.keys, 2, 0,
                        job_.width};
    job_.column_strides.fill(1);
    Attention::Heads::Offsets strides = job_.row_strides;
    for (int64_t& stride : strides) stride *= job_.queries;
    strides[kKeys] = strides[kValues] = 0;
    strides[kSinks] = 1;
    job_.heads.add_outer(group_, strides);
    for (int64_t& stride : strides) stride *= group_;
    strides[kKeys] = room_ * job_.depth;
    strides[kValues] = room_ * job_.width;
    job_.heads.add_outer(2, strides);

    const auto fill = [&](Attention::Operand operand, int64_t count) {
      job_.data[operand] = floats_.emplace_back(random.floats(count)).data();
    };
    fill(kQueries, rows * job_.depth);
    fill(kKeys, 2 * room_ * job_.depth);
    fill(kValues, 2 * room_ * job_.width);
    if (random.chance(0.5)) fill(kMask, rows * job_.keys);
    if (random.chance(0.3)) fill(kSinks, 2 * group_);
    for (int64_t i = 0; i < rows * job_.keys + kernels::kSlack; ++i) admitted_.push_back(random.chance(0.8) ? 1 : 0);
    if (random.chance(0.3)) job_.data[kAdmitted] = admitted_.data();
    for (int64_t i = 0; i < rows; ++i) {
      ranges_.push_back(random.between(-2, job_.keys / 2));
      ranges_.push_back(random.between(0, 1 + job_.keys * (i % job_.queries + 1) / job_.queries));
    }
    if (random.chance(0.5)) job_.data[kRanges] = ranges_.data();
  }

  [[nodiscard]] std::vector<double> by_plain_loop() const {
    std::vector<double> output(2 * group_ * job_.queries * job_.width);
    for (int64_t row = 0; row < 2 * group_ * job_.queries; ++row) {
      const int64_t head = row / job_.queries;
      double sum = job_.data[Attention::kSinks] != nullptr ? std::exp(element(Attention::kSinks, head)) : 0;
      for (int64_t key = 0; key < job_.keys; ++key) {
        if (job_.data[Attention::kRanges] != nullptr && (key < ranges_[2 * row] || key >= ranges_[2 * row + 1]))
          continue;
        const double weight = std::exp(score(row, key));
        sum += weight;
        for (int64_t i = 0; i < job_.width; ++i)
          output[row * job_.width + i] +=
              weight * element(Attention::kValues, (head / group_ * room_ + key) * job_.width + i);
      }
      for (int64_t i = 0; sum > 0 && i < job_.width; ++i) output[row * job_.width + i] /= sum;
    }
    return output;
  }

  [[nodiscard]] Floats run(const kernels::Machine& machine) const {
    Floats output(2 * group_ * job_.queries * job_.width);
    const Floats scratch(kernels::attention_scratch_bytes(machine, job_) / 4);
    Attention job = job_;
    job.data[Attention::kOutput] = output.data();
    kernels::attend(machine, job, scratch.bytes());
    CHECK(scratch.slack_is_untouched());
    return output;
  }

 private:
  static Attention sizes(Random& random) {
    return {.queries = random.among({1, 1, 2, 3, 5, 13, 50}),
            .keys = random.among({1, 3, 16, 17, 70, 131}),
            .depth = random.among({1, 7, 16, 24, 64, 70}),
            .width = random.among({1, 5, 16, 64, 87}),
            .scale = 0.3F,
            .cap = random.chance(0.3) ? 0.8F : 0,
            .filler = -3,
            .keys_are_rows = random.chance(0.6)};
  }

  [[nodiscard]] double element(Attention::Operand operand, int64_t index) const {
    return static_cast<const float*>(job_.data[operand])[index];
  }

  [[nodiscard]] double score(int64_t row, int64_t key) const {
    double sum = 0;
    for (int64_t i = 0; i < job_.depth; ++i) {
      const int64_t place = job_.keys_are_rows ? key * job_.depth + i : i * room_ + key;
      sum += job_.scale * element(Attention::kQueries, row * job_.depth + i) *
             element(Attention::kKeys, row / job_.queries / group_ * room_ * job_.depth + place);
    }
    if (job_.cap > 0) sum = job_.cap * std::tanh(sum / job_.cap);
    if (job_.data[Attention::kAdmitted] != nullptr && admitted_[row * job_.keys + key] == 0) sum = job_.filler;
    return sum + (job_.data[Attention::kMask] != nullptr ? element(Attention::kMask, row * job_.keys + key) : 0);
  }

  int64_t group_;
  Attention job_;
  int64_t room_;
  std::vector<Floats> floats_;
  std::vector<uint8_t> admitted_;
  std::vector<int64_t> ranges_;
};

TEST_CASE("attention equals a plain loop, for few queries and for many") {
  for (int seed = 0; seed < rounds(150); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const RandomAttention attention(random);
    check_on_every_machine(attention.by_plain_loop(),
                           [&](const kernels::Machine& machine) { return attention.run(machine); });
  }
}

}  // namespace
}  // namespace pith::tests
