// The outer layer of a .pith file.
#pragma once

#include "runtime/core/flat.h"
#include "runtime/core/memory.h"

namespace pith::runtime {

struct Container {
  const format::Model* model = nullptr;  // Verified as a FlatBuffer; what it says is still to be checked.
  std::span<const std::byte> graph;      // The bytes of that.
  std::span<const std::byte> weights;    // With slack after them.
};

// Checks the header, the FlatBuffer, and that this build has every feature that the file lists.
Status open_container(std::span<const std::byte> file, Pool& memory, Container& container, Error& error);

// Differs for files that differ. A format 1 file has no digest of its own, and is read whole for it.
uint64_t digest_of(const Container& container);

}  // namespace pith::runtime
