#include "kernels/narrow/panels.h"

namespace pith::kernels {
namespace {

constexpr int64_t kShortestGroup = NarrowPanels::kLongestGroup / 2;

uint32_t with_bits_swapped(uint32_t word, uint32_t mask, int distance) {
  const uint32_t differences = (word ^ word >> distance) & mask;
  return word ^ differences ^ differences << distance;
}

// Up to a word of values, from element `first` on.
uint32_t read_word(const NarrowMatrix& matrix, int bits, int64_t first, int64_t steps) {
  uint32_t word = read_bits(matrix.values, first * bits, static_cast<int>(steps * bits));
  if (bits > 4) return word;
  if (bits == 2) {
    word = (word | word << 8) & 0x00FF00FFU;
    word = (word | word << 4) & 0x0F0F0F0FU;
    word = (word | word << 2) & 0x33333333U;
    word |= (word & 0x22222222U) * 6;  // Extends the signs.
  }
  return with_bits_swapped(with_bits_swapped(word, 0x0000FF00U, 8), 0x00F000F0U, 4);
}

// Two words of 4-bit values as a long one.
uint64_t joined(uint32_t first, uint32_t second) {
  const auto bytes = [](uint64_t word) { return (word & 0x0F0F0F0FU) | (word & 0xF0F0F0F0U) << 28; };
  return bytes(first) | bytes(second) << 4;
}

// Writes one output's numbers into its column of a panel, from the top down.
class ColumnWriter {
 public:
  ColumnWriter(std::byte* panel, int64_t width, int64_t column) : next_(panel), width_(width), column_(column) {}

  template <typename T>
  void put(T item) {
    std::memcpy(next_ + column_ * sizeof(T), &item, sizeof(T));
    next_ += width_ * sizeof(T);
  }

  void put_number(const ListForm& form, float number) {
    const auto bits = std::bit_cast<uint32_t>(number);
    if (form.bytes == 4) put(number);
    if (form.bytes == 2)
      put(static_cast<uint16_t>(bits >> 31 << 15 | (((bits & 0x7FFFFFFFU) - form.base) >> form.shift & 0x7FFFU)));
  }

  void put_halves(uint32_t word) {
    const int64_t lanes = width_ / 2;
    std::byte* first = next_ + 2 * (column_ < lanes ? column_ : column_ + lanes);
    const uint16_t halves[] = {static_cast<uint16_t>(word), static_cast<uint16_t>(word >> 16)};
    for (int i = 0; i < 2; ++i) std::memcpy(first + 2 * i * lanes, &halves[i], 2);
    next_ += 4 * width_;
  }

 private:
  std::byte* next_;
  int64_t width_;
  int64_t column_;
};

void pack_column(const NarrowPanels& shared, const NarrowMatrix& shared_matrix, int64_t output, ColumnWriter writer) {
  const NarrowPanels panels = shared;  // Copies, which the stores cannot alias.
  const NarrowMatrix matrix = shared_matrix;
  const int bits = bits_of(matrix.type);
  const int64_t word_steps = panels.word_steps();
  for (int64_t step = 0, block = matrix.block_of(output); step < panels.depth; ++block) {
    writer.put_number(panels.form.scales, matrix.scales[block]);
    if (panels.form.zero_points.bytes > 0) writer.put_number(panels.form.zero_points, matrix.zero_points[block]);
    for (const int64_t end = std::min(panels.depth, step + panels.form.block_depth); step < end; step += word_steps) {
      const uint32_t word = read_word(matrix, bits, output * panels.depth + step, std::min(word_steps, end - step));
      if (matrix.type == NarrowType::kFloat16) {
        writer.put_halves(word);
      } else if (PITH_ARM64 && panels.has_long_words) {
        step += word_steps;
        const int64_t left = std::min(word_steps, end - step);
        writer.put(joined(word, left > 0 ? read_word(matrix, bits, output * panels.depth + step, left) : 0));
      } else {
        writer.put(word);
      }
    }
  }
}

}  // namespace

bool NarrowPanels::suit(const Layer& layer) {
  constexpr int64_t kFewestWeights = 1 << 16;  // Fewer save little memory, and as floats they can join a chain.
  const NarrowForm& form = layer.narrow;
  const int64_t depth = layer.shape.depth();
  const int bits = bits_of(form.type);
  return form.block_depth > 0 && !layer.is_transposed && layer.shape.groups == 1 && depth >= kShortestGroup &&
         layer.shape.outputs * depth >= kFewestWeights &&
         (form.block_depth >= depth || form.block_depth % kShortestGroup == 0) &&
         (bits < 16 || form.zero_points.bytes == 0) && (bits == 4 || form.codebook == nullptr);
}

NarrowPanels::NarrowPanels(const Cpu& cpu, const Layer& layer)
    : form(layer.narrow),
      width(int64_t{2} * cpu.lanes()),
      depth(layer.shape.depth()),
      group(form.block_depth >= depth || form.block_depth % kLongestGroup == 0 ? kLongestGroup : kShortestGroup) {
  if (form.type == NarrowType::kInt2) form.type = NarrowType::kInt4;
  if (form.block_depth >= depth) form.block_depth = padded_depth();
}

void NarrowPanels::pack(const Weights& weights, int64_t outputs, int64_t padded_outputs, std::byte* packed) const {
  const int64_t bytes = output_bytes();
  for (int64_t first = 0; first < padded_outputs; first += width) {
    std::byte* panel = packed + first * bytes;
    std::memset(panel, 0, static_cast<size_t>(width * bytes));
    for (int64_t output = first; output < std::min(outputs, first + width); ++output) {
      ColumnWriter writer(panel, width, output - first);
      writer.put(weights.bias != nullptr ? weights.bias[output] : 0.0F);
      pack_column(*this, weights.narrow, output, writer);
    }
  }
}

}  // namespace pith::kernels
