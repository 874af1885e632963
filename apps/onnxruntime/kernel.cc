#include "apps/onnxruntime/kernel.h"

#include <cstdio>
#include <pith/pith.hpp>

#include "apps/onnxruntime/platform/system.h"

namespace pith::ort {
namespace {

using KernelInfo = const OrtKernelInfo&;

const pith_attribute& attribute_of(KernelInfo info, std::string_view name, pith_attribute_kind kind) {
  const pith_attribute* attribute = pith_node_attribute(info.node, std::string(name).c_str());
  if (attribute == nullptr) fail(ORT_FAIL, "the node has no attribute ", in_quotes(name));
  if (attribute->kind != kind) fail(ORT_FAIL, "the attribute ", in_quotes(name), " has another type");
  return *attribute;
}

// An OrtOpAttr is opaque, and here is one of the node's own attributes.
const pith_attribute& attribute_of(const OrtOpAttr* opaque) {
  return *reinterpret_cast<const pith_attribute*>(elements(opaque, 1, "op_attr"));
}

OrtOpAttrType attribute_type(const pith_attribute& attribute) {
  switch (attribute.kind) {
    case PITH_ATTRIBUTE_FLOAT: return ORT_OP_ATTR_FLOAT;
    case PITH_ATTRIBUTE_INTEGER: return ORT_OP_ATTR_INT;
    case PITH_ATTRIBUTE_STRING: return ORT_OP_ATTR_STRING;
    case PITH_ATTRIBUTE_FLOATS: return ORT_OP_ATTR_FLOATS;
    case PITH_ATTRIBUTE_INTEGERS: return ORT_OP_ATTR_INTS;
    case PITH_ATTRIBUTE_STRINGS: return ORT_OP_ATTR_STRINGS;
    default: return ORT_OP_ATTR_TENSOR;
  }
}

// As ReadOpAttr gives them: only the strings of a list end with nulls.
std::string attribute_bytes(const pith_attribute& attribute) {
  if (attribute.floats != nullptr)
    return {reinterpret_cast<const char*>(attribute.floats), attribute.count * sizeof(float)};
  if (attribute.integers != nullptr)
    return {reinterpret_cast<const char*>(attribute.integers), attribute.count * sizeof(int64_t)};
  std::string bytes;
  for (size_t i = 0; attribute.strings != nullptr && i < attribute.count; ++i)
    bytes.append(attribute.strings[i],
                 attribute.string_lengths[i] + (attribute.kind == PITH_ATTRIBUTE_STRINGS ? 1 : 0));
  return bytes;
}

OrtTypeInfo* operand_info(const pith_type* types, size_t count, size_t index) {
  if (index >= count) fail(ORT_INVALID_ARGUMENT, "the node has no operand ", index);
  return new OrtTypeInfo{{.type = to_ort(types[index]), .has_shape = false}};
}

// Null for an optional output that the node lacks.
OrtValue* size_output(OrtKernelContext& context, size_t index, std::span<const int64_t> shape) {
  if (index >= context.results.size()) return nullptr;
  std::optional<OrtValue>& value = context.outputs[index];
  if (value && std::ranges::equal(value->shape, shape)) return &*value;
  pith_result& result = context.results[index];
  const Status status =
      Status::of([&](pith_error* error) { return pith_result_resize(&result, shape.data(), shape.size(), error); });
  if (!status) fail(ORT_FAIL, status.message());
  return &value.emplace(OrtValue{result.type, {shape.begin(), shape.end()}, result.data});
}

void serve_attributes(OrtApi& table) {
  PITH_SERVE(KernelInfoGetAttribute_float, [](KernelInfo info, std::string_view name, float& value) {
    value = attribute_of(info, name, PITH_ATTRIBUTE_FLOAT).floats[0];
  });
  PITH_SERVE(KernelInfoGetAttribute_int64, [](KernelInfo info, std::string_view name, int64_t& value) {
    value = attribute_of(info, name, PITH_ATTRIBUTE_INTEGER).integers[0];
  });
  PITH_SERVE(KernelInfoGetAttribute_string, [](KernelInfo info, std::string_view name, char* buffer, size_t& size) {
    copy_to_buffer(attribute_bytes(attribute_of(info, name, PITH_ATTRIBUTE_STRING)), buffer, size);
  });
  PITH_SERVE(KernelInfoGetAttributeArray_float,
             [](KernelInfo info, std::string_view name, float* buffer, size_t& size) {
               const pith_attribute& attribute = attribute_of(info, name, PITH_ATTRIBUTE_FLOATS);
               copy_to_buffer(attribute.floats, attribute.count, buffer, size);
             });
  PITH_SERVE(KernelInfoGetAttributeArray_int64,
             [](KernelInfo info, std::string_view name, int64_t* buffer, size_t& size) {
               const pith_attribute& attribute = attribute_of(info, name, PITH_ATTRIBUTE_INTEGERS);
               copy_to_buffer(attribute.integers, attribute.count, buffer, size);
             });
  PITH_SERVE(KernelInfoGetAttribute_tensor,
             [](KernelInfo info, std::string_view name, OrtAllocator& allocator, OrtValue*& value) {
               value = new OrtValue(copy_of(*attribute_of(info, name, PITH_ATTRIBUTE_TENSOR).tensor, allocator));
             });
  PITH_SERVE(OpAttr_GetType,
             [](const OrtOpAttr* opaque, OrtOpAttrType& type) { type = attribute_type(attribute_of(opaque)); });
  PITH_SERVE(OpAttr_GetName, [](const OrtOpAttr* opaque, const char*& name) { name = attribute_of(opaque).name; });
  PITH_SERVE(ReadOpAttr, [](const OrtOpAttr* opaque, OrtOpAttrType type, void* buffer, size_t room, size_t& size) {
    const pith_attribute& attribute = attribute_of(opaque);
    size = 0;
    if (type != attribute_type(attribute) || type == ORT_OP_ATTR_TENSOR)
      fail(ORT_INVALID_ARGUMENT, "the attribute ", in_quotes(attribute.name), " has another type");
    const std::string bytes = attribute_bytes(attribute);
    size = bytes.size();
    if (room < size) fail(ORT_INVALID_ARGUMENT, "the buffer holds ", room, " bytes, but ", size, " are needed");
    std::ranges::copy(bytes, static_cast<char*>(elements(buffer, size, "data")));
  });
}

void serve_kernel_info(OrtApi& table) {
  PITH_SERVE(CopyKernelInfo, [](KernelInfo info, OrtKernelInfo*& copy) { copy = new OrtKernelInfo(info); });
  PITH_SERVE_RELEASE(KernelInfo);
  PITH_SERVE(KernelInfo_GetInputCount, [](KernelInfo info, size_t& count) { count = info.node->input_count; });
  PITH_SERVE(KernelInfo_GetOutputCount, [](KernelInfo info, size_t& count) { count = info.node->output_count; });
  PITH_SERVE(KernelInfo_GetInputTypeInfo, [](KernelInfo info, size_t index, OrtTypeInfo*& type) {
    type = operand_info(info.node->input_types, info.node->input_count, index);
  });
  PITH_SERVE(KernelInfo_GetOutputTypeInfo, [](KernelInfo info, size_t index, OrtTypeInfo*& type) {
    type = operand_info(info.node->output_types, info.node->output_count, index);
  });
  PITH_SERVE(KernelInfo_GetNodeName,
             [](KernelInfo info, char* buffer, size_t& size) { copy_to_buffer(info.node->name, buffer, size); });
  PITH_SERVE(KernelInfo_GetOperatorDomain,
             [](KernelInfo info, char* buffer, size_t& size) { copy_to_buffer(info.node->domain, buffer, size); });
  PITH_SERVE(KernelInfo_GetOperatorType,
             [](KernelInfo info, char* buffer, size_t& size) { copy_to_buffer(info.node->op, buffer, size); });
  PITH_SERVE(KernelInfo_GetConfigEntries, [](KernelInfo info, OrtKeyValuePairs*& pairs) {
    pairs = new OrtKeyValuePairs(info.overloads().options->entries);
  });
  PITH_SERVE(KernelInfo_GetLogger, [](KernelInfo info, const OrtLogger*& logger) { logger = info.overloads().logger; });
  PITH_SERVE(KernelInfoGetAllocator,
             [](KernelInfo, OrtMemType, OrtAllocator*& allocator) { allocator = &default_allocator(); });
  PITH_SERVE(KernelInfoGetConstantInput_tensor, [](KernelInfo, size_t, int& is_constant, const OrtValue*& value) {
    is_constant = 0;
    value = nullptr;
  });
}

void serve_kernel_context(OrtApi& table) {
  using Context = const OrtKernelContext&;
  PITH_SERVE(KernelContext_GetInputCount, [](Context context, size_t& count) { count = context.inputs.size(); });
  PITH_SERVE(KernelContext_GetOutputCount, [](Context context, size_t& count) { count = context.outputs.size(); });
  PITH_SERVE(KernelContext_GetInput, [](Context context, size_t index, const OrtValue*& value) {
    value = index < context.inputs.size() && context.inputs[index].type != 0 ? &context.inputs[index] : nullptr;
  });
  PITH_SERVE(KernelContext_GetOutput,
             [](OrtKernelContext& context, size_t index, const int64_t* shape, size_t rank, OrtValue*& value) {
               value = size_output(context, index, {elements(shape, rank, "dim_values"), rank});
             });
  PITH_SERVE(KernelContext_GetLogger,
             [](Context context, const OrtLogger*& logger) { logger = context.info.overloads().logger; });
  PITH_SERVE(KernelContext_GetGPUComputeStream, [](Context, void*& stream) { stream = nullptr; });
  PITH_SERVE(KernelContext_GetAllocator, [](Context, const OrtMemoryInfo& memory, OrtAllocator*& allocator) {
    require_cpu(memory);
    allocator = &default_allocator();
  });
  PITH_SERVE(KernelContext_ParallelFor, [](Context, void (&work)(void*, size_t), size_t count, size_t, void* context) {
    for (size_t i = 0; i < count; ++i) work(context, i);
  });
}

void serve_shape_context(OrtApi& table) {
  using Context = const OrtShapeInferContext&;
  PITH_SERVE(ShapeInferContext_GetInputCount, [](Context context, size_t& count) { count = context.inputs.size(); });
  PITH_SERVE(ShapeInferContext_GetInputTypeShape, [](Context context, size_t index, OrtTensorTypeAndShapeInfo*& info) {
    if (index >= context.inputs.size()) fail(ORT_INVALID_ARGUMENT, "the node has no input ", index);
    info = const_cast<OrtTensorTypeAndShapeInfo*>(&context.inputs[index]);  // It is borrowed.
  });
  PITH_SERVE(ShapeInferContext_GetAttribute, [](Context context, std::string_view name, const OrtOpAttr*& opaque) {
    opaque = reinterpret_cast<const OrtOpAttr*>(pith_node_attribute(context.node, std::string(name).c_str()));
    if (opaque == nullptr) fail(ORT_INVALID_ARGUMENT, "the node has no attribute ", in_quotes(name));
  });
  // ONNX Runtime does not hold a kernel to the sizes, so only the rank is taken.
  PITH_SERVE(ShapeInferContext_SetOutputTypeShape,
             [](Context context, size_t index, const OrtTensorTypeAndShapeInfo& info) {
               if (index >= context.results.size()) fail(ORT_INVALID_ARGUMENT, "the node has no output ", index);
               context.results[index].rank = static_cast<int32_t>(info.shape.size());
               std::ranges::fill(context.results[index].shape, -1);
             });
}

void serve_logger(OrtApi& table) {
  PITH_SERVE(Logger_GetLoggingSeverityLevel,
             [](const OrtLogger& logger, OrtLoggingLevel& level) { level = logger.level; });
  PITH_SERVE(Logger_LogMessage, [](const OrtLogger& logger, OrtLoggingLevel level, std::string_view message, Path file,
                                   int line, std::string_view function) {
    if (level < logger.level) return;
    const std::string place = io::text(to_utf8(file), ":", line, " ", function);
    const std::string text(message);
    if (logger.function != nullptr) {
      logger.function(logger.context, level, "onnxruntime", logger.id.c_str(), place.c_str(), text.c_str());
    } else {
      std::fprintf(stderr, "[%s] %s\n", place.c_str(), text.c_str());
    }
  });
}

}  // namespace

void serve_kernels(OrtApi& table) {
  serve_attributes(table);
  serve_kernel_info(table);
  serve_kernel_context(table);
  serve_shape_context(table);
  serve_logger(table);
}

}  // namespace pith::ort
