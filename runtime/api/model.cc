#include "runtime/load/model.h"

#include "runtime/api/arguments.h"
#include "runtime/plan/methods.h"
#include "runtime/platform/float_mode.h"

namespace pith::runtime {
namespace {

// Opens `path`, or `bytes` if that is null.
Status open_model(const char* path, std::span<const std::byte> bytes, const pith_model_options* given,
                  pith_model** result, Error& error) {
  PITH_TRY(require_pointer(static_cast<void*>(result), "model", error));
  *result = nullptr;
  PITH_TRY(require_pointer(path != nullptr ? static_cast<const void*>(path) : bytes.data(), "path` or `data", error));
  pith_model_options options;
  PITH_TRY(read_options(given, options, error));
  const pith_allocator allocator = options.allocator != nullptr ? *options.allocator : system_allocator();
  if (allocator.allocate == nullptr || allocator.release == nullptr)
    return error.fail(Status::kBadArgument, "the allocator lacks a function");
  const int limit = raw_value(options.isa_limit);
  if (limit < PITH_ISA_BEST || limit > PITH_ISA_AVX512)
    return error.fail(Status::kBadArgument, "`isa_limit` cannot be {}", {limit});
  if (const char* missing = kernels::missing_instructions())
    return error.fail(Status::kUnsupported, "this processor lacks {}", {missing});

  auto* model = create<pith_model>(allocator, allocator, options.memory_limit);
  if (model == nullptr) return error.fail(Status::kOutOfMemory, "out of memory");
  const FloatMode float_mode(Denormals::kKeep);  // A weight or a bound may be one.
  model->cpu =
      limit == PITH_ISA_BEST ? kernels::detect_cpu() : kernels::detect_cpu(static_cast<kernels::Isa>(limit - 1));
  Status status = Status::kOk;
  if (path != nullptr && options.no_mmap != 0) {
    status = model->meter.explain(read_file(path, model->memory, bytes, error), error);
  } else if (path != nullptr) {
    status = model->file.open(path, model->allocator(), error);
    bytes = model->file.bytes();
  }
  if (status == Status::kOk) {
    status = model->meter.explain(model->load(bytes, options, error), error);
    if (status != Status::kOk && path != nullptr) error.prepend("\"{}\": ", {path});
  }
  if (status == Status::kOk) {
    *result = model;
  } else {
    pith_model_close(model);
  }
  return status;
}

int32_t find_port(std::span<const pith_port> ports, const char* name) {
  for (size_t i = 0; name != nullptr && i < ports.size(); ++i) {
    if (std::strcmp(ports[i].name, name) == 0) return static_cast<int32_t>(i);
  }
  return -1;
}

const format::Property* property(const pith_model* model, size_t index) {
  if (model == nullptr || index >= static_cast<size_t>(size_of(model->container.model->metadata()))) return nullptr;
  return model->container.model->metadata()->Get(static_cast<flatbuffers::uoffset_t>(index));
}

Element element_of(const pith_type& type) { return static_cast<Element>(std::clamp(raw_value(type), 0, 255)); }

}  // namespace
}  // namespace pith::runtime

using namespace pith::runtime;

const char* pith_version() { return PITH_VERSION; }
uint32_t pith_core_count() { return std::min(pith::kernels::physical_cores(), usable_cores()); }
const char* pith_type_name(pith_type type) {
  return pith_type_size(type) > 0 ? type_name(element_of(type)) : "unknown";
}
size_t pith_type_size(pith_type type) { return static_cast<size_t>(pith::kernels::element_size(element_of(type))); }

pith_status pith_model_open(const char* path, const pith_model_options* options, pith_model** model,
                            pith_error* error) {
  Error report(error);
  return to_c(open_model(path, {}, options, model, report));
}

pith_status pith_model_open_memory(const void* data, size_t bytes, const pith_model_options* options,
                                   pith_model** model, pith_error* error) {
  Error report(error);
  return to_c(
      open_model(nullptr, {static_cast<const std::byte*>(data), data != nullptr ? bytes : 0}, options, model, report));
}

void pith_model_close(pith_model* model) {
  if (model != nullptr && model->owners.fetch_sub(1) == 1) destroy(model->meter.source(), model);
}

