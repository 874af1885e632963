// Pruned integer layers. A slab (slabs.h) has a row of words for each input. A step takes two blocks of 1, 2 or 4
// outputs by one input, interleaves their two rows, and multiplies by each output's pair of weights.
//
// Packed layout: SlabOutputs, where each row of blocks starts, then for each step its two inputs and its pairs of
// weights.
#include <numeric>

#include "kernels/integer/slabs.h"
#include "kernels/layer/costs.h"

#ifndef PITH_KERNELS_SPARSE_METHOD_ONCE
#define PITH_KERNELS_SPARSE_METHOD_ONCE
namespace pith::kernels {
namespace {

struct SparseSteps {
  explicit SparseSteps(const FilterShape& shape)
      : rows(divide_up(shape.outputs, shape.block_rows)), most((shape.blocks + rows) / 2), size(2 + shape.block_rows) {}

  SparseSteps(const FilterShape& shape, const std::byte* packed) : SparseSteps(shape) {
    std::byte* next = SlabOutputs(shape, packed).end;
    starts = take<uint32_t>(next, rows + 1);
    steps = reinterpret_cast<int32_t*>(next);
  }

  int64_t rows;
  int64_t most;  // Steps. A row with an odd number of blocks ends in one of zeros.
  int64_t size;  // Of a step, in 32 bits.
  uint32_t* starts = nullptr;
  int32_t* steps = nullptr;
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/sparse_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/words-inl.h"

#if HWY_TARGET != HWY_SSE2
HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

template <int kRows, bool kHasVnni>
void multiply_sparse(const SlabProduct& shared) {
  const SlabProduct product = shared;
  const SparseSteps packed = *static_cast<const SparseSteps*>(product.weights);
  const uint32_t* start = packed.starts + product.first_output / kRows;
  const int32_t* step = packed.steps + int64_t{*start} * (2 + kRows);
  HWY_UNROLL(1)
  for (int64_t first = 0; first < product.outputs; first += kRows) {
    Integers sums[kRows][2];
    for (int r = 0; r < kRows; ++r) sums[r][0] = sums[r][1] = hn::Set(kIntegers, product.starts[first + r]);
    HWY_UNROLL(1)
    for (const int32_t* end = packed.steps + int64_t{*++start} * (2 + kRows); step != end; step += 2 + kRows) {
      const Words a = hn::BitCast(WordTag(), load_integers(product.slab + step[0] * kLanes));
      const Words b = hn::BitCast(WordTag(), load_integers(product.slab + step[1] * kLanes));
      const Integers x[] = {hn::BitCast(kIntegers, hn::InterleaveLower(WordTag(), a, b)),
                            hn::BitCast(kIntegers, hn::InterleaveUpper(WordTag(), a, b))};
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r) {
        const Integers weights = hn::Set(kIntegers, step[2 + r]);
        for (int v = 0; v < 2; ++v) add_pair_products<kHasVnni>(x[v], weights, sums[r][v]);
      }
    }
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < 2; ++v) store_integers(sums[r][v], product.sums + (2 * (first + r) + v) * kLanes);
    }
  }
}

