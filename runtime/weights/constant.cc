#include "runtime/weights/constant.h"

#include <cstring>

#include "format/header.h"
#include "runtime/core/digest.h"
#include "runtime/weights/block_sparse.h"

namespace pith::runtime {
namespace {

using kernels::NarrowType;
using kernels::NumberList;

static_assert(int(format::NarrowType::Int2) == int(NarrowType::kInt2));

bool read_list(const format::NumberList* stored, NumberList& list) {
  if (stored == nullptr) return true;
  using enum NumberList::Kind;
  list = {nullptr, stored->base(), stored->bits(), stored->shift(),
          !stored->is_float()  ? kSigned
          : stored->has_sign() ? kFloatWithSign
                               : kFloat};
  return list.bits <= 32 && list.shift < 32;
}

bool read_codebook(const format::Narrow& narrow, kernels::NarrowMatrix& matrix) {
  if (size_of(narrow.codebook()) == 0) return true;
  matrix.codebook = narrow.codebook()->data();
  const int bits = kernels::bits_of(matrix.type);
  return (bits == 4 || bits == 8) && size_of(narrow.codebook()) == 1 << bits;
}

// All but where its parts lie. Returns false if it is impossible.
bool read_narrow(const format::Constant& constant, const Tensor& tensor, kernels::NarrowMatrix& matrix) {
  if (tensor.type != Element::kFloat32 || tensor.rank() == 0 || tensor.count() == 0) return false;
  matrix.columns = matrix.block_columns = tensor.shape.stride(0);
  const format::Narrow* narrow = constant.narrow();
  if (narrow == nullptr) {
    if (constant.encoding() == format::Encoding::Float16) matrix.type = NarrowType::kFloat16;
    if (constant.encoding() != format::Encoding::Int8) return is_valid(constant.encoding());
    matrix.scales = NumberList::of_floats(nullptr);
    matrix.zero_points.bits = 8;
    return true;
  }
  matrix.type = static_cast<NarrowType>(narrow->type());
  matrix.block_rows = narrow->rows();
  matrix.block_columns = narrow->columns();
  return constant.encoding() == format::Encoding::Plain && is_valid(narrow->type()) && matrix.block_rows >= 1 &&
         matrix.block_rows <= tensor.shape[0] && matrix.block_columns >= 1 && matrix.block_columns <= matrix.columns &&
         read_list(narrow->scales(), matrix.scales) && read_list(narrow->zero_points(), matrix.zero_points) &&
         read_codebook(*narrow, matrix) && (constant.blocks() == nullptr || kernels::bits_of(matrix.type) >= 8);
}

// Takes a list off the end of the values. Returns false if they are too short.
bool take_list(int64_t count, StoredConstant& stored, NumberList& list) {
  const int64_t rest = std::ssize(stored.values) - kernels::divide_up(count * list.bits, 8);
  if (rest < 0) return false;
  stored.values = stored.values.first(static_cast<size_t>(rest));
  list.codes = stored.values.data() + stored.values.size();
  return true;
}

int64_t code_of(const NumberList& list) {
  return int64_t{list.base} << 24 | list.bits << 16 | list.shift << 8 | static_cast<int>(list.kind);
}

uint64_t identity_of(const format::Constant& constant, const StoredConstant& stored, const Tensor& tensor) {
  const kernels::NarrowMatrix matrix = stored.narrow.value_or(kernels::NarrowMatrix{.columns = 0});
  const format::Blocks* blocks = stored.blocks;
  const size_t codes = matrix.codebook != nullptr ? size_t{1} << kernels::bits_of(matrix.type) : 0;
  return digest_of({static_cast<int64_t>(constant.offset()), std::ssize(stored.bytes),
                    static_cast<int64_t>(tensor.type), tensor.count(),
                    blocks != nullptr ? blocks->rows() << 8 | blocks->columns() : 0, static_cast<int64_t>(matrix.type),
                    matrix.columns, matrix.block_rows, matrix.block_columns, code_of(matrix.scales),
                    code_of(matrix.zero_points),
                    static_cast<int64_t>(digest_of(std::as_bytes(std::span(matrix.codebook, codes))))});
}

}  // namespace

Status describe_constant(const format::Constant& constant, std::span<const std::byte> weights, StoredConstant& stored,
                         Tensor& tensor, Error& error) {
  tensor.type = static_cast<Element>(constant.type());
  if (tensor.element_bytes() == 0 || !read_shape(constant.shape(), false, tensor.shape))
    return error.fail(Status::kBadModel, "a constant has an impossible type or shape");
  if (constant.offset() > weights.size() || constant.bytes() > weights.size() - constant.offset() ||
      constant.offset() % format::kWeightAlignment != 0) {
    return error.fail(Status::kBadModel, "a constant of shape {} lies outside the model's weights", {tensor.shape});
  }
  stored.values = stored.bytes = weights.subspan(constant.offset(), constant.bytes());
  stored.blocks = constant.blocks();
  int64_t value_bytes = tensor.bytes();
  if (constant.encoding() != format::Encoding::Plain || constant.narrow() != nullptr) {
    kernels::NarrowMatrix& matrix = stored.narrow.emplace();
    const auto blocks = [&] { return matrix.block_of(tensor.shape[0] - 1, matrix.columns - 1) + 1; };
    if (!read_narrow(constant, tensor, matrix))
      return error.fail(Status::kBadModel, "a constant of shape {} has an impossible encoding", {tensor.shape});
    if (!take_list(blocks(), stored, matrix.zero_points) || !take_list(blocks(), stored, matrix.scales))
      return error.fail(Status::kBadModel, "a constant of shape {} has {} bytes instead of all its scales",
                        {tensor.shape, stored.bytes.size()});
    if (stored.blocks == nullptr) matrix.values = stored.values.data();
    value_bytes = kernels::divide_up(tensor.count() * kernels::bits_of(matrix.type), 8);
  }
  stored.identity = identity_of(constant, stored, tensor);
  tensor.stored = &stored;
  if (stored.blocks != nullptr || std::ssize(stored.values) == value_bytes) return Status::kOk;
  return error.fail(Status::kBadModel, "a constant of shape {} has {} bytes instead of {}",
                    {tensor.shape, stored.values.size(), value_bytes});
}

Status dense_narrow(const Tensor& tensor, const pith_allocator& allocator, Tensor& room, kernels::NarrowMatrix& matrix,
                    Error& error) {
  const StoredConstant& stored = *tensor.stored;
  matrix = *stored.narrow;
  if (stored.blocks == nullptr) return Status::kOk;
  room.type = kernels::bits_of(matrix.type) == 8 ? Element::kInt8 : Element::kFloat16;
  room.shape = tensor.shape;
  PITH_TRY(expand_blocks(*stored.blocks, stored.values, allocator, room, error));
  matrix.values = room.as<std::byte>();
  return Status::kOk;
}

Status decode_constant(const kernels::Cpu& cpu, const pith_allocator& allocator, Tensor& tensor, Error& error) {
  if (tensor.data != nullptr) return Status::kOk;
  const StoredConstant& stored = *tensor.stored;
  if (stored.narrow) {
    Tensor room;
    kernels::NarrowMatrix matrix;
    PITH_TRY(dense_narrow(tensor, allocator, room, matrix, error));
    PITH_TRY(tensor.own(allocator, error));
    kernels::widen(cpu, matrix, 0, tensor.count(), tensor.as<float>());
    return Status::kOk;
  }
  if (stored.blocks != nullptr) return expand_blocks(*stored.blocks, stored.values, allocator, tensor, error);
  if (reinterpret_cast<uintptr_t>(stored.values.data()) % static_cast<uintptr_t>(tensor.element_bytes()) == 0) {
    tensor.data = const_cast<std::byte*>(stored.values.data());
    return Status::kOk;
  }
  PITH_TRY(tensor.own(allocator, error));
  std::memcpy(tensor.data, stored.values.data(), stored.values.size());
  return Status::kOk;
}

}  // namespace pith::runtime
