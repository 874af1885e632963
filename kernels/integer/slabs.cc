#include "kernels/integer/slabs.h"

#include "kernels/integer/rows.h"
#include "kernels/layer/costs.h"

#ifndef PITH_KERNELS_SLABS_ONCE
#define PITH_KERNELS_SLABS_ONCE
namespace pith::kernels {
namespace {

struct SlabTile {
  int64_t first_pixel;
  int64_t pixels;
  int64_t first_output;
  int64_t end_output;
};

}  // namespace
}  // namespace pith::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/slabs.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/words-inl.h"

#if HWY_TARGET != HWY_SSE2
HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kSlabPixels = 2 * kLanes;

// Fills a slab with quads, from a row of bytes for each of its pixels.
HWY_NOINLINE void transpose_in(const uint8_t* rows, int64_t stride, int64_t depth, int32_t offset, int32_t* slab) {
  const Integers flip = hn::BitCast(kIntegers, hn::Set(ByteTag(), static_cast<uint8_t>(offset)));
  HWY_UNROLL(1)
  for (int64_t first = 0; first < kSlabPixels; first += kLanes) {
    const uint8_t* from = rows + first * stride;
    int32_t* target = slab + first;
    HWY_UNROLL(1)
    for (int64_t k = 0; k < depth; k += 16, target += 4 * kSlabPixels) {
      Vec quads[4];
      load_columns([&](int64_t i) HWY_ATTR { return reinterpret_cast<const float*>(from + i * stride + k); }, quads);
      for (int i = 0; i < 4; ++i)
        store_integers(hn::Xor(hn::BitCast(kIntegers, quads[i]), flip), target + i * kSlabPixels);
    }
  }
}

// Turns a slab's quads into words, in place.
HWY_NOINLINE void spread_quads(int64_t depth, int32_t* slab) {
  const Words low = hn::Set(WordTag(), 255);
  for (int64_t step = divide_up(depth, 4); step-- > 0;) {
    const Integers a = load_integers(slab + step * kSlabPixels);
    const Integers b = load_integers(slab + step * kSlabPixels + kLanes);
    const auto lower = [](Integers quads) HWY_ATTR { return hn::ShiftRight<16>(hn::ShiftLeft<16>(quads)); };
    const Words halves[] = {hn::ReorderDemote2To(WordTag(), lower(a), lower(b)),
                            hn::ReorderDemote2To(WordTag(), hn::ShiftRight<16>(a), hn::ShiftRight<16>(b))};
    for (int i = 0; i < 2; ++i) {
      const auto upper = hn::ShiftRight<8>(hn::BitCast(hn::RebindToUnsigned<WordTag>(), halves[i]));
      store_integers(hn::BitCast(kIntegers, hn::And(halves[i], low)), slab + (4 * step + 2 * i) * kLanes);
      store_integers(hn::BitCast(kIntegers, upper), slab + (4 * step + 2 * i + 1) * kLanes);
    }
  }
}

// Stores each 128 bits, four rows apart.
template <typename D>
HWY_INLINE void store_rows(D tag, hn::Vec<D> bytes, uint8_t* to, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 16) {
    hn::StoreU(bytes, tag, to);
  } else {
    constexpr hn::Half<D> kHalf;
    store_rows(kHalf, hn::LowerHalf(kHalf, bytes), to, stride);
    store_rows(kHalf, hn::UpperHalf(kHalf, bytes), to + static_cast<int64_t>(hn::MaxLanes(kHalf) / 4) * stride, stride);
  }
}

// Writes a group's results for a vector of pixels. steps(output) gives a vector of them.
template <typename Steps>
HWY_INLINE void transpose_out(const Narrower& narrow, const Steps& steps, uint8_t* output, int64_t stride) {
  const Bytes by_pixel = hn::Dup128VecFromValues(ByteTag(), 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  Vec quads[4];
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i) {
    const Bytes by_output = narrow(steps(4 * i), steps(4 * i + 1), steps(4 * i + 2), steps(4 * i + 3));
    quads[i] = hn::BitCast(kTag, hn::TableLookupBytes(by_output, by_pixel));
  }
  transpose_quads(quads);
  for (int i = 0; i < 4; ++i) store_rows(ByteTag(), hn::BitCast(ByteTag(), quads[i]), output + i * stride, stride);
}

