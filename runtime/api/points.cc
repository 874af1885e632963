// Point clouds: the voxeliser on its own, and as a way to set a session's inputs.
#include <cmath>

#include "kernels/tensor/cast.h"
#include "kernels/voxel/voxelize.h"
#include "runtime/api/session.h"
#include "runtime/platform/float_mode.h"

struct pith_voxelizer {
  pith_allocator allocator = pith::runtime::system_allocator();
  pith::runtime::Buffer search;
  pith::runtime::Buffer features;
  pith_voxels result = {};
};

namespace pith::runtime {
namespace {

struct Scan {
  pith_voxel_options options;
  kernels::VoxelGrid grid;
  kernels::Points points;
};

Status read_scan(const pith_voxel_options* given, const float* points, size_t count, Scan& scan, Error& error) {
  constexpr float kMostCells = 1 << 22;
  constexpr int32_t kMostColumns = 1 << 10;
  constexpr int32_t kMost = std::numeric_limits<int32_t>::max();
  if (given == nullptr)
    return error.fail(Status::kBadArgument,
                      "there are no voxel settings: pack the model with --voxel-size, or pass options");
  const pith_voxel_options& options = scan.options;
  PITH_TRY(read_options(given, scan.options, error));
  if (options.columns < 3 || options.columns > kMostColumns)
    return error.fail(Status::kBadArgument, "a point cannot have {} columns", {options.columns});
  if (options.max_points < 1 || options.max_voxels < 1)
    return error.fail(Status::kBadArgument, "the limits on points and voxels must be at least 1");
  scan.grid = {{}, {}, {}, options.max_points, options.max_voxels};
  for (size_t axis = 0; axis < 3; ++axis) {
    const float cells = std::round((options.range[axis + 3] - options.range[axis]) / options.voxel_size[axis]);
    if (!(options.voxel_size[axis] > 0 && cells >= 1 && cells <= kMostCells)) {
      return error.fail(Status::kBadArgument, "the range and the voxel size give no usable grid along {}",
                        {std::array{"x", "y", "z"}[axis]});
    }
    scan.grid.origin[axis] = options.range[axis];
    scan.grid.voxel_size[axis] = options.voxel_size[axis];
    scan.grid.cells[axis] = static_cast<int32_t>(cells);
  }
  if (count > kMost) return error.fail(Status::kBadInput, "{} points are too many", {count});
  scan.points = {points, static_cast<int64_t>(count), options.columns};
  return count > 0 ? require_pointer(points, "points", error) : Status::kOk;
}

Status reserve_floats(Buffer& buffer, const pith_allocator& allocator, const Shape& shape, Error& error) {
  if (!shape.is_possible()) return error.fail(Status::kBadInput, "voxels of shape {} are too large", {shape});
  return buffer.reserve(allocator, shape.count() * int64_t{sizeof(float)}, error);
}

Status run_voxelizer(pith_voxelizer* self, const pith_voxel_options* options, const float* points, size_t count,
                     const pith_voxels** result, Error& error) {
  PITH_TRY(require_pointer(self, "voxelizer", error));
  PITH_TRY(require_pointer(static_cast<void*>(result), "voxels", error));
  Scan scan = {};
  PITH_TRY(read_scan(options, points, count, scan, error));
  PITH_TRY(self->search.reserve(self->allocator, kernels::voxelize_bytes(scan.grid, scan.points.count), error));
  const kernels::Voxels voxels = kernels::voxelize(scan.grid, scan.points, self->search.data());
  PITH_TRY(reserve_floats(self->features, self->allocator, {voxels.count, scan.grid.most_points, scan.points.columns},
                          error));
  auto* stacked = reinterpret_cast<float*>(self->features.data());
  kernels::stack_points(voxels, scan.points, scan.grid.most_points, scan.points.columns, stacked);
  auto* cells = const_cast<int32_t*>(voxels.cells);
  for (int64_t i = 0; scan.options.xyz != 0 && i < voxels.count; ++i) std::swap(cells[3 * i], cells[3 * i + 2]);
  *result = &(self->result = {static_cast<size_t>(voxels.count), stacked, cells, voxels.sizes, voxels.of_points});
  return Status::kOk;
}

// The numbers of the inputs that take each part of the voxels, or -1.
struct VoxelInputs {
  int coordinates = -1;
  int features = -1;
  int sizes = -1;
};

// OpenPCDet keeps coordinates as floats, so a name may have to tell them from features.
bool takes_coordinates(const pith_port& port) {
  const bool is_whole = port.type == PITH_INT32 || port.type == PITH_INT64;
  return port.rank == 2 &&
         (is_whole || std::strstr(port.name, "coor") != nullptr || std::strstr(port.name, "indices") != nullptr);
}

Status find_voxel_inputs(const pith_model& model, VoxelInputs& found, Error& error) {
  for (int i = 0; i < std::ssize(model.inputs); ++i) {
    const pith_port& port = model.inputs[i];
    if (port.rank < 1 || port.rank > 3 || port.shape[0] >= 0) continue;
    int& slot = takes_coordinates(port) ? found.coordinates : port.rank == 1 ? found.sizes : found.features;
    if (slot >= 0)
      return error.fail(Status::kBadInput,
                        "cannot tell which of \"{}\" and \"{}\" takes the voxels: set them one by one",
                        {model.inputs[slot].name, port.name});
    slot = i;
  }
  if (found.coordinates >= 0 && found.features >= 0) return Status::kOk;
  return error.fail(Status::kBadInput, "the model does not take voxels: it has no {} input with a free number of rows",
                    {found.features < 0 ? "features" : "coordinates"});
}

Status set_converted(pith_session& session, int index, const Shape& shape, Element type, const void* data) {
  const auto wanted = static_cast<Element>(session.model.inputs[index].type);
  PITH_TRY(session.make_input(index, wanted, shape));
  kernels::Threads one_thread;
  kernels::cast({session.model.cpu, &one_thread}, shape.count(), type, data, wanted,
                session.execution.input(index).data);
  return Status::kOk;
}

Status set_features(pith_session& session, int index, const Scan& scan, const kernels::Voxels& voxels) {
  Error& error = session.environment.error;
  const pith_port& port = session.model.inputs[index];
  const int64_t features = port.shape[port.rank - 1] >= 0 ? port.shape[port.rank - 1] : scan.points.columns;
  if (features > scan.points.columns)
    return error.fail(Status::kBadInput, "input \"{}\" takes {} features, but a point has {} columns",
                      {port.name, features, scan.points.columns});
  const Shape shape =
      port.rank == 2 ? Shape{voxels.count, features} : Shape{voxels.count, scan.grid.most_points, features};
  Buffer& memory = session.environment.workspaces[1];
  PITH_TRY(reserve_floats(memory, session.allocator(), shape, error));
  auto* values = reinterpret_cast<float*>(memory.data());
  if (port.rank == 2) {
    kernels::average_points(voxels, scan.points, features, values);
  } else {
    kernels::stack_points(voxels, scan.points, scan.grid.most_points, features, values);
  }
  return set_converted(session, index, shape, Element::kFloat32, values);
}

Status set_coordinates(pith_session& session, int index, const Scan& scan, const kernels::Voxels& voxels) {
  const Shape shape = {voxels.count, session.model.inputs[index].shape[1] == 3 ? 3 : 4};
  Buffer& memory = session.environment.workspaces[1];
  PITH_TRY(reserve_floats(memory, session.allocator(), shape, session.environment.error));
  auto* next = reinterpret_cast<int32_t*>(memory.data());
  for (const int32_t* cell = voxels.cells; cell != voxels.cells + 3 * voxels.count; cell += 3) {
    if (shape[1] == 4) *next++ = 0;
    next = scan.options.xyz != 0 ? std::reverse_copy(cell, cell + 3, next) : std::copy_n(cell, 3, next);
  }
  return set_converted(session, index, shape, Element::kInt32, memory.data());
}

// Null unless there is just one input that raw points could be meant for.
const pith_port* raw_points_input(const pith_model& model) {
  const pith_port* found = nullptr;
  for (const pith_port& port : model.inputs) {
    if (port.rank < 1 || port.rank > 3 || std::count(port.shape, port.shape + port.rank, -1) == 0) continue;
    if (found != nullptr || port.type != PITH_FLOAT32 || port.rank == 1 || port.shape[port.rank - 2] >= 0)
      return nullptr;
    found = &port;
  }
  const bool is_points =
      found != nullptr && found->shape[found->rank - 1] >= 3 && found->shape[found->rank - 1] <= INT16_MAX;
  return is_points ? found : nullptr;
}

Status set_points(pith_session& session, const float* points, size_t count, const pith_voxel_options* options) {
  Error& error = session.environment.error;
  if (const pith_port* port = raw_points_input(session.model);
      port != nullptr && options == nullptr && !session.model.voxels) {
    const int64_t shape[] = {1, static_cast<int64_t>(count), port->shape[port->rank - 1]};
    Shape sizes;
    PITH_TRY(read_input_shape(std::end(shape) - port->rank, port->rank, points != nullptr, sizes, error));
    return set_converted(session, static_cast<int>(port - session.model.inputs.data()), sizes, Element::kFloat32,
                         points);
  }
  Scan scan = {};
  VoxelInputs inputs;
  PITH_TRY(
      read_scan(options != nullptr ? options : pith_model_voxel_options(&session.model), points, count, scan, error));
  PITH_TRY(find_voxel_inputs(session.model, inputs, error));
  session.input_is_set[inputs.coordinates] = false;  // After a failure, half of an old scan must not run.
  Buffer& memory = session.environment.workspaces[0];
  PITH_TRY(memory.reserve(session.allocator(), kernels::voxelize_bytes(scan.grid, scan.points.count), error));
  const kernels::Voxels voxels = kernels::voxelize(scan.grid, scan.points, memory.data());
  PITH_TRY(set_features(session, inputs.features, scan, voxels));
  if (inputs.sizes >= 0) PITH_TRY(set_converted(session, inputs.sizes, {voxels.count}, Element::kInt32, voxels.sizes));
  return set_coordinates(session, inputs.coordinates, scan, voxels);
}

}  // namespace

}  // namespace pith::runtime

using namespace pith::runtime;

int32_t pith_model_point_columns(const pith_model* model) {
  if (model == nullptr) return 0;
  if (model->voxels) return model->voxels->columns;
  const pith_port* port = raw_points_input(*model);
  return port != nullptr ? static_cast<int32_t>(port->shape[port->rank - 1]) : 0;
}

pith_voxelizer* pith_voxelizer_create() { return create<pith_voxelizer>(system_allocator()); }

void pith_voxelizer_destroy(pith_voxelizer* voxelizer) {
  if (voxelizer != nullptr) destroy(system_allocator(), voxelizer);
}

pith_status pith_voxelizer_run(pith_voxelizer* voxelizer, const float* points, size_t count,
                               const pith_voxel_options* options, const pith_voxels** voxels, pith_error* error) {
  const FloatMode float_mode;
  Error report(error);
  return to_c(run_voxelizer(voxelizer, options, points, count, voxels, report));
}

pith_status pith_session_set_points(pith_session* session, const float* points, size_t count,
                                    const pith_voxel_options* options, pith_error* error) {
  const FloatMode float_mode;
  return with_session(session, error, [&] { return set_points(*session, points, count, options); });
}
