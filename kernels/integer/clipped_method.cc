// Exact sums at the speed of the saturating instruction, for x64 without VNNI. The weights are clipped so that it
// cannot saturate (clipping.h), and the remainders are added in one flat loop. Since vectors run across pixels
// (slabs.h), a remainder costs about as much as any other quad of weights.
//
// Packed layout: SlabOutputs, where each group's remainders start, the remainders, then [outputs / 4][octets][4][8].
#include "kernels/integer/clipping.h"
#include "kernels/integer/slabs.h"
#include "kernels/layer/costs.h"

#ifndef PITH_KERNELS_CLIPPED_METHOD_ONCE
#define PITH_KERNELS_CLIPPED_METHOD_ONCE
namespace pith::kernels {
namespace {

// So few pixels, as a decoder's one token or the end of a 7x7 map, are quicker one by one than as a vector.
constexpr int64_t kFewPixels = 5;

// In instructions for a vector of pixels. On a Zen 3, those of four products reach 2.6 a cycle and the others 2.9.
double product_steps(const Layer& layer, Span span) {
  constexpr double kOctetSteps[] = {6, 5.5};
  constexpr double kRemainderSteps = 6;
  const auto octets =
      static_cast<double>(round_up(layer.shape.outputs, kClippedRows) * divide_up(layer.shape.depth(), kOctet));
  const auto index = static_cast<size_t>(span);
  return octets * kOctetSteps[index] + static_cast<double>(layer.facts.remainders[index]) * kRemainderSteps;
}

struct ClippedWeights {
  explicit ClippedWeights(const Layer& layer)
      : span(product_steps(layer, Span::kFourProducts) < product_steps(layer, Span::kTwoProducts) ? Span::kFourProducts
                                                                                                  : Span::kTwoProducts),
        groups(divide_up(layer.shape.outputs, kSlabGroup)),
        depth(round_up(layer.shape.depth(), kOctet)),
        count(layer.facts.remainders[static_cast<size_t>(span)]) {}

  ClippedWeights(const Layer& layer, const std::byte* packed) : ClippedWeights(layer) {
    std::byte* next = SlabOutputs(layer.shape, packed).end;
    starts = take<int64_t>(next, groups + 1);
    remainders = take<Remainder>(next, count);
    octets = reinterpret_cast<int8_t*>(next);
  }

