// The output is cut into tiles that stay in the L1 cache, and each step is one flat loop over a tile. So there is a
// single loop for each function, whatever the shapes and whatever comes before or after it.
//
// A tile is some places along one axis, with all the axes inside it. An input that is dense there is read in place.
// Any other is spread out into a buffer, which the next tile keeps if it reads the same elements: a number or a vector
// of channels is spread once. Steps leave their results in buffers too, and the last one in the output.
#include "kernels/tensor/elementwise.h"

#include <bit>
#include <cstring>

#include "kernels/base/denormals.h"
#include "kernels/tensor/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/elementwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/tensor/power-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<uint8_t, Tag> kFlagTag;

// These three write whole vectors, and so may pass the end.
void combine_tile(const RunStep& step, int64_t count, const float* first, const float* second, const float* third,
                  float* output) {
  const auto map = [=](auto function) HWY_ATTR {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < count; i += kLanes) store(function(load(first + i), load(second + i), i), output + i);
  };
  const auto map_unrolled = [=](auto function) HWY_ATTR {
    HWY_UNROLL(4)
    for (int64_t i = 0; i < count; i += kLanes) store(function(load(first + i), load(second + i)), output + i);
  };
  if (step.arity == 3) {
    map([=](Vec a, Vec b, int64_t i)
            HWY_ATTR { return hn::IfThenElse(hn::Eq(a, hn::Zero(kTag)), load(third + i), b); });
    return;
  }
  const bool is_floored = step.kind == BinaryKind::kMod;
#define PITH_CASE(kind, expression) \
  case BinaryKind::kind: map([=](Vec a, Vec b, int64_t) HWY_ATTR { return expression; }); return
  switch (step.kind) {
    case BinaryKind::kAdd: return map_unrolled([](Vec a, Vec b) HWY_ATTR { return hn::Add(a, b); });
    case BinaryKind::kMul:
      return map_unrolled([](Vec a, Vec b) HWY_ATTR { return hn::Mul(a, b); });
      PITH_CASE(kSub, hn::Sub(a, b));
      PITH_CASE(kDiv, hn::Div(a, b));
      PITH_CASE(kMin, smaller(a, b));
      PITH_CASE(kMax, larger(a, b));
      PITH_CASE(kPRelu, hn::IfThenElse(hn::Lt(a, hn::Zero(kTag)), hn::Mul(a, b), a));
      PITH_CASE(kPow, pow(a, b));
    case BinaryKind::kMod:
      PITH_CASE(kFmod, remainder_of(a, b, is_floored));
      PITH_CASE(kEqual, hn::IfThenElseZero(hn::Eq(a, b), splat(1.0F)));
      PITH_CASE(kLess, hn::IfThenElseZero(hn::Lt(a, b), splat(1.0F)));
      PITH_CASE(kLessOrEqual, hn::IfThenElseZero(hn::Le(a, b), splat(1.0F)));
    default: return;
  }
#undef PITH_CASE
}

void spread_rows(RunInput input, int64_t rows, int64_t columns, int64_t stride, bool repeats, float* to) {
  const auto* floats = static_cast<const float*>(input.data);
  const auto* flags = static_cast<const uint8_t*>(input.data);
  for (int64_t at = 0; rows > 0; --rows, at += stride, to += columns) {
    if (repeats) {
      const Vec value = splat(input.is_bool ? static_cast<float>(flags[at] != 0) : floats[at]);
      HWY_UNROLL(1)
      for (int64_t i = 0; i < columns; i += kLanes) store(value, to + i);
      continue;
    }
    HWY_UNROLL(1)
    for (int64_t i = 0; i < columns; i += kLanes) {
      const auto widen = [&]() HWY_ATTR {
        return hn::Min(hn::ConvertTo(kTag, hn::PromoteTo(kIntegerTag, hn::LoadU(kFlagTag, flags + at + i))),
                       splat(1.0F));
      };
      store(input.is_bool ? widen() : load(floats + at + i), to + i);
    }
  }
}