// With one row, each VNNI instruction would wait for the one before it.
auto sparse_kernel(int64_t block_rows, bool has_dot_product) {
  if (block_rows == 4) return has_dot_product ? multiply_sparse<4, kMayHaveVnni> : multiply_sparse<4, false>;
  return block_rows == 2 ? multiply_sparse<2, false> : multiply_sparse<1, false>;
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace pith::kernels {
namespace {

constexpr auto kForm = SlabKernel::Form::kWords;

bool supports(const Cpu& cpu, const Layer& layer) {
  return has_word_kernels(cpu) && layer.is_pruned && !layer.is_transposed && layer.shape.groups == 1 &&
         layer.output.type != Element::kInt32;
}

double cost(const Cpu& cpu, const Layer& layer) {
  constexpr double kStep = 4;  // Instructions to load and interleave two rows.
  constexpr double kRow = 24;  // The end of a row of blocks is seldom predicted.
  if (layer.forces_sparse) return 0;
  const CpuCosts& costs = costs_of(cpu);
  const SparseSteps sizes(layer.shape);
  const double pairs =
      costs.word_pairs + (PITH_X86 ? 0 : 2 * costs.integer_step);  // NEON adds them up in two more steps.
  const double each = kStep * costs.integer_step + 2 * static_cast<double>(layer.shape.block_rows) * pairs;
  return static_cast<double>(divide_up(layer.window.output_pixels(), 2 * cpu.lanes())) *
             (static_cast<double>(sizes.most) * each + static_cast<double>(sizes.rows) * kRow * costs.integer_step) +
         slab_cost(cpu, layer, kForm);
}

int64_t packed_bytes(const Cpu& /*cpu*/, const Layer& layer) {
  const SparseSteps sizes(layer.shape);
  return SlabOutputs::bytes(layer.shape) + padded_bytes<uint32_t>(sizes.rows + 1) + 4 * sizes.most * sizes.size;
}

// Appends a row of blocks to `taken` halves of steps, and returns how many there then are.
int64_t pack_row(const FilterShape& shape, const NarrowMatrix& weights, int64_t first, const SparseSteps& own,
                 int64_t taken) {
  const int64_t count = std::min(shape.block_rows, shape.outputs - first);
  const auto row_at = [&](int64_t r) { return WeightRow(weights, first + std::min(r, count - 1)); };
  const WeightRow rows[] = {row_at(0), row_at(1), row_at(2), row_at(3)};
  float scales[4] = {};
  for (int64_t r = 0; r < count; ++r) scales[r] = weights.scales[first + r];
  // There are more blocks only if their count came from a forged cache.
  for (int64_t input = 0; input < weights.columns && taken < 2 * own.most; ++input) {
    bool is_kept = false;  // By the test that counted them.
    for (int64_t r = 0; r < count; ++r) is_kept |= static_cast<float>(rows[r][input]) * scales[r] != 0;
    if (!is_kept) continue;
    int32_t* step = own.steps + taken / 2 * own.size;
    step[taken % 2] = static_cast<int32_t>(input);
    for (int64_t r = 0; r < count; ++r)
      step[2 + r] = taken % 2 == 0 ? word_pair(rows[r][input], 0) : word_pair(step[2 + r], rows[r][input]);
    ++taken;
  }
  return round_up(taken, 2);
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const FilterShape& shape = layer.shape;
  std::fill_n(packed, packed_bytes(cpu, layer), std::byte{});
  SlabOutputs(shape, packed).pack(shape, weights);
  const SparseSteps own(shape, packed);
  for (int64_t row = 0, taken = 0; row < own.rows; ++row) {
    taken = pack_row(shape, weights.narrow, row * shape.block_rows, own, taken);
    own.starts[row + 1] = static_cast<uint32_t>(taken / 2);
  }
}

bool is_sound(const Cpu& /*cpu*/, const Layer& layer, const std::byte* packed) {
  const SparseSteps own(layer.shape, packed);
  bool is_within = std::is_sorted(own.starts, own.starts + own.rows + 1) && own.starts[own.rows] <= own.most;
  for (int64_t i = 0; is_within && i < 2 * own.most; ++i) {
    const int32_t input = own.steps[i / 2 * own.size + i % 2];
    is_within = input >= 0 && input < layer.shape.depth();
  }
  return is_within;
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return slab_scratch_bytes(machine, layer, kForm, nearby_slabs(machine.cpu, layer.shape, kForm));
}

void run(const LayerRun& job) {
  const Cpu& cpu = job.machine.cpu;
  const FilterShape& shape = job.layer.shape;
  const SparseSteps own(shape, job.packed);
  run_slabs(job, {kForm, nearby_slabs(cpu, shape, kForm),
                  PITH_WORD_SIMD(cpu, sparse_kernel)(shape.block_rows, cpu.has_dot_product), &own});
}

}  // namespace

const Method kIntegerSparseMethod = {.name = "int8 sparse",
                                     .supports = supports,
                                     .cost = cost,
                                     .packed_bytes = packed_bytes,
                                     .pack = pack,
                                     .scratch_bytes = scratch_bytes,
                                     .run = run,
                                     .reads_narrow = true,
                                     .suits_bands = true,
                                     .is_sound = is_sound};

}  // namespace pith::kernels
#endif