  Span span;
  int64_t groups;
  int64_t depth;
  int64_t count;
  int64_t* starts = nullptr;
  Remainder* remainders = nullptr;
  int8_t* octets = nullptr;
  // Read again for each row. As a constant, it would take the register that the last sum needs.
  std::array<int16_t, 2> ones = {1, 1};
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/clipped_method.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/words-inl.h"

#if HWY_TARGET != HWY_SSE2
HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

template <Span kSpan, int kVectors>
HWY_INLINE void add_octet(const int32_t* slab, const int8_t* weights, const int16_t* ones,
                          Integers (&sums)[kClippedRows][kVectors]) {
  constexpr int kQuads = kSpan == Span::kFourProducts ? 2 : 1;  // At once.
  HWY_UNROLL(2)
  for (int first = 0; first < 2; first += kQuads) {
    Integers x[kQuads][kVectors];
    for (int q = 0; q < kQuads; ++q) {
      for (int v = 0; v < kVectors; ++v) x[q][v] = load_integers(slab + (2 * (first + q) + v) * kLanes);
    }
    HWY_UNROLL(4)
    for (int r = 0; r < kClippedRows; ++r) {
      Words pairs[kVectors];
      for (int q = 0; q < kQuads; ++q) {
        const Integers quad = splat_lane(weights + r * kOctet + 4 * (first + q));
        for (int v = 0; v < kVectors; ++v)
          pairs[v] = q == 0 ? byte_pair_products(x[q][v], quad) : pairs[v] + byte_pair_products(x[q][v], quad);
      }
      if constexpr (kQuads == 2) {
        for (Words& pair : pairs) keep_in_register(pair);
        keep_order();
      }
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] +=
            kQuads == 2 ? pair_products(hn::BitCast(kIntegers, pairs[v]), splat_lane(ones)) : sum_of_halves(pairs[v]);
        keep_in_register(sums[r][v]);
      }
      keep_order();
    }
  }
}

template <Span kSpan, int kVectors>
HWY_INLINE void multiply_vectors(const SlabProduct& product) {
  const ClippedWeights& packed = *static_cast<const ClippedWeights*>(product.weights);
  const int32_t* const inputs = product.slab;
  int32_t* const results = product.sums;
  const int8_t* weights = packed.octets + product.first_output * packed.depth;
  HWY_UNROLL(1)
  for (int64_t first = 0; first < product.outputs; first += kClippedRows) {
    Integers sums[kClippedRows][kVectors];
    for (int r = 0; r < kClippedRows; ++r) {
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Set(kIntegers, product.starts[first + r]);
    }
    const int32_t* slab = inputs;
    HWY_UNROLL(1)
    for (const int8_t* end = weights + kClippedRows * packed.depth; weights != end;
         weights += kClippedRows * kOctet, slab += 4 * kLanes)
      add_octet<kSpan>(slab, weights, packed.ones.data(), sums);
    for (int r = 0; r < kClippedRows; ++r) {
      for (int v = 0; v < kVectors; ++v) store_integers(sums[r][v], results + (2 * (first + r) + v) * kLanes);
    }
  }
}

// The vectors run along the weights instead: a lane for each quad of an output's octet.
HWY_NOINLINE void multiply_few(const SlabProduct& product) {
  constexpr hn::CappedTag<int32_t, 2 * kClippedRows> kQuads;
  constexpr hn::Repartition<int16_t, decltype(kQuads)> kHalves;
  constexpr auto kEach = static_cast<int64_t>(hn::MaxLanes(kQuads));
  constexpr int64_t kVectors = 2 * kSlabGroup / kEach;
  const ClippedWeights& packed = *static_cast<const ClippedWeights*>(product.weights);
  const int8_t* weights[kVectors];
  for (int64_t v = 0; v < kVectors; ++v) {
    const int64_t output = std::min(v * kEach / 2, product.outputs - 1) / kClippedRows * kClippedRows;
    weights[v] = packed.octets + (product.first_output + output) * packed.depth + 4 * (v * kEach % (2 * kClippedRows));
  }
  // Each vector's run of weights is too short for the processor to follow, so the next group's are fetched in order.
  const auto next_group = reinterpret_cast<uintptr_t>(weights[0]) + static_cast<uintptr_t>(kSlabGroup * packed.depth);
  for (int64_t pixel = 0; pixel < product.pixels; ++pixel) {
    uintptr_t ahead = next_group;
    hn::Vec<decltype(kQuads)> sums[kVectors];
    for (auto& sum : sums) sum = hn::Zero(kQuads);
    const int32_t* quad = product.slab + pixel;
    HWY_UNROLL(1)
    for (int64_t at = 0; at < kClippedRows * packed.depth; at += kClippedRows * kOctet, quad += 4 * kLanes) {
      const auto x = hn::BitCast(hn::Repartition<uint8_t, decltype(kQuads)>(),
                                 hn::OddEven(hn::Set(kQuads, quad[2 * kLanes]), hn::Set(kQuads, quad[0])));
      for (int64_t line = 0; line < kSlabGroup * kOctet / 64; ++line, ahead += 64) fetch_to_second_level(ahead);
      for (int64_t v = 0; v < kVectors; ++v) {
        const auto octets = hn::LoadU(hn::Repartition<int8_t, decltype(kQuads)>(), weights[v] + at);
        sums[v] += hn::WidenMulPairwiseAdd(kQuads, hn::SatWidenMulPairwiseAdd(kHalves, x, octets), hn::Set(kHalves, 1));
      }
    }
    uint32_t halves[2 * kSlabGroup];
    constexpr hn::RebindToUnsigned<decltype(kQuads)> kWrapping;
    for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(hn::BitCast(kWrapping, sums[v]), kWrapping, halves + v * kEach);
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kSlabGroup; ++i) {
      product.sums[2 * kLanes * i + pixel] =
          static_cast<int32_t>(static_cast<uint32_t>(product.starts[i]) + halves[2 * i] + halves[2 * i + 1]);
    }
  }
}

HWY_INLINE void add_remainders(const SlabProduct& product) {
  const ClippedWeights& packed = *static_cast<const ClippedWeights*>(product.weights);
  const int32_t* const inputs = product.slab;
  int32_t* const results = product.sums;
  const int64_t* start = packed.starts + product.first_output / kSlabGroup;
  HWY_UNROLL(1)
  for (const Remainder& remainder : std::span(packed.remainders + start[0], packed.remainders + start[1])) {
    const int32_t* x = inputs + remainder.place / 16 * 2 * kLanes;
    int32_t* sums = results + remainder.place % 16 * 2 * kLanes;
    const Integers quad = splat_lane(remainder.weights.data());
    for (int64_t at = 0; at < 2 * kLanes; at += kLanes)
      store_integers(load_integers(sums + at) + sum_of_halves(byte_pair_products(load_integers(x + at), quad)),
                     sums + at);
  }
}