// One thread's way from sums to the output.
class SlabWriter {
 public:
  SlabWriter(const LayerRun& job, const SlabOutputs& factors)
      : job_(job), factors_(factors), finish_(job.layer), stride_(job.layer.shape.outputs) {}

  HWY_INLINE void operator()(const SlabProduct& product, int64_t first_pixel, int64_t pixels) const {
    const int64_t offset = first_pixel * stride_ + product.first_output;
    if (finish_.is_direct) {
      write_bytes(product, pixels, offset,
                  [&](int64_t pixel, int64_t i) HWY_ATTR { return number(product, pixel, i); });
    } else {
      write_activated(product, pixels, offset);
    }
  }

 private:
  [[nodiscard]] HWY_INLINE Vec number(const SlabProduct& product, int64_t pixel, int64_t i) const {
    return hn::MulAdd(hn::ConvertTo(kTag, load_integers(product.sums + i * kSlabPixels + pixel)),
                      splat(factors_.scales[product.first_output + i]),
                      splat(factors_.biases[product.first_output + i]));
  }

  template <typename Steps>
  HWY_INLINE void write_bytes(const SlabProduct& product, int64_t pixels, int64_t offset, const Steps& steps) const {
    const Narrower narrow = finish_.narrow;  // Copies, which the stores cannot alias.
    const int64_t stride = stride_;
    const int64_t outputs = product.outputs;
    uint8_t* output = static_cast<uint8_t*>(job_.output) + offset;
    alignas(16) uint8_t edge[kLanes * kSlabGroup];
    HWY_UNROLL(1)
    for (int64_t pixel = 0; pixel < pixels; pixel += kLanes, output += kLanes * stride) {
      const bool is_whole = outputs == kSlabGroup && pixels - pixel >= kLanes;
      transpose_out(
          narrow, [&](int64_t i) HWY_ATTR { return steps(pixel, i); }, is_whole ? output : edge,
          is_whole ? stride : kSlabGroup);
      if (HWY_UNLIKELY(!is_whole)) copy_edge(edge, std::min(kLanes, pixels - pixel), outputs, output);
    }
  }

  HWY_NOINLINE void copy_edge(const uint8_t* edge, int64_t pixels, int64_t outputs, uint8_t* output) const {
    constexpr hn::Full128<uint8_t> kRow;
    HWY_UNROLL(1)
    for (int64_t i = 0; i < pixels; ++i)
      hn::StoreN(hn::Load(kRow, edge + i * kSlabGroup), kRow, output + i * stride_, static_cast<size_t>(outputs));
  }

  HWY_NOINLINE void write_activated(const SlabProduct& product, int64_t pixels, int64_t offset) const {
    alignas(kAlignment) float numbers[kSlabGroup * kSlabPixels];
    HWY_UNROLL(1)
    for (int64_t i = 0; i < kSlabGroup; ++i) {
      for (int64_t pixel = 0; pixel < kSlabPixels; pixel += kLanes)
        store(number(product, pixel, i), numbers + i * kSlabPixels + pixel);
    }
    if (job_.layer.activation.kind != UnaryKind::kIdentity)
      activate(job_.machine.cpu, job_.layer.activation, {1, kSlabGroup * kSlabPixels, 0}, numbers, nullptr, numbers);
    if (job_.layer.output.is_quantized()) {
      return write_bytes(product, pixels, offset, [&](int64_t pixel, int64_t i) HWY_ATTR {
        return load(numbers + i * kSlabPixels + pixel) * splat(finish_.after);
      });
    }
    float* output = static_cast<float*>(job_.output) + offset;
    const int64_t stride = stride_;
    const int64_t outputs = product.outputs;
    for (int64_t pixel = 0; pixel < pixels; pixel += 4) {
      HWY_UNROLL(1)
      for (int64_t first = 0; first < outputs; first += kLanes) {
        Vec rows[4];
        load_columns([&](int64_t i) HWY_ATTR { return numbers + (first + i) * kSlabPixels + pixel; }, rows);
        HWY_UNROLL(4)
        for (int64_t i = 0; i < 4; ++i) {
          if (pixel + i < pixels) store_up_to(rows[i], output + (pixel + i) * stride + first, outputs - first);
        }
      }
    }
  }

