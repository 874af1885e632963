#include "runtime/ops/cache.h"

#include <cstring>

namespace pith::runtime {
namespace {

// Gives the tensor another room along the axis, at `target`, which may be where it is now.
void lay_out(Tensor& tensor, int axis, Dim room, std::byte* target) {
  const Dim old_room = tensor.layout()[axis];
  const int64_t step = tensor.shape.stride(axis) * tensor.element_bytes();
  const int64_t runs =
      tensor.count() > 0 && (target != tensor.data || room != old_room) ? tensor.shape.count(0, axis) : 0;
  for (int64_t i = 0; i < runs; ++i) {
    const int64_t run = room > old_room ? runs - 1 - i : i;
    std::memmove(target + run * room * step, tensor.as<std::byte>() + run * old_room * step,
                 static_cast<size_t>(tensor.shape[axis] * step));
  }
  tensor.data = target;
  tensor.room = room;
  tensor.room_axis = axis;
}

// After a failure the cache is as it was.
Status make_room(const Call& call, Tensor& cache, int axis, Dim length) {
  // The least that it grows by, in rows and at most in bytes: a short answer then fits the room that its prompt got.
  constexpr Dim kSpareRows = 128;
  constexpr int64_t kSpareBytes = int64_t{1} << 20;
  const int64_t step = cache.shape.count(0, axis) * cache.shape.stride(axis) * cache.element_bytes();
  const Dim fitting = cache.data == cache.storage.data() ? cache.storage.capacity() / step : 0;
  if (length <= fitting) {
    const Dim room = cache.layout()[axis];
    if (room < length || room > fitting) lay_out(cache, axis, fitting, cache.storage.data());
    return Status::kOk;
  }
  const Dim spare = std::max(length / 2, std::min(kSpareRows, kSpareBytes / step));
  Buffer larger;
  Error ignored;
  if (larger.reserve(*call.allocator, (length + spare) * step, ignored) != Status::kOk)
    PITH_TRY(larger.reserve(*call.allocator, length * step, *call.error));
  lay_out(cache, axis, larger.capacity() / step, larger.data());
  cache.storage.swap(larger);
  return Status::kOk;
}

}  // namespace

Status grow_in_place(const Call& call, int axis) {
  Tensor& present = call.output();
  Tensor& cache = *present.owner;
  PITH_TRY(make_room(call, cache, axis, present.shape[axis]));
  present.data = cache.data;
  present.room = cache.room;
  present.room_axis = axis;
  return Status::kOk;
}

void close_gaps(Tensor& tensor) {
  if (tensor.room != 0) lay_out(tensor, tensor.room_axis, tensor.shape[tensor.room_axis], tensor.as<std::byte>());
  tensor.room = 0;
}

void show_densely(Tensor& present) {
  if (present.room == 0) return;
  close_gaps(present);
  present.owner->room = present.shape[present.room_axis];
}

}  // namespace pith::runtime
