// Locate and Place: a Scatter into zeros, which needs no canvas and writes the layout that its reader wants.
#include <cstring>

#include "kernels/tensor/indexed.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Shape shape_from(const flatbuffers::Vector<int64_t>* list) {
  Shape shape;
  return read_shape(list, false, shape) ? shape : Shape{0};
}

Status check_locate(Call& call) {
  const auto& how = call.as<format::Locate>();
  const Shape view = shape_from(how.view());
  const std::span<const int32_t> permutation = span_of(how.permutation());
  bool fits =
      view.count() > 0 && view.count() == shape_from(how.shape()).count() && std::ssize(permutation) == view.rank;
  for (int axis = 0; axis < view.rank; ++axis) fits = fits && std::ranges::count(permutation, axis) == 1;
  return call.require(fits, "its shape, view and permutation do not fit each other");
}

Status infer_locate(Call& call) {
  const Shape canvas = shape_from(call.as<format::Locate>().shape());
  const Shape& indices = call.input(0).shape;
  if (indices.rank > 0 && !is_known(indices.back())) return Status::kUndecided;
  PITH_TRY(call.require(indices.rank > 0 && indices.back() <= canvas.rank,
                        "indices of shape {} do not fit data of shape {}", {indices, canvas}));
  call.output().shape = {call.product(call.product(indices.slice(0, indices.rank - 1)),
                                      canvas.count(static_cast<int>(indices.back()), canvas.rank))};
  return Status::kOk;
}

Status run_locate(Call& call) {
  const auto& how = call.as<format::Locate>();
  const Shape canvas = shape_from(how.shape());
  const Shape view = shape_from(how.view());
  const Tensor& indices = call.input(0);
  const auto width = static_cast<int>(indices.shape.back());
  const int64_t block = canvas.count(width, canvas.rank);
  std::array<kernels::IndexedAxis, kMaxRank> axes{};
  for (int axis = 0; axis < width; ++axis) axes[axis] = {canvas[axis], canvas.stride(axis)};
  kernels::Walk<1> tuples;
  tuples.add_outer(call.output().count() / block, {0});
  auto* places = call.output().as<int64_t>();
  if (const int64_t wrong =
          kernels::locate_indices(tuples, std::span(axes).first(width), indices.as<int64_t>(), places);
      wrong >= 0)
    return call.fail("index {} is out of range for axis {} of {}",
                     {indices.as<int64_t>()[wrong], wrong % width, canvas});

  int64_t stride = 1;
  for (int axis = view.rank; axis-- > 0;) {
    const int32_t source = span_of(how.permutation())[axis];
    axes[source] = {view[source], stride};
    stride *= view[source];
  }
  kernels::permute_offsets(std::span(axes).first(view.rank), block,
                           std::span(places, static_cast<size_t>(call.output().count())));
  return Status::kOk;
}

Status check_place(Call& call) {
  return call.require(shape_from(call.as<format::Place>().shape()).count() > 0, "its shape is impossible");
}

Status infer_place(Call& call) {
  call.output().shape = shape_from(call.as<format::Place>().shape());
  const Dim updates = call.product(call.input(0).shape);
  const Dim places = call.product(call.input(1).shape);
  return call.require(!conflict(updates, places), "it has {} updates, but its indices select {} elements",
                      {updates, places});
}

Status run_place(Call& call) {
  const Tensor& y = call.output();
  int64_t first = 0;
  if (const Portion* portion = call.portion)
    first = portion->image * portion->whole.output().shape.stride(0) + portion->lines.begin * y.shape.stride(1);
  std::memset(y.data, 0, static_cast<size_t>(y.bytes()));
  kernels::place_within(first, y.count(), call.input(1).integers(), y.element_bytes(), call.input(0).data, y.data);
  return Status::kOk;
}

}  // namespace

extern const Op kLocateOp = {.operands = {kIndex}, .check = check_locate, .infer = infer_locate, .run = run_locate};
extern const Op kPlaceOp = {.operands = {kAnyType, kIndex},
                            .check = check_place,
                            .infer = infer_place,
                            .run = run_place,
                            .reach = [](const Call&, size_t, Lines) { return std::optional(Reach{{}, Reach::kAll}); }};

}  // namespace pith::runtime
