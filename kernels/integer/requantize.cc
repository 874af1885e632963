// The output is cut into pieces of whole rows, or parts of one long row. An operand is spread over a piece as floats,
// in the first-level cache, so that the arithmetic is a flat loop however few channels there are. One that repeats, as
// a gate or a bias does, is spread once and serves piece after piece. Sums and products with at most a clamp after them
// go from bytes to bytes in registers.
#include "kernels/integer/requantize.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/requantize.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

void add_and_clamp(const Requantization& rule, int64_t count, const uint8_t* a, const uint8_t* b, uint8_t* output) {
  const QuantizedReader read_a(rule.a);
  const QuantizedReader read_b(rule.b);
  const float a_factor = rule.a.scale / rule.to.scale;
  const float b_factor = rule.b.scale / rule.to.scale;
  const QuantizedWriter write(rule.to, Epilogue{rule.activation}.bounds());
#if HWY_ARCH_ARM
  for (; count >= 4 * kLanes; count -= 4 * kLanes, a += 4 * kLanes, b += 4 * kLanes, output += 4 * kLanes) {
    Vec sums[4];
    Vec others[4];
    read_a(a, sums);
    read_b(b, others);
    for (int v = 0; v < 4; ++v) sums[v] = hn::MulAdd(sums[v], splat(a_factor), others[v] * splat(b_factor));
    write(sums, output);
  }
#endif
  write_all(write, count, output, [=](int64_t i) HWY_ATTR {
    return hn::MulAdd(read_a(a + i), splat(a_factor), read_b(b + i) * splat(b_factor));
  });
}

// x * gate + addend. One of those two may be null.
void scale_and_clamp(const Requantization& rule, const Quantization& from, int64_t count, const uint8_t* x,
                     const float* gate, const float* addend, uint8_t* output) {
  const QuantizedReader read(from);
  const QuantizedWriter write(rule.to, Epilogue{rule.activation}.bounds());
  const float step = 1 / rule.to.scale;
  const float factor = from.scale / rule.to.scale;
  if (addend == nullptr)
    return write_all(write, count, output,
                     [=](int64_t i) HWY_ATTR { return read(x + i) * (load(gate + i) * splat(factor)); });
  write_all(write, count, output, [=](int64_t i) HWY_ATTR {
    const Vec slope = gate != nullptr ? load(gate + i) * splat(factor) : splat(factor);
    return hn::MulAdd(read(x + i), slope, load(addend + i) * splat(step));
  });
}

