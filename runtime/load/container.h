// The outer layer of a .pith file.
#pragma once

#include "runtime/core/flat.h"
#include "runtime/core/memory.h"

namespace pith::runtime {

struct Container {
  const format::Model* model = nullptr;  // Verified as a FlatBuffer; what it says is still to be checked.
  int64_t graph_bytes = 0;
  std::span<const std::byte> weights;  // With slack after them.
};

// Checks the header, the FlatBuffer, and that this build has every feature that the file lists.
Status open_container(std::span<const std::byte> file, Pool& memory, Container& container, Error& error);

// Reads sizes from the file. With `allow_free`, -1 is one too. Returns false if they are not a possible shape.
[[nodiscard]] bool read_shape(const flatbuffers::Vector<int64_t>* sizes, bool allow_free, Shape& shape);

}  // namespace pith::runtime