  const LayerRun& job_;
  SlabOutputs factors_;
  Finish finish_;
  int64_t stride_;
};

// Gives this run's starts of the sums, scales and biases.
void fold_quantization(const LayerRun& job, const SlabOutputs& factors) {
  const SlabOutputs packed(job.layer.shape, job.packed);
  const Vec factor = splat(Finish(job.layer).before);
  const Integers zero = hn::Set(kIntegers, -job.from.zero_point - job.from.offset());
  HWY_UNROLL(1)
  for (int64_t i = 0; i < round_up(job.layer.shape.outputs, kSlabGroup); i += kLanes) {
    store_integers(load_integers(packed.sums + i) * zero, factors.sums + i);
    store(load(packed.scales + i) * splat(job.from.scale) * factor, factors.scales + i);
    store(load(packed.biases + i) * factor, factors.biases + i);
  }
}

// A last slab's missing pixels are whatever `rows` held, and their results are dropped.
void fill_slabs(const LayerRun& job, SlabKernel::Form form, const SlabTile& tile, std::byte* rows, int64_t pitch,
                int32_t* slab) {
  const int64_t depth = job.layer.shape.depth();
  const bool is_pointwise = job.layer.window.is_pointwise();
  const auto* input = static_cast<const uint8_t*>(job.input);
  const int64_t end = tile.first_pixel + tile.pixels;
  for (int64_t pixel = tile.first_pixel; pixel < end; pixel += kSlabPixels, slab += pitch) {
    if (is_pointwise && end - pixel >= kSlabPixels) {
      transpose_in(input + pixel * depth, depth, depth, job.from.offset(), slab);
    } else {
      gather_rows(job, input, RowForm::kUnsigned, pixel, std::min(kSlabPixels, end - pixel), rows);
      transpose_in(reinterpret_cast<const uint8_t*>(rows), row_stride(RowForm::kUnsigned, depth), depth, 0, slab);
    }
    if (form == SlabKernel::Form::kWords) spread_quads(depth, slab);
  }
}

