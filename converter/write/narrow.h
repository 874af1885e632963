// A narrow matrix in the fewest bits that hold it exactly, as the schema's Narrow describes it.
#pragma once

#include "converter/ir/narrow.h"
#include "format/pith_generated.h"

namespace pith::converter {

struct EncodedNarrow {
  format::NarrowT table;
  Array values;       // One to an element still, and signed within the type's bits.
  std::string lists;  // The scales and the zero points.
  bool keeps_zero;    // A value of zero stands for zero in every block.

  [[nodiscard]] int bits() const;
  [[nodiscard]] size_t dense_bytes() const {
    return static_cast<size_t>((values.shape().count() * bits() + 7) / 8) + lists.size();
  }
  [[nodiscard]] std::string dense() const;
};

EncodedNarrow encode_narrow(const Narrow& matrix);

}  // namespace pith::converter
