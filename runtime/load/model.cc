#include "runtime/load/model.h"
#include "runtime/load/graph.h"

namespace pith::runtime {
namespace {

struct PortDetails {
  Shape shape;
  std::array<const char*, kMaxRank> names;
};

Status read_ports(const flatbuffers::Vector<flatbuffers::Offset<format::Port>>* stored, Pool& memory,
                  std::span<pith_port>& ports, Error& error) {
  std::span<PortDetails> details;
  PITH_TRY(memory.make(size_of(stored), ports, error));
  PITH_TRY(memory.make(size_of(stored), details, error));
  for (int i = 0; i < size_of(stored); ++i) {
    const format::Port& port = *stored->Get(i);
    auto& [shape, names] = details[i];
    if (kernels::element_size(static_cast<Element>(port.type())) == 0 || !read_shape(port.shape(), true, shape)) {
      return error.fail(Status::kBadModel, "\"{}\" has an impossible type or shape", {text_of(port.name())});
    }
    for (int axis = 0; axis < kMaxRank; ++axis) {
      names[axis] = axis < size_of(port.dimension_names()) ? text_of(port.dimension_names()->Get(axis)) : "";
    }
    ports[i] = {text_of(port.name()),
                static_cast<pith_type>(port.type()),
                port.shape() != nullptr ? shape.rank : -1,
                shape.begin(),
                names.data(),
                {-1, i}};
  }
  return Status::kOk;
}

Status read_picture(const format::Picture& stored, pith_picture_options& options, Error& error) {
  if (!is_valid(stored.fit()) || size_of(stored.mean()) != 3 || size_of(stored.deviation()) != 3) {
    return error.fail(Status::kBadModel, "the model's picture settings are damaged");
  }
  options = {.size = sizeof(options),
             .fit = static_cast<pith_fit>(stored.fit()),
             .bgr = stored.bgr() ? 1 : 0,
             .scale = stored.scale(),
             .margin = stored.margin(),
             .crop_fraction = stored.crop_fraction()};
  std::ranges::copy(span_of(stored.mean()), options.mean);
  std::ranges::copy(span_of(stored.deviation()), options.deviation);
  return Status::kOk;
}

Status read_voxels(const format::Voxels& stored, pith_voxel_options& options, Error& error) {
  if (size_of(stored.size()) != 3 || size_of(stored.range()) != 6)
    return error.fail(Status::kBadModel, "the model's voxel settings are damaged");
  options = {sizeof(options), {}, {}, stored.max_points(), stored.max_voxels(), stored.columns(), stored.xyz() ? 1 : 0};
  std::ranges::copy(span_of(stored.size()), options.voxel_size);
  std::ranges::copy(span_of(stored.range()), options.range);
  return Status::kOk;
}

Status load_main_graph(pith_model& model, Error& error) {
  std::span<Element> types;
  PITH_TRY(model.memory.make(std::ssize(model.inputs), types, error));
  std::ranges::transform(model.inputs, types.begin(),
                         [](const pith_port& port) { return static_cast<Element>(port.type); });
  kernels::Threads one_thread;
  const kernels::Machine machine = {model.cpu, &one_thread};
  const Constants constants(model.container, model.file, model.cpu, model.memory, error);
  constexpr int64_t kSpareOperands = 1 << 17;  // Outputs take no room in the file, and one Split can have many.
  LoadContext context = {*model.container.model,
                         constants,
                         machine,
                         model.memory,
                         error,
                         model.container.graph_bytes / 4 + kSpareOperands,
                         model.ops};
  PITH_TRY(load_graph(context, *model.container.model->graph(), types, model.program));

  const auto has_its_type = [&](const pith_port& port, int32_t value) {
    return static_cast<Element>(port.type) == model.program.tensors[value].type;
  };
  if (!std::ranges::equal(model.outputs, model.program.outputs, has_its_type))
    return error.fail(Status::kBadModel, "the model's outputs do not match its graph");
  for (size_t i = 0; i < model.outputs.size(); ++i)
    model.outputs[i].source = source_of(model.program, model.program.outputs[i]);
  return Status::kOk;
}

}  // namespace

}  // namespace pith::runtime

pith::runtime::Status pith_model::load(std::span<const std::byte> bytes, pith::runtime::Error& error) {
  using namespace pith::runtime;
  PITH_TRY(open_container(bytes, memory, container, error));
  PITH_TRY(read_ports(container.model->inputs(), memory, inputs, error));
  PITH_TRY(read_ports(container.model->outputs(), memory, outputs, error));
  if (container.model->picture() != nullptr)
    PITH_TRY(read_picture(*container.model->picture(), picture.emplace(), error));
  if (container.model->voxels() != nullptr) PITH_TRY(read_voxels(*container.model->voxels(), voxels.emplace(), error));
  return load_main_graph(*this, error);
}
