// A packed file, taken apart so that any field can be changed.
#pragma once

#include <optional>
#include <string>

#include "format/pith_generated.h"

namespace pith::tests {

struct PackedFile {
  // Nothing unless the bytes have a whole header and a graph that passes FlatBuffers' verifier.
  static std::optional<PackedFile> read(std::string_view bytes);
  // Every field is written, even one that has its default.
  [[nodiscard]] std::string write() const;

  format::ModelT model;
  std::string weights;
};

}  // namespace pith::tests