size_t pith_model_input_count(const pith_model* model) { return model != nullptr ? model->inputs.size() : 0; }
size_t pith_model_output_count(const pith_model* model) { return model != nullptr ? model->outputs.size() : 0; }

const pith_port* pith_model_input(const pith_model* model, size_t index) {
  return index < pith_model_input_count(model) ? &model->inputs[index] : nullptr;
}

const pith_port* pith_model_optional_input(const pith_model* model, size_t index) {
  return model != nullptr && index < model->defaults.size() ? &model->all_inputs[model->inputs.size() + index]
                                                            : nullptr;
}

int32_t pith_model_find_any_input(const pith_model* model, const char* name) {
  return model != nullptr ? find_port(model->all_inputs, name) : -1;
}

const char* pith_model_fixed_input(const pith_model* model, size_t index) {
  if (model == nullptr || index >= static_cast<size_t>(size_of(model->container.model->fixed_inputs()))) return nullptr;
  return text_of(model->container.model->fixed_inputs()->Get(static_cast<flatbuffers::uoffset_t>(index)));
}

const pith_port* pith_model_output(const pith_model* model, size_t index) {
  return index < pith_model_output_count(model) ? &model->outputs[index] : nullptr;
}

const pith_port* pith_model_declared_output(const pith_model* model, size_t index) {
  return index < pith_model_output_count(model) ? &model->declared_outputs[index] : nullptr;
}

const int64_t* pith_model_output_keys(const pith_model* model, size_t index, size_t* count) {
  const std::span<int64_t> keys =
      index < pith_model_output_count(model) ? model->output_keys[index] : std::span<int64_t>();
  if (count != nullptr) *count = keys.size();
  return keys.data();
}

const pith_provenance* pith_model_provenance(const pith_model* model) {
  return model != nullptr ? &model->provenance : nullptr;
}

int32_t pith_model_find_input(const pith_model* model, const char* name) {
  return model != nullptr ? find_port(model->inputs, name) : -1;
}
int32_t pith_model_find_output(const pith_model* model, const char* name) {
  return model != nullptr ? find_port(model->outputs, name) : -1;
}

const char* pith_model_metadata_key(const pith_model* model, size_t index) {
  return property(model, index) != nullptr ? text_of(property(model, index)->key()) : nullptr;
}

const char* pith_model_metadata(const pith_model* model, const char* key) {
  for (size_t i = 0; key != nullptr && property(model, i) != nullptr; ++i) {
    if (std::strcmp(pith_model_metadata_key(model, i), key) == 0) return text_of(property(model, i)->value());
  }
  return nullptr;
}

size_t pith_model_label_count(const pith_model* model) {
  return model != nullptr ? size_of(model->container.model->labels()) : 0;
}

const char* pith_model_label(const pith_model* model, size_t index) {
  if (index >= pith_model_label_count(model)) return nullptr;
  return text_of(model->container.model->labels()->Get(static_cast<flatbuffers::uoffset_t>(index)));
}

size_t pith_model_layer_count(const pith_model* model) { return model != nullptr ? model->program.nodes.size() : 0; }

const pith_layer* pith_model_layer(const pith_model* model, size_t index) {
  return index < pith_model_layer_count(model) ? &model->program.nodes[index].layer : nullptr;
}

const char* pith_model_op(const pith_model* model, size_t index) {
  for (size_t op = 0; model != nullptr && op < model->ops.size(); ++op) {
    if (model->ops[op] && index-- == 0) return pith::format::EnumNameOp(static_cast<pith::format::Op>(op));
  }
  return nullptr;
}

const char* pith_model_method(const pith_model* model, size_t index) {
  return model != nullptr ? pith::runtime::float_method_name(index, model->layer_traits) : nullptr;
}

const char* pith_model_isa(const pith_model* model) {
  return model != nullptr ? pith::kernels::isa_name(model->cpu.isa) : nullptr;
}

const pith_voxel_options* pith_model_voxel_options(const pith_model* model) {
  return model != nullptr && model->voxels ? &*model->voxels : nullptr;
}

const pith_picture_options* pith_model_picture_options(const pith_model* model) {
  return model != nullptr && model->picture ? &*model->picture : nullptr;
}