// From zeros and ones.
void narrow_to_flags(int64_t count, const float* from, uint8_t* to) {
  HWY_UNROLL(1)
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(kFlagTag, hn::ShiftRight<29>(hn::BitCast(kIntegerTag, load(from + i)))), kFlagTag, to + i);
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

// Floats. The buffers are on the stack, and leave room in a 32 kB L1 cache for what streams through it.
constexpr int64_t kAllBuffers = 5120;
constexpr int64_t kLongestTile = 1024;
constexpr size_t kMostRunValues = kMostRunInputs + kMostRunSteps;

class TiledRun {
 public:
  TiledRun(const Cpu& cpu, std::span<const RunStep> steps, const RunWalk& walk, std::span<const RunInput> inputs)
      : cpu_(cpu), steps_(steps), walk_(walk), inputs_(inputs) {
    spacing_ = std::min(kLongestTile + kWidestVector, kAllBuffers / assign_buffers() / kWidestVector * kWidestVector);
    const int64_t longest = spacing_ - kWidestVector;
    while (axis_ + 1 < walk.rank && walk.axes[axis_].size <= longest / 2 / inner_) inner_ *= walk.axes[axis_++].size;
    places_ = longest / inner_;
    parts_ = divide_up(walk.axes[axis_].size, places_);
  }

  [[nodiscard]] int64_t tiles() const { return walk_.count() / inner_ / walk_.axes[axis_].size * parts_; }
  [[nodiscard]] int64_t tile_size() const { return std::min(places_, walk_.axes[axis_].size) * inner_; }

