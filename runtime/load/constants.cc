#include "runtime/load/constants.h"

#include <cstring>

#include "format/header.h"
#include "kernels/integer/levels.h"
#include "kernels/tensor/cast.h"
#include "runtime/load/block_sparse.h"

namespace pith::runtime {
namespace {

Element stored_type(const format::Constant& constant) {
  if (constant.encoding() == format::Encoding::Plain) return static_cast<Element>(constant.type());
  return constant.encoding() == format::Encoding::Int8 ? Element::kInt8 : Element::kFloat16;
}

// The scales and zeros after the elements.
uint64_t trailer_bytes(const format::Constant& constant, const Shape& shape) {
  return constant.encoding() == format::Encoding::Int8 ? static_cast<uint64_t>(shape[0]) * (sizeof(float) + 1) : 0;
}

}  // namespace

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
  if (constant.encoding() != format::Encoding::Plain &&
      (!is_valid(constant.encoding()) || tensor.type != Element::kFloat32 || tensor.rank() == 0 || tensor.count() == 0))
    return error_.fail(Status::kBadModel, "a constant of shape {} has an impossible encoding", {tensor.shape});
  const uint64_t trailer = trailer_bytes(constant, tensor.shape);
  const uint64_t whole = static_cast<uint64_t>(tensor.count() * kernels::element_size(stored_type(constant))) + trailer;
  if (constant.blocks() != nullptr ? constant.bytes() >= trailer : constant.bytes() == whole) return Status::kOk;
  return error_.fail(Status::kBadModel, "a constant of shape {} has {} bytes instead of {}",
                     {tensor.shape, constant.bytes(), whole});
}

Status Constants::fetch(const format::Constant& constant, Tensor& tensor) const {
  if (tensor.data != nullptr) return Status::kOk;
  const auto bytes = stored(constant);
  if (constant.encoding() == format::Encoding::Plain) return read(constant, bytes, tensor);
  Tensor narrow = {stored_type(constant), tensor.shape};
  const auto trailer = bytes.last(trailer_bytes(constant, tensor.shape));
  PITH_TRY(read(constant, bytes.first(bytes.size() - trailer.size()), narrow));
  PITH_TRY(tensor.own(memory_.allocator(), error_));
  kernels::Threads alone;
  if (trailer.empty())
    kernels::cast({cpu_, &alone}, tensor.count(), narrow.type, narrow.data, tensor.type, tensor.data);
  const int64_t length = tensor.shape.stride(0);
  for (int64_t row = 0, rows = trailer.empty() ? 0 : tensor.shape[0]; row < rows; ++row) {
    kernels::Levels levels = {Element::kInt8, 1, static_cast<int8_t>(trailer[sizeof(float) * rows + row])};
    std::memcpy(&levels.scale, &trailer[sizeof(float) * row], sizeof(float));
    kernels::dequantize(cpu_, levels, length, narrow.as<uint8_t>() + row * length, tensor.as<float>() + row * length);
  }
  file_.evict(bytes);
  return Status::kOk;
}

Status Constants::read(const format::Constant& constant, std::span<const std::byte> bytes, Tensor& tensor) const {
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
