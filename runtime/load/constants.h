#pragma once

#include "kernels/base/cpu.h"
#include "runtime/core/tensor.h"
#include "runtime/load/container.h"
#include "runtime/platform/system.h"

namespace pith::runtime {

// Makes a graph's constants readable, in place wherever possible, and gives back what packing made redundant.
class Constants {
 public:
  Constants(const Container& container, const MappedFile& file, const kernels::Cpu& cpu, Pool& memory, Error& error)
      : container_(container), file_(file), cpu_(cpu), memory_(memory), error_(error) {}

  // Checks a constant against the file, and sets the tensor's type and shape.
  Status describe(const format::Constant& constant, Tensor& tensor) const;

  // Sets the data of a tensor that describe() accepted, unless it has some.
  Status fetch(const format::Constant& constant, Tensor& tensor) const;

  // Undoes fetch().
  void drop(const format::Constant& constant, Tensor& tensor) const;

 private:
  Status read(const format::Constant& constant, std::span<const std::byte> bytes, Tensor& tensor) const;

  [[nodiscard]] std::span<const std::byte> stored(const format::Constant& constant) const {
    return container_.weights.subspan(constant.offset(), constant.bytes());
  }

  const Container& container_;
  const MappedFile& file_;
  kernels::Cpu cpu_;
  Pool& memory_;
  Error& error_;
};

}  // namespace pith::runtime