void run_slab_tile(const LayerRun& job, const SlabKernel& kernel, const SlabOutputs& factors, const SlabTile& tile,
                   std::byte* scratch) {
  const Layer& layer = job.layer;
  const int64_t pitch = slab_bytes(job.machine.cpu, layer.shape, kernel.form) / 4;
  auto* slabs = take<int32_t>(scratch, kernel.tile_slabs * pitch);
  fill_slabs(job, kernel.form, tile, scratch, pitch, slabs);
  const SlabWriter write(job, factors);
  alignas(kAlignment) int32_t sums[kSlabGroup * kSlabPixels] = {};
  for (int64_t first = tile.first_output; first < tile.end_output; first += kSlabGroup) {
    SlabProduct product = {kernel.weights,       first, std::min(kSlabGroup, tile.end_output - first), slabs, 0,
                           factors.sums + first, sums};
    for (int64_t pixel = 0; pixel < tile.pixels; pixel += kSlabPixels, product.slab += pitch) {
      product.pixels = std::min(kSlabPixels, tile.pixels - pixel);
      kernel.multiply(product);
      write(product, tile.first_pixel + pixel, product.pixels);
    }
  }
  apply_table(job.machine.cpu, layer.output, layer.table,
              {tile.pixels, tile.end_output - tile.first_output, layer.shape.outputs},
              static_cast<uint8_t*>(job.output) + tile.first_pixel * layer.shape.outputs + tile.first_output);
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace pith::kernels {
namespace {

int64_t thread_bytes(const Cpu& cpu, const FilterShape& shape, SlabKernel::Form form, int64_t tile_slabs) {
  return padded_bytes<std::byte>(tile_slabs * slab_bytes(cpu, shape, form)) +
         padded_bytes<std::byte>(2 * cpu.lanes() * row_stride(RowForm::kUnsigned, shape.depth()));
}

}  // namespace

void SlabOutputs::pack(const FilterShape& shape, const Weights& weights) const {
  for (int64_t output = 0; output < shape.outputs; ++output) {
    const WeightRow row(weights.narrow, output);
    uint32_t sum = 0;
    for (int64_t k = 0, depth = shape.depth(); k < depth; ++k) sum += static_cast<uint32_t>(row[k]);
    sums[output] = static_cast<int32_t>(sum);
    scales[output] = weights.narrow.scales[output];
    biases[output] = weights.bias != nullptr ? weights.bias[output] : 0;
  }
}

int64_t slab_bytes(const Cpu& cpu, const FilterShape& shape, SlabKernel::Form form) {
  return round_up(shape.depth(), 16) * cpu.lanes() * (form == SlabKernel::Form::kWords ? 4 : 2);
}

int64_t nearby_slabs(const Cpu& cpu, const FilterShape& shape, SlabKernel::Form form) {
  constexpr int64_t kNearbyBytes = 24576;
  return std::clamp<int64_t>(kNearbyBytes / (slab_bytes(cpu, shape, form) + 2 * cpu.lanes() * shape.outputs), 1, 16);
}

int64_t slab_scratch_bytes(const Machine& machine, const Layer& layer, SlabKernel::Form form, int64_t tile_slabs) {
  return SlabOutputs::bytes(layer.shape) +
         machine.threads->count() * thread_bytes(machine.cpu, layer.shape, form, tile_slabs);
}

double slab_cost(const Cpu& cpu, const Layer& layer, SlabKernel::Form form) {
  // Instructions for each vector of pixels.
  const double each_input = form == SlabKernel::Form::kWords ? 3 : 1.25;
  const double each_output = layer.output.is_quantized() ? 11 : 13;
  const double steps = each_input * static_cast<double>(layer.shape.depth()) +
                       each_output * static_cast<double>(round_up(layer.shape.outputs, kSlabGroup));
  return static_cast<double>(divide_up(layer.window.output_pixels(), cpu.lanes())) * steps *
             costs_of(cpu).integer_step +
         (layer.shape.taps() > 1 ? gathering_cost(cpu, layer, 1) : 0);
}

void run_slabs(const LayerRun& job, const SlabKernel& kernel) {
  const Cpu& cpu = job.machine.cpu;
  const FilterShape& shape = job.layer.shape;
  const SlabOutputs factors(shape, job.scratch);
  PITH_WORD_SIMD(cpu, fold_quantization)(job, factors);
  const int64_t pixels = job.layer.window.output_pixels();
  const int64_t slabs = divide_up(pixels, 2 * cpu.lanes());
  const int64_t tiles = divide_up(slabs, kernel.tile_slabs);
  const int64_t threads = job.machine.threads->count();
  const int64_t share =
      round_up(divide_up(shape.outputs, tiles < 4 * threads && tiles % threads != 0 ? threads : 1), kSlabGroup);
  const int64_t own_bytes = thread_bytes(cpu, shape, kernel.form, kernel.tile_slabs);
  job.machine.for_tasks(tiles * divide_up(shape.outputs, share), [&](int thread, int64_t task) {
    const auto start_of = [&](int64_t tile) { return std::min(pixels, slabs * tile / tiles * 2 * cpu.lanes()); };
    const int64_t first_pixel = start_of(task % tiles);
    const int64_t first_output = task / tiles * share;
    PITH_WORD_SIMD(cpu, run_slab_tile)(job, kernel, factors,
                                       {first_pixel, start_of(task % tiles + 1) - first_pixel, first_output,
                                        std::min(shape.outputs, first_output + share)},
                                       factors.end + thread * own_bytes);
  });
}

}  // namespace pith::kernels
#endif