  void run(int64_t begin, int64_t end, void* output, bool gives_bool) const {
    alignas(kAlignment) float buffers[kAllBuffers];
    std::array<const float*, kMostRunValues> values{};
    RunWalk::Offsets spread_from{};
    RunWalk::Offsets spread_places{};
    const int64_t size = walk_.axes[axis_].size;
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t first = tile % parts_ * places_;
      const int64_t places = std::min(places_, size - first);
      const int64_t start = (tile / parts_ * size + first) * inner_;
      for (size_t i = 0; i < inputs_.size(); ++i) {
        const int64_t offset = dense_axes_[i] >= walk_.rank ? start : offset_of(i, tile / parts_, first);
        float* buffer = buffers + buffer_of_[i] * spacing_;
        values[i] = dense_axes_[i] > axis_ ? static_cast<const float*>(inputs_[i].data) + offset : buffer;
        if (dense_axes_[i] > axis_ || (offset == spread_from[i] && places <= spread_places[i])) continue;
        spread(i, axis_, places, offset, buffer);
        spread_from[i] = offset;
        spread_places[i] = places;
      }
      for (size_t i = 0; i + 1 < steps_.size(); ++i) {
        float* result = buffers + buffer_of_[inputs_.size() + i] * spacing_;
        apply(steps_[i], values.data(), 0, places * inner_, result);
        values[inputs_.size() + i] = result;
      }
      finish(values.data(), places * inner_, buffers, static_cast<std::byte*>(output) + start * (gives_bool ? 1 : 4),
             gives_bool);
    }
  }

 private:
  // Gives their number. A step's result takes the first that nothing will read again, so the last one can have buffer
  // 0.
  int assign_buffers() {
    std::array<size_t, kMostRunValues> last_use{};
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (const uint8_t operand : steps_[i].operands) last_use[operand] = i;
    }
    int count = 1;
    uint32_t taken = 0;
    for (size_t i = 0; i + 1 < steps_.size(); ++i) {
      for (const uint8_t operand : steps_[i].operands) {
        if (operand >= inputs_.size() && last_use[operand] == i) taken &= ~(1U << buffer_of_[operand]);
      }
      const int buffer = buffer_of_[inputs_.size() + i] = std::countr_one(taken);
      taken |= 1U << buffer;
      count = std::max(count, buffer + 1);
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      int& axis = dense_axes_[i] = inputs_[i].is_bool ? -1 : 0;
      for (int64_t stride = 1; axis >= 0 && axis < walk_.rank && walk_.axes[axis].stride[i] == stride;)
        stride *= walk_.axes[axis++].size;
      if (axis < std::max(walk_.rank, 1)) buffer_of_[i] = count++;
    }
    return count;
  }

  [[nodiscard]] int64_t offset_of(size_t input, int64_t outer, int64_t first) const {
    int64_t offset = first * walk_.axes[axis_].stride[input];
    for (int i = axis_ + 1; outer > 0; outer /= walk_.axes[i++].size)
      offset += outer % walk_.axes[i].size * walk_.axes[i].stride[input];
    return offset;
  }

  // Gives the end of what it wrote.
  float* spread(size_t input, int axis, int64_t places, int64_t offset, float* to) const {
    const int64_t stride = walk_.axes[axis].stride[input];
    if (axis > 1) {
      for (int64_t i = 0; i < places; ++i)
        to = spread(input, axis - 1, walk_.axes[axis - 1].size, offset + i * stride, to);
      return to;
    }
    const int64_t rows = axis == 0 ? 1 : places;
    const int64_t columns = axis == 0 ? places : walk_.columns();
    RunInput from = inputs_[input];
    from.data = static_cast<const std::byte*>(from.data) + offset * (from.is_bool ? 1 : 4);
    PITH_SIMD(cpu_, spread_rows)(from, rows, columns, stride, walk_.axes[0].stride[input] == 0, to);
    return to + rows * columns;
  }

  void apply(const RunStep& step, const float* const* values, int64_t first, int64_t count, float* to) const {
    const auto operand = [&](int i) { return values[step.operands[i]] + first; };
#if PITH_ARMV7
    if (step.arity == 2 && keeps_denormals())
      return combine_with_denormals(PITH_SIMD(cpu_, combine_tile), step, count, operand(0), operand(1), to);
#endif
    if (step.arity == 1) {
      activate(cpu_, step.function, {1, count, 0}, operand(0), nullptr, to);
    } else {
      PITH_SIMD(cpu_, combine_tile)(step, count, operand(0), operand(1), operand(2), to);
    }
  }

  // The last step. Its last, partial vector takes a detour, since nothing may be written past the tile.
  void finish(const float* const* values, int64_t count, float* spare, std::byte* output, bool gives_bool) const {
    const int64_t whole = count & -int64_t{cpu_.lanes()};
    if (gives_bool) {
      apply(steps_.back(), values, 0, count, spare);
      PITH_SIMD(cpu_, narrow_to_flags)(whole, spare, reinterpret_cast<uint8_t*>(output));
      HWY_UNROLL(1)
      for (int64_t i = whole; i < count; ++i) output[i] = static_cast<std::byte>(spare[i] != 0);
      return;
    }
    apply(steps_.back(), values, 0, whole, reinterpret_cast<float*>(output));
    if (whole == count) return;
    apply(steps_.back(), values, whole, count - whole, spare + whole);
    std::memcpy(output + whole * sizeof(float), spare + whole, static_cast<size_t>(count - whole) * sizeof(float));
  }

  const Cpu& cpu_;
  std::span<const RunStep> steps_;
  const RunWalk& walk_;
  std::span<const RunInput> inputs_;
  std::array<int, kMostRunValues> buffer_of_{};
  std::array<int, kMostRunInputs>
      dense_axes_{};     // Along how many inner axes an input lies like the output; -1 for bool.
  int64_t spacing_ = 0;  // Of the buffers.
  int axis_ = 0;         // The one that tiles cut,
  int64_t inner_ = 1;    // the elements in each of its places,
  int64_t places_ = 0;   // the places in a tile,
  int64_t parts_ = 0;    // and the tiles along it.
};

}  // namespace

void run_elementwise(const Machine& machine, std::span<const RunStep> steps, const RunWalk& walk,
                     std::span<const RunInput> inputs, void* output, bool gives_bool) {
  if (walk.count() == 0) return;
  const TiledRun run(machine.cpu, steps, walk, inputs);
  machine.threads->for_ranges(run.tiles(), run.tile_size(),
                              [&](int, int64_t begin, int64_t end) { run.run(begin, end, output, gives_bool); });
}

}  // namespace pith::kernels
#endif
