#include "runtime/load/constants.h"

#include <cstring>

#include "format/header.h"
#include "runtime/load/block_sparse.h"

namespace pith::runtime {

Status Constants::describe(const format::Constant& constant, Tensor& tensor) const {
  tensor.type = static_cast<Element>(constant.type());
  if (tensor.element_bytes() == 0 || !read_shape(constant.shape(), false, tensor.shape)) {
    return error_.fail(Status::kBadModel, "a constant has an impossible type or shape");
  }
  const uint64_t available = container_.weights.size();
  if (constant.offset() > available || constant.bytes() > available - constant.offset() ||
      constant.offset() % format::kWeightAlignment != 0) {
    return error_.fail(Status::kBadModel, "a constant of shape {} lies outside the model's weights", {tensor.shape});
  }
  if (constant.blocks() != nullptr || constant.bytes() == static_cast<uint64_t>(tensor.bytes())) return Status::kOk;
  return error_.fail(Status::kBadModel, "a constant of shape {} has {} bytes instead of {}",
                     {tensor.shape, constant.bytes(), tensor.bytes()});
}

Status Constants::fetch(const format::Constant& constant, Tensor& tensor) const {
  if (tensor.data != nullptr) return Status::kOk;
  const auto bytes = stored(constant);
  if (constant.blocks() != nullptr)
    return expand_blocks(*constant.blocks(), bytes, memory_.allocator(), tensor, error_);
  if (reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<uintptr_t>(tensor.element_bytes()) == 0) {
    tensor.data = const_cast<std::byte*>(bytes.data());
    return Status::kOk;
  }
  PITH_TRY(tensor.own(memory_.allocator(), error_));
  std::memcpy(tensor.data, bytes.data(), bytes.size());
  return Status::kOk;
}

void Constants::drop(const format::Constant& constant, Tensor& tensor) const {
  tensor.storage.release();
  tensor.data = nullptr;
  file_.evict(stored(constant));
}

}  // namespace pith::runtime
