// The part of Execution that spares copies between nodes, by choosing where a tensor lies.
//
// - A part of a Concat is made where it belongs in the whole, and the Concat passes over it.
// - What a Split or a Slice gives is left where it is in their input.
// - A Gather of rows that only a Linear reads does not run. The layer reads them through the list.
//
// In each case a tensor lies in the extent of another, its host, which lasts until all in it have been read. Such
// a tensor is dense if the axes before the one that is cut have size 1, and then any op can write and read it.
// Otherwise it has the whole's `room` along that axis, and every op that touches it has to take that.
//
// All this depends on sizes, so it is chosen with each plan of the arena. It changes no result.
#include "runtime/execute/execution.h"

namespace pith::runtime {
namespace {

// Points `part` at a stretch of `whole`, and returns the bytes before it.
int64_t lay_within(const Tensor& whole, Stretch stretch, Tensor& part) {
  if (whole.shape.count(0, stretch.axis) > 1) part.room = whole.shape[stretch.axis], part.room_axis = stretch.axis;
  return stretch.start * whole.shape.stride(stretch.axis) * whole.element_bytes();
}

}  // namespace

uint32_t Execution::layouts_of(int index) const {
  const Op& op = *program_->nodes[index].op;
  return op.layouts != nullptr && steps_[index].has_work ? op.layouts(steps_[index].call) : 0;
}

void Execution::place_plainly(int index) {
  const Node& node = program_->nodes[index];
  for (int value = node.first_output; value < node.first_output + node.output_count; ++value) {
    if (program_->values[value].location != Location::kArena) continue;
    Slot& slot = slots_[value];
    slot.holds_extent = false;
    slot.place = {.host = value, .last_use = program_->values[value].last_use};
    slot.tensor.room = 0;
  }
}

bool Execution::touches_chosen_place(int index) const {
  const Node& node = program_->nodes[index];
  return std::ranges::any_of(slots_.subspan(node.first_output, node.output_count),
                             [](const Slot& slot) { return slot.place.is_chosen; }) ||
         std::ranges::any_of(node.inputs, [&](int32_t input) {
           return input >= 0 && slots_[program_->values[input].root].place.is_chosen;
         });
}

void Execution::find_readers(int index) {
  const Node& node = program_->nodes[index];
  const uint32_t layouts = layouts_of(index);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] < 0 || node.op->has(kReadsOnlyShape)) continue;
    if (!node.op->has(kView)) ++slots_[program_->values[node.inputs[i]].root].place.readers;
    if ((layouts & kJoins) != 0) continue;
    Place& place = slots_[node.inputs[i]].place;
    place.needs_even_pixels = true;
    place.needs_dense = place.needs_dense || i > 0 || (layouts & kReadsWithRoom) == 0;
  }
}

bool Execution::can_lie_within(int value, const Tensor& whole, int axis) const {
  const Place& place = slots_[value].place;
  if (program_->values[value].location != Location::kArena || place.is_chosen || slots_[value].tensor.count() == 0)
    return false;
  return whole.shape.count(0, axis) == 1 || (axis == whole.rank() - 1 ? !place.needs_dense : !place.needs_even_pixels);
}

void Execution::place_parts(int index, int end) {
  const Node& node = program_->nodes[index];
  const Call& call = steps_[index].call;
  Slot& whole = slots_[node.first_output];
  if (program_->values[node.first_output].location != Location::kArena || whole.tensor.room != 0) return;
  Stretch stretch = node.op->stretch(call);
  const bool is_dense = whole.tensor.shape.count(0, stretch.axis) == 1;
  const auto can_be_made_there = [&](int32_t input) {
    const int root = program_->values[input].root;
    return can_lie_within(root, whole.tensor, stretch.axis) && slots_[root].place.last_use == index &&
           (is_dense || (root == input && stretch.axis == whole.tensor.rank() - 1 &&
                         (layouts_of(source_of(*program_, root).layer) & kWritesWithRoom) != 0));
  };
  // A reader that takes the parts never needs the whole. Nor does a chain, but that has to copy their lines.
  if (next_reads_parts(index) ||
      (!std::ranges::all_of(node.inputs, can_be_made_there) && chain_of(index, end).shorten() > 1))
    return;
  for (const int32_t input : node.inputs) {
    if (can_be_made_there(input)) {
      const int root = program_->values[input].root;
      Place& place = slots_[root].place;
      place.host = whole.place.host;
      place.offset = whole.place.offset + lay_within(whole.tensor, stretch, slots_[root].tensor);
      place.is_chosen = whole.place.is_chosen = true;
    }
    stretch.start += slots_[input].tensor.shape[stretch.axis];
  }
}

