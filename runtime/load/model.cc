#include "runtime/load/model.h"
#include "runtime/load/graph.h"
#include "runtime/weights/constant.h"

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
    if (port.coded_type() != 0 && port.type() != format::Type::Uint8)
      return error.fail(Status::kBadModel, "\"{}\" has codes that are not bytes", {text_of(port.name())});
    for (int axis = 0; axis < kMaxRank; ++axis) {
      names[axis] = axis < size_of(port.dimension_names()) ? text_of(port.dimension_names()->Get(axis)) : "";
    }
    ports[i] = {text_of(port.name()),
                static_cast<pith_type>(port.type()),
                port.shape() != nullptr ? shape.rank : -1,
                shape.begin(),
                names.data(),
                {-1, i},
                port.coded_type()};
  }
  return Status::kOk;
}

Status read_declared_outputs(pith_model& model, Error& error) {
  std::span<Shape> shapes;
  PITH_TRY(model.memory.make(std::ssize(model.outputs), model.declared_outputs, error));
  PITH_TRY(model.memory.make(std::ssize(model.outputs), shapes, error));
  for (int i = 0; i < std::ssize(model.outputs); ++i) {
    pith_port& port = model.declared_outputs[i] = model.outputs[i];
    const auto* sizes = model.container.model->outputs()->Get(i)->declared_shape();
    if (sizes == nullptr) continue;
    if (size_of(sizes) != port.rank)
      return error.fail(Status::kBadModel, "\"{}\" is declared with another rank than it has", {port.name});
    if (read_shape(sizes, true, shapes[i])) port.shape = shapes[i].begin();  // An exporter may declare anything.
  }
  return Status::kOk;
}

Status read_output_keys(pith_model& model, Error& error) {
  PITH_TRY(model.memory.make(std::ssize(model.outputs), model.output_keys, error));
  for (int i = 0; i < std::ssize(model.outputs); ++i) {
    const auto* keys = model.container.model->outputs()->Get(i)->keys();
    if (size_of(keys) == 0) continue;
    PITH_TRY(model.memory.make(size_of(keys), model.output_keys[i], error));
    std::memcpy(model.output_keys[i].data(), keys->Data(),
                model.output_keys[i].size_bytes());  // They may be unaligned.
  }
  return Status::kOk;
}

pith_provenance read_provenance(const format::Provenance& stored) {
  return {text_of(stored.producer()),          text_of(stored.domain()),
          text_of(stored.description()),       text_of(stored.graph_name()),
          text_of(stored.graph_description()), stored.version()};
}

Status read_picture(const format::Picture& stored, pith_picture_options& options, pith_picture_sizes& sizes,
                    Error& error) {
  sizes = {sizeof(sizes),         stored.width(),    stored.height(),     stored.shortest_side(),
           stored.longest_side(), stored.multiple(), stored.least_width()};
  const int32_t least =
      sizes.width | sizes.height | sizes.shortest_side | sizes.longest_side | sizes.multiple | sizes.least_width;
  if (!is_valid(stored.fit()) || size_of(stored.mean()) != 3 || size_of(stored.deviation()) != 3 || least < 0) {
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

Status read_inputs(pith_model& model, Error& error) {
  const auto* ports = model.container.model->inputs();
  PITH_TRY(read_ports(ports, model.memory, model.all_inputs, error));
  int required = 0;
  while (required < size_of(ports) && ports->Get(required)->default_value() == nullptr) ++required;
  model.inputs = model.all_inputs.first(required);
  std::span<StoredConstant> stored;
  PITH_TRY(model.memory.make(size_of(ports) - required, stored, error));
  PITH_TRY(model.memory.make(size_of(ports) - required, model.defaults, error));
  for (int i = required; i < size_of(ports); ++i) {
    const format::Constant* constant = ports->Get(i)->default_value();
    Tensor& value = model.defaults[i - required];
    if (constant != nullptr)
      PITH_TRY(describe_constant(*constant, model.container.weights, stored[i - required], value, error));
    if (constant == nullptr || value.type != static_cast<Element>(model.all_inputs[i].type))
      return error.fail(Status::kBadModel, "input \"{}\" lacks a default value of its type",
                        {model.all_inputs[i].name});
    PITH_TRY(decode_constant(model.cpu, model.allocator(), value, error));
  }
  return Status::kOk;
}

Status load_main_graph(pith_model& model, const pith_model_options& options, WeightStore& store, Error& error) {
  std::span<Element> types;
  PITH_TRY(model.memory.make(std::ssize(model.all_inputs), types, error));
  std::ranges::transform(model.all_inputs, types.begin(),
                         [](const pith_port& port) { return static_cast<Element>(port.type); });
  kernels::Threads one_thread;
  const kernels::Machine machine = {model.cpu, &one_thread};
  constexpr int64_t kSpareOperands = 1 << 17;  // Outputs take no room in the file, and one Split can have many.
  LoadContext context = {*model.container.model,
                         model.container.weights,
                         model.file,
                         store,
                         machine,
                         model.memory,
                         error,
                         std::ssize(model.container.graph) / 4 + kSpareOperands,
                         model.ops,
                         options};
  PITH_TRY(load_graph(context, *model.container.model->graph(), types, model.program));
  model.layer_traits = context.layer_traits;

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

pith::runtime::Status pith_model::load(std::span<const std::byte> bytes, const pith_model_options& options,
                                       pith::runtime::Error& error) {
  using namespace pith::runtime;
  PITH_TRY(open_container(bytes, memory, container, error));
  PITH_TRY(read_inputs(*this, error));
  PITH_TRY(read_ports(container.model->outputs(), memory, outputs, error));
  if (container.model->picture() != nullptr)
    PITH_TRY(read_picture(*container.model->picture(), picture.emplace(), picture_sizes, error));
  if (container.model->voxels() != nullptr) PITH_TRY(read_voxels(*container.model->voxels(), voxels.emplace(), error));
  if (container.model->provenance() != nullptr) provenance = read_provenance(*container.model->provenance());
  const char* cache_path = options.cache_path;
  WeightStore store(memory, cache_path != nullptr);
  if (cache_path != nullptr)
    PITH_TRY(cache.read(cache_path, options.no_mmap == 0, digest_of(container), cpu, store, allocator(), error));
  PITH_TRY(load_main_graph(*this, options, store, error));
  PITH_TRY(read_declared_outputs(*this, error));
  PITH_TRY(read_output_keys(*this, error));
  if (cache_path != nullptr) cache.update(cache_path, store, allocator());
  return Status::kOk;
}