template <Span kSpan>
void multiply_clipped(const SlabProduct& product) {
  if (HWY_LIKELY(product.pixels > kLanes)) {
    multiply_vectors<kSpan, 2>(product);
  } else if (product.pixels > kFewPixels) {
    multiply_vectors<kSpan, 1>(product);
  } else {
    multiply_few(product);
  }
  add_remainders(product);
}

auto clipped_kernel(Span span) {
  return span == Span::kFourProducts ? multiply_clipped<Span::kFourProducts> : multiply_clipped<Span::kTwoProducts>;
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace pith::kernels {
namespace {

constexpr auto kForm = SlabKernel::Form::kQuads;

bool supports(const Cpu& cpu, const Layer& layer) {
  return may_clip(cpu) && layer.facts.is_known != 0 && !layer.is_transposed && layer.shape.groups == 1 &&
         layer.output.type != Element::kInt32;
}

double cost(const Cpu& cpu, const Layer& layer) {
  const int64_t pixels = layer.window.output_pixels();
  const int64_t rest = pixels % (2 * cpu.lanes());
  // A few pixels cost their share of a vector, but never less than reading the weights does.
  const double spared = rest > 0 && rest <= kFewPixels ? 0.1 * static_cast<double>(kFewPixels + 1 - rest) : 0;
  const double vectors = static_cast<double>(divide_up(pixels, cpu.lanes())) - spared;
  return vectors * product_steps(layer, ClippedWeights(layer).span) * costs_of(cpu).integer_step +
         slab_cost(cpu, layer, kForm);
}

int64_t packed_bytes(const Cpu& /*cpu*/, const Layer& layer) {
  const ClippedWeights sizes(layer);
  return SlabOutputs::bytes(layer.shape) + padded_bytes<int64_t>(sizes.groups + 1) +
         padded_bytes<Remainder>(sizes.count) + round_up(layer.shape.outputs, kClippedRows) * sizes.depth;
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  std::fill_n(packed, packed_bytes(cpu, layer), std::byte{});
  SlabOutputs(layer.shape, packed).pack(layer.shape, weights);
  const ClippedWeights own(layer, packed);
  std::span<Remainder> room(own.remainders, static_cast<size_t>(own.count));
  for (int64_t first = 0; first < layer.shape.outputs; first += kSlabGroup) {
    room = clip_group(cpu, weights.narrow, first, std::min(kSlabGroup, layer.shape.outputs - first), own.span,
                      own.octets + first * own.depth, room);
    own.starts[first / kSlabGroup + 1] = own.count - std::ssize(room);
  }
}

bool is_sound(const Cpu& /*cpu*/, const Layer& layer, const std::byte* packed) {
  const ClippedWeights own(layer, packed);
  return own.starts[0] == 0 && std::is_sorted(own.starts, own.starts + own.groups + 1) &&
         own.starts[own.groups] == own.count &&
         std::all_of(own.remainders, own.remainders + own.count,
                     [&](const Remainder& remainder) { return remainder.place / 16 < own.depth / 4; });
}

// Weights that outgrow the cache are read less often.
int64_t tile_slabs(const Cpu& cpu, const FilterShape& shape) {
  if (shape.outputs * shape.depth() <= cpu.l2_bytes / 2) return std::max<int64_t>(2, nearby_slabs(cpu, shape, kForm));
  return std::clamp<int64_t>(cpu.l2_bytes / 2 / slab_bytes(cpu, shape, kForm), 2, 16);
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return slab_scratch_bytes(machine, layer, kForm, tile_slabs(machine.cpu, layer.shape));
}

void run(const LayerRun& job) {
  const Cpu& cpu = job.machine.cpu;
  const ClippedWeights own(job.layer, job.packed);
  run_slabs(job, {kForm, tile_slabs(cpu, job.layer.shape), PITH_WORD_SIMD(cpu, clipped_kernel)(own.span), &own});
}

}  // namespace

const Method kClippedMethod = {.name = "int8 clipped",
                               .supports = supports,
                               .cost = cost,
                               .packed_bytes = packed_bytes,
                               .pack = pack,
                               .scratch_bytes = scratch_bytes,
                               .run = run,
                               .reads_narrow = true,
                               .suits_bands = true,
                               .is_sound = is_sound,
                               .family = "int8"};

}  // namespace pith::kernels
#endif