// `offset` is into the first input of the node that makes it, whose host is given.
void Execution::make_view(int value, int host, int64_t offset) {
  Place& place = slots_[value].place;
  place.host = host;
  place.offset = offset;
  place.is_chosen = place.is_view = true;
  if (host != kNoHost) slots_[host].place.last_use = std::max(slots_[host].place.last_use, place.last_use);
}

void Execution::place_rows(int index) {
  const Node& node = program_->nodes[index];
  const Call& gather = steps_[index].call;
  const Place& place = slots_[node.first_output].place;
  if (place.host != node.first_output || place.readers != 1 || !program_->values[node.inputs[1]].follows_shapes ||
      (layouts_of(place.last_use) & kReadsRowList) == 0)
    return;
  Call& reader = steps_[place.last_use].call;
  const Shape& source = gather.input(0).shape;
  // Otherwise the Gather runs, and counts from the end or names the index.
  const auto is_plain = [&](int64_t row) { return row >= 0 && row < source[source.rank - 2]; };
  if (program_->values[program_->nodes[place.last_use].inputs[0]].root != node.first_output ||
      reader.input(0).shape.back() != source.back() || !std::ranges::all_of(gather.input(1).integers(), is_plain))
    return;
  reader.parts = gather.inputs.first(1);
  reader.row_list = &gather.input(1);
  make_view(node.first_output, host_of(node.inputs[0]), 0);
}

void Execution::place_views(int index) {
  constexpr int64_t kLeastShare = 4;  // A view that is less than one over this of its whole may not keep that alive.
  const Node& node = program_->nodes[index];
  const Tensor& whole = steps_[index].call.input(0);
  const int host = host_of(node.inputs[0]);
  Stretch stretch = node.op->stretch(steps_[index].call);
  for (int value = node.first_output; stretch.axis >= 0 && value < node.first_output + node.output_count; ++value) {
    Slot& slot = slots_[value];
    const bool is_cheap = host == kNoHost || slot.place.last_use <= slots_[host].place.last_use ||
                          kLeastShare * slot.tensor.count() >= whole.count();
    if (is_cheap && can_lie_within(value, whole, stretch.axis))
      make_view(value, host, lay_within(whole, stretch, slot.tensor));
    stretch.start += slot.tensor.shape[stretch.axis];
  }
}

void Execution::choose_places(const Stage& stage) {
  for (int i = stage.begin; i < stage.end; ++i) find_readers(i);
  // Backwards, so that the parts of a part go straight into the outermost whole.
  for (int i = stage.end; i-- > stage.begin;) {
    if ((layouts_of(i) & kJoins) != 0) place_parts(i, stage.end);
  }
  for (int i = stage.begin; i < stage.end; ++i) {
    const Op& op = *program_->nodes[i].op;
    const uint32_t layouts = layouts_of(i);
    if ((layouts & kListsRows) != 0) place_rows(i);
    if (op.stretch != nullptr && steps_[i].has_work && (layouts & kJoins) == 0) place_views(i);
  }
}

// Their input may be the app's, or a buffer that has grown since the last run.
void Execution::point_views(int index) {
  const Node& node = program_->nodes[index];
  for (Slot& slot : slots_.subspan(node.first_output, node.output_count)) {
    if (slot.place.is_view) slot.tensor.data = steps_[index].call.input(0).as<std::byte>() + slot.place.offset;
  }
}

}  // namespace pith::runtime
