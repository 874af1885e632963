// Gather and Scatter, in their three ways of indexing.
#include <cstring>

#include "kernels/tensor/indexed.h"
#include "runtime/ops/axes.h"
#include "runtime/weights/constant.h"

namespace pith::runtime {
namespace {

using format::Indexing;

// What the indices select: `outer` times, a slice of x apart, `count` blocks of `block` elements.
struct Selection {
  Indexing indexing;
  int axis;
  int64_t outer;
  int64_t count;
  int64_t block;
};

Status append(const Call& call, Shape& shape, const Shape& more) {
  PITH_TRY(require_rank_fits(call, shape.rank + more.rank));
  for (const Dim size : more) shape.push_back(size);
  return Status::kOk;
}

// The shape of what is gathered, or of the updates that are scattered.
Status selected_shape(const Call& call, Indexing indexing, int given_axis, Shape& result) {
  const Shape& x = call.input(0).shape;
  const Shape& indices = call.input(1).shape;
  int axis = 0;
  PITH_TRY(resolve_axis(call, given_axis, x.rank, axis));
  if (indexing == Indexing::Slices) {
    result = x.slice(0, axis);
    PITH_TRY(append(call, result, indices));
    return append(call, result, x.slice(axis + 1, x.rank));
  }
  if (indexing == Indexing::Elements) {
    bool fits = indices.rank == x.rank;
    for (int i = 0; fits && i < x.rank; ++i) fits = i == axis || !is_known(x[i]) || indices[i] <= x[i];
    result = indices;
    return call.require(fits, "indices of shape {} do not fit data of shape {}", {indices, x});
  }
  if (indices.rank <= axis || indices.back() > x.rank - axis || conflict(indices.slice(0, axis), x.slice(0, axis))) {
    return call.fail("indices of shape {} do not fit data of shape {}", {indices, x});
  }
  if (!is_known(indices.back())) return Status::kUndecided;
  result = indices.slice(0, indices.rank - 1);
  return append(call, result, x.slice(axis + static_cast<int>(indices.back()), x.rank));
}

Selection selection_of(const Call& call, Indexing indexing, int given_axis) {
  const Shape& x = call.input(0).shape;
  const Shape& indices = call.input(1).shape;
  const int axis = positive_axis(given_axis, x.rank);
  if (indexing == Indexing::Slices) return {indexing, axis, x.count(0, axis), indices.count(), x.stride(axis)};
  if (indexing == Indexing::Elements) return {indexing, axis, 1, indices.count(), 1};
  return {indexing, axis, 1, indices.count(0, indices.rank - 1),
          x.count(axis + static_cast<int>(indices.back()), x.rank)};
}

// The offsets that do not come from the indices: those of the other axes of an element, or of a tuple's batch.
kernels::Walk<1> bases_of(const Call& call, const Selection& selection) {
  const Shape& x = call.input(0).shape;
  const Shape& indices = call.input(1).shape;
  const int axes = selection.indexing == Indexing::Tuples ? indices.rank - 1 : indices.rank;
  kernels::Walk<1> walk;
  for (int i = axes - 1; i >= 0; --i) {
    const bool counts = selection.indexing == Indexing::Elements
                            ? i != selection.axis
                            : selection.indexing == Indexing::Tuples && i < selection.axis;
    walk.add_outer(indices[i], {counts ? x.stride(i) : 0});
  }
  return walk;
}

// Checks every index, and leaves the offsets in scratch memory.
Status find_offsets(const Call& call, std::span<int64_t>& offsets) {
  const auto& selection = call.kept<Selection>();
  const Shape& x = call.input(0).shape;
  const Tensor& indices = call.input(1);
  const int width = selection.indexing == Indexing::Tuples ? static_cast<int>(indices.shape.back()) : 1;
  offsets = {reinterpret_cast<int64_t*>(call.scratch), static_cast<size_t>(selection.count)};
  std::array<kernels::IndexedAxis, kMaxRank> axes{};
  for (int part = 0; part < width; ++part) axes[part] = {x[selection.axis + part], x.stride(selection.axis + part)};
  const int64_t wrong = kernels::locate_indices(bases_of(call, selection), std::span(axes).first(width),
                                                indices.as<int64_t>(), offsets.data());
  if (wrong < 0) return Status::kOk;
  return call.fail("index {} is out of range for axis {} of {}",
                   {indices.as<int64_t>()[wrong], selection.axis + wrong % width, x});
}

template <typename Table>
Status prepare(Call& call) {
  const auto& selection = call.kept<Selection>() =
      selection_of(call, call.as<Table>().indexing(), call.as<Table>().axis());
  call.scratch_bytes = kernels::padded_bytes<int64_t>(selection.count);
  return Status::kOk;
}

// Calls move(offsets, part of the indexed tensor, part of the selected one) for each outer slice.
template <typename Move>
Status for_slices(const Call& call, const Tensor& indexed, const Tensor& selected, const Move& move) {
  const auto& selection = call.kept<Selection>();
  std::span<int64_t> offsets;
  PITH_TRY(find_offsets(call, offsets));
  const int64_t indexed_step = indexed.bytes() / selection.outer;
  const int64_t selected_step = selected.bytes() / selection.outer;
  for (int64_t i = 0; i < selection.outer; ++i) {
    move(offsets, selection.block, indexed.as<std::byte>() + i * indexed_step,
         selected.as<std::byte>() + i * selected_step);
  }
  return Status::kOk;
}

Status check_gather(Call& call) {
  return call.require(is_valid(call.as<format::Gather>().indexing()), "its indexing is unknown");
}

Status infer_gather(Call& call) {
  return selected_shape(call, call.as<format::Gather>().indexing(), call.as<format::Gather>().axis(),
                        call.output().shape);
}

// A narrow table stays as the file has it.
Status load_gather(Call& call, Loading& loading) {
  StoredConstant* table = call.input(0).stored;
  if (table == nullptr || !table->narrow || table->blocks != nullptr) return Status::kOk;
  table->is_read_in_place = true;
  loading.packed = &*table->narrow;
  loading.absorbed = 1;
  loading.kernel = "narrow table";
  return Status::kOk;
}

Status gather_narrow(const Call& call, const kernels::NarrowMatrix& table) {
  const auto& selection = call.kept<Selection>();
  std::span<int64_t> offsets;
  PITH_TRY(find_offsets(call, offsets));
  auto* output = call.output().as<float>();
  for (int64_t slice = 0; slice < call.input(0).count(); slice += call.input(0).count() / selection.outer) {
    for (const int64_t offset : offsets) {
      kernels::widen(call.machine->cpu, table, slice + offset, selection.block, output);
      output += selection.block;
    }
  }
  return Status::kOk;
}

uint32_t gather_layouts(const Call& call) {
  const auto& selection = call.kept<Selection>();
  const Shape& x = call.input(0).shape;
  const bool lists_rows =
      call.packed == nullptr && selection.indexing == Indexing::Slices && selection.axis == x.rank - 2;
  return lists_rows ? kListsRows : 0;
}

Status run_gather(Call& call) {
  // It is a view. An empty input may have the output's address too, but then every index is wrong.
  if (call.output().data == call.input(0).data && call.input(0).count() > 0) return Status::kOk;
  if (call.packed != nullptr) return gather_narrow(call, *static_cast<const kernels::NarrowMatrix*>(call.packed));
  const int64_t element_bytes = call.output().element_bytes();
  if (const auto& selection = call.kept<Selection>(); selection.indexing == Indexing::Elements) {
    const Tensor& table = call.input(0);
    if (kernels::gather_elements(bases_of(call, selection),
                                 {table.shape[selection.axis], table.shape.stride(selection.axis)},
                                 call.input(1).as<int64_t>(), element_bytes, table.data, call.output().data))
      return Status::kOk;  // Otherwise the general way names the index.
  }
  return for_slices(call, call.input(0), call.output(),
                    [&](std::span<int64_t> offsets, int64_t block, std::byte* x, std::byte* y) {
                      kernels::gather(offsets, block, element_bytes, x, y);
                    });
}

Status check_scatter(Call& call) {
  const auto& scatter = call.as<format::Scatter>();
  PITH_TRY(call.require(is_valid(scatter.indexing()) && is_valid(scatter.kind()), "its indexing or kind is unknown"));
  if (scatter.kind() == format::ScatterKind::Replace || (type_bit(call.input(0).type) & kNumber) != 0)
    return Status::kOk;
  return call.error->fail(Status::kUnsupported, "cannot combine elements of type {}", {call.input(0).type});
}

Status infer_scatter(Call& call) {
  call.output().shape = call.input(0).shape;
  Shape expected;
  const Status status =
      selected_shape(call, call.as<format::Scatter>().indexing(), call.as<format::Scatter>().axis(), expected);
  if (status != Status::kOk) return status == Status::kUndecided ? Status::kOk : status;
  return call.require(!conflict(expected, call.input(2).shape), "its updates have shape {}, but its indices select {}",
                      {call.input(2).shape, expected});
}

Status run_scatter(Call& call) {
  const Tensor& y = call.output();
  const auto kind = static_cast<kernels::ScatterKind>(call.as<format::Scatter>().kind());
  if (y.data != call.input(0).data) std::memcpy(y.data, call.input(0).data, static_cast<size_t>(y.bytes()));
  return for_slices(call, y, call.input(2),
                    [&](std::span<int64_t> offsets, int64_t block, std::byte* target, std::byte* updates) {
                      kernels::scatter(kind, offsets, block, y.type, updates, target);
                    });
}

}  // namespace

extern const Op kGatherOp = {.operands = {kAnyType | kStaysStored, kIndex},
                             .traits = kMovesElements,
                             .state_bytes = sizeof(Selection),
                             .check = check_gather,
                             .infer = infer_gather,
                             .load = load_gather,
                             .prepare = prepare<format::Gather>,
                             .run = run_gather,
                             .layouts = gather_layouts};
extern const Op kScatterOp = {.operands = {kAnyType | kMayOverwrite, kIndex, kAnyType | kLikeFirst},
                              .state_bytes = sizeof(Selection),
                              .check = check_scatter,
                              .infer = infer_scatter,
                              .prepare = prepare<format::Scatter>,
                              .run = run_scatter};

}  // namespace pith::runtime