// It writes whole vectors.
void combine(BinaryKind kind, int64_t count, const float* a, const float* b, float* output) {
  const auto each = [&](const auto& function) HWY_ATTR {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < count; i += kLanes) store(function(load(a + i), load(b + i)), output + i);
  };
  switch (kind) {
    case BinaryKind::kAdd: return each([](Vec x, Vec y) HWY_ATTR { return x + y; });
    case BinaryKind::kSub: return each([](Vec x, Vec y) HWY_ATTR { return x - y; });
    case BinaryKind::kMul: return each([](Vec x, Vec y) HWY_ATTR { return x * y; });
    case BinaryKind::kDiv: return each([](Vec x, Vec y) HWY_ATTR { return x / y; });
    case BinaryKind::kMin: return each([](Vec x, Vec y) HWY_ATTR { return smaller(x, y); });
    case BinaryKind::kMax: return each([](Vec x, Vec y) HWY_ATTR { return larger(x, y); });
    default: return each([](Vec x, Vec y) HWY_ATTR { return hn::IfThenElse(hn::Lt(x, splat(0)), x * y, x); });
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

namespace {

constexpr int64_t kPiece = 1280;  // Elements. Four such arrays of floats fit a first-level cache of 32 kB.
using PieceFloats = std::array<float, kPiece + kSlack / sizeof(float)>;

struct Piece {
  BinaryWalk::Offsets at;
  int64_t rows;
  int64_t columns;
};

class Operand {
 public:
  Operand(const BinaryWalk& walk, size_t side, const Quantization& quantization, const void* data)
      : quantization_(quantization),
        data_(data),
        side_(side),
        column_step_(walk.axes[0].stride[side]),
        row_step_(walk.axes[1].stride[side]) {}

  [[nodiscard]] const Quantization& quantization() const { return quantization_; }

  // Null unless the piece is one run of quantized values.
  [[nodiscard]] const uint8_t* bytes(const Piece& piece) const {
    return quantization_.is_quantized() && is_dense(piece) ? static_cast<const uint8_t*>(data_) + piece.at[side_]
                                                           : nullptr;
  }

  const float* floats(const Cpu& cpu, const Piece& piece) {
    const int64_t start = piece.at[side_];
    if (!quantization_.is_quantized() && is_dense(piece)) return static_cast<const float*>(data_) + start;
    if (start == held_.at[side_] && piece.columns == held_.columns && piece.rows <= held_.rows) return floats_.data();
    held_ = piece;
    if (is_dense(piece)) {
      read(cpu, start, piece.rows * piece.columns, floats_.data());
      return floats_.data();
    }
    for (int64_t row = 0; row < piece.rows; ++row) {
      float* to = floats_.data() + row * piece.columns;
      read(cpu, start + row * row_step_, column_step_ == 0 ? 1 : piece.columns, to);
      if (column_step_ == 0) std::fill_n(to + 1, piece.columns - 1, float{*to});
    }
    return floats_.data();
  }

 private:
  [[nodiscard]] bool is_dense(const Piece& piece) const {
    return column_step_ == 1 && (piece.rows == 1 || row_step_ == piece.columns);
  }

  void read(const Cpu& cpu, int64_t start, int64_t count, float* to) const {
    if (quantization_.is_quantized())
      return dequantize(cpu, quantization_, count, static_cast<const uint8_t*>(data_) + start, to);
    std::memcpy(to, static_cast<const float*>(data_) + start, static_cast<size_t>(count) * sizeof(float));
  }

  Quantization quantization_;
  const void* data_;
  size_t side_;
  int64_t column_step_;
  int64_t row_step_;
  Piece held_ = {};
  alignas(kAlignment) PieceFloats floats_ = {};
};

// Calls visit(piece) for the items [begin, end), of which each row has `parts`.
template <typename Visit>
void for_pieces(const BinaryWalk& walk, int64_t parts, int64_t begin, int64_t end, const Visit& visit) {
  const int64_t columns = walk.columns();
  const int64_t most_rows = std::max<int64_t>(1, kPiece / columns);
  int64_t item = begin / parts * parts;
  walk.for_rows(begin / parts, divide_up(end, parts), [&](BinaryWalk::Offsets at, int64_t rows) {
    for (; rows > 0; rows -= most_rows, walk.move(at, 1, most_rows)) {
      for (int64_t part = 0; part < parts; ++part, ++item) {
        Piece piece = {at, std::min(rows, most_rows), std::min(kPiece, columns - part * kPiece)};
        walk.move(piece.at, 0, part * kPiece);
        if (item >= begin && item < end) visit(piece);
      }
    }
  });
}

}  // namespace

void requantize(const Machine& machine, const Requantization& rule, const BinaryWalk& walk, const void* a,
                const void* b, const float* c, uint8_t* output) {
  const Cpu& cpu = machine.cpu;
  const bool only_clamps = b != nullptr && Epilogue{rule.activation}.is_just_bounds();
  const bool is_sum = only_clamps && rule.kind == BinaryKind::kAdd && c == nullptr;
  const bool is_product = only_clamps && rule.kind == BinaryKind::kMul;
  const int64_t parts = divide_up(walk.columns(), kPiece);
  const auto work = [&](int, int64_t begin, int64_t end) {
    Operand left(walk, 0, rule.a, a);
    Operand right(walk, 1, rule.b, b);
    Operand addend(walk, 1, {}, c);
    alignas(kAlignment) PieceFloats results = {};
    for_pieces(walk, parts, begin, end, [&](const Piece& piece) {
      const int64_t count = piece.rows * piece.columns;
      uint8_t* to = output + piece.at[2];
      if (is_sum && left.bytes(piece) != nullptr && right.bytes(piece) != nullptr)
        return PITH_SIMD(cpu, add_and_clamp)(rule, count, left.bytes(piece), right.bytes(piece), to);
      const Operand& x = left.bytes(piece) != nullptr ? left : right;
      if ((is_sum || is_product) && x.bytes(piece) != nullptr) {
        const float* other = (&x == &left ? right : left).floats(cpu, piece);
        const float* last = is_sum ? other : c != nullptr ? addend.floats(cpu, piece) : nullptr;
        return PITH_SIMD(cpu, scale_and_clamp)(rule, x.quantization(), count, x.bytes(piece), is_sum ? nullptr : other,
                                               last, to);
      }
      const float* values = left.floats(cpu, piece);
      if (b != nullptr) {
        PITH_SIMD(cpu, combine)(rule.kind, count, values, right.floats(cpu, piece), results.data());
        values = results.data();
      }
      if (c != nullptr || rule.activation.kind != UnaryKind::kIdentity) {
        activate(cpu, rule.activation, {1, count, 0}, values, c != nullptr ? addend.floats(cpu, piece) : nullptr,
                 results.data());
        values = results.data();
      }
      quantize_quickly(cpu, rule.to, count, values, to);
    });
  };
  machine.threads->for_ranges(walk.rows() * parts, std::min(walk.columns(), kPiece), work);
}

}  // namespace pith::kernels
#endif
