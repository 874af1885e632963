// What a session tells of its model: its inputs and outputs, and its metadata.
#include "apps/onnxruntime/session.h"

// A copy, because it may outlive the session.
struct OrtModelMetadata {
  std::string producer;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string, std::less<>> custom;
};

namespace pith::ort {
namespace {

using PortAt = const pith_port* (*)(const pith_model*, size_t);

template <PortAt kPortAt>
const pith_port& port_of(const OrtSession& session, size_t index) {
  const pith_port* port = kPortAt(session.shared->model().get(), index);
  if (port == nullptr) fail(ORT_FAIL, "the model has no input or output ", index);
  return *port;
}

OrtTypeInfo describe(const pith_port& port, const OrtSessionOptions& options) {
  OrtTensorTypeAndShapeInfo info = {.type = to_ort(port.type), .has_shape = port.rank >= 0};
  for (int axis = 0; axis < port.rank; ++axis) {
    const auto given = options.free_sizes.find(port.dimension_names[axis]);
    info.shape.push_back(port.shape[axis] < 0 && given != options.free_sizes.end() ? given->second : port.shape[axis]);
    info.names.emplace_back(info.shape.back() < 0 ? port.dimension_names[axis] : "");
  }
  return {info};
}

template <PortAt kPortAt, bool kAreOutputs = false, typename Count, typename Name, typename Type>
void serve_ports(Count& count_slot, Name& name_slot, Type& type_slot) {
  serve(count_slot, "SessionGet...Count", [](const OrtSession& session, size_t& count) {
    count = 0;
    while (kPortAt(session.shared->model().get(), count) != nullptr) ++count;
  });
  serve(name_slot, "SessionGet...Name",
        [](const OrtSession& session, size_t index, OrtAllocator& allocator, char*& name) {
          name = copy_string(port_of<kPortAt>(session, index).name, allocator).release();
        });
  serve(type_slot, "SessionGet...TypeInfo", [](const OrtSession& session, size_t index, OrtTypeInfo*& info) {
    info = new OrtTypeInfo(describe(port_of<kPortAt>(session, index), session.shared->options()));
    if (kAreOutputs && pith_model_output_keys(session.shared->model().get(), index, nullptr) != nullptr)
      info->kind = ONNX_TYPE_SEQUENCE;
  });
}

OrtModelMetadata metadata_of(const Model& model) {
  const pith_provenance& from = *pith_model_provenance(model.get());
  OrtModelMetadata metadata = {from.producer,          from.domain, from.description, from.graph_name,
                               from.graph_description, from.version};
  for (size_t i = 0; const char* key = pith_model_metadata_key(model.get(), i); ++i)
    metadata.custom[key] = model.metadata(key);
  return metadata;
}

char** list_keys(const OrtModelMetadata& metadata, OrtAllocator& allocator) {
  std::vector<Allocated<char>> keys;
  keys.reserve(metadata.custom.size());
  for (const auto& [key, value] : metadata.custom) keys.push_back(copy_string(key, allocator));
  char** list = keys.empty() ? nullptr : allocate<char*>(allocator, keys.size()).release();
  for (size_t i = 0; i < keys.size(); ++i) list[i] = keys[i].release();
  return list;
}

#define PITH_SERVE_TEXT(name, field)                                                            \
  PITH_SERVE(name, [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& text) { \
    text = copy_string(metadata.field, allocator).release();                                    \
  })

void serve_metadata(OrtApi& table) {
  PITH_SERVE(SessionGetModelMetadata, [](const OrtSession& session, OrtModelMetadata*& metadata) {
    metadata = new OrtModelMetadata(metadata_of(session.shared->model()));
  });
  PITH_SERVE_RELEASE(ModelMetadata);
  PITH_SERVE_TEXT(ModelMetadataGetProducerName, producer);
  PITH_SERVE_TEXT(ModelMetadataGetDomain, domain);
  PITH_SERVE_TEXT(ModelMetadataGetDescription, description);
  PITH_SERVE_TEXT(ModelMetadataGetGraphName, graph_name);
  PITH_SERVE_TEXT(ModelMetadataGetGraphDescription, graph_description);
  PITH_SERVE(ModelMetadataGetVersion,
             [](const OrtModelMetadata& metadata, int64_t& version) { version = metadata.version; });
  PITH_SERVE(ModelMetadataLookupCustomMetadataMap,
             [](const OrtModelMetadata& metadata, OrtAllocator& allocator, std::string_view key, char*& value) {
               const auto place = metadata.custom.find(key);
               value = place != metadata.custom.end() ? copy_string(place->second, allocator).release() : nullptr;
             });
  PITH_SERVE(ModelMetadataGetCustomMetadataMapKeys,
             [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& keys, int64_t& count) {
               keys = list_keys(metadata, allocator);
               count = std::ssize(metadata.custom);
             });
}

}  // namespace

void serve_descriptions(OrtApi& table) {
  serve_ports<pith_model_input>(table.SessionGetInputCount, table.SessionGetInputName, table.SessionGetInputTypeInfo);
  serve_ports<pith_model_declared_output, true>(table.SessionGetOutputCount, table.SessionGetOutputName,
                                                table.SessionGetOutputTypeInfo);
  serve_ports<pith_model_optional_input>(table.SessionGetOverridableInitializerCount,
                                         table.SessionGetOverridableInitializerName,
                                         table.SessionGetOverridableInitializerTypeInfo);
  serve_metadata(table);
  PITH_SERVE(SessionGetMemoryInfoForInputs, [](const OrtSession&, const OrtMemoryInfo** places, size_t count) {
    std::fill_n(elements(places, count, "inputs_memory_info"), count, &cpu_memory());
  });
  PITH_SERVE(SessionGetMemoryInfoForOutputs, [](const OrtSession&, const OrtMemoryInfo** places, size_t count) {
    std::fill_n(elements(places, count, "outputs_memory_info"), count, &cpu_memory());
  });
  // As when profiling is off.
  PITH_SERVE(SessionEndProfiling,
             [](OrtSession&, OrtAllocator& allocator, char*& path) { path = copy_string("", allocator).release(); });
  PITH_SERVE(SessionGetProfilingStartTimeNs, [](const OrtSession&, uint64_t& time) { time = 0; });
}

}  // namespace pith::ort
