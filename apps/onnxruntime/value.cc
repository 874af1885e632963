#include "apps/onnxruntime/value.h"

#include <cstring>
#include <numeric>

size_t OrtValue::count() const { return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>()); }

namespace pith::ort {
namespace {

using Info = OrtTensorTypeAndShapeInfo;
using Type = ONNXTensorElementDataType;

// -1 if a size is free. Throws if no tensor can be that large.
int64_t checked_count(std::span<const int64_t> shape) {
  constexpr int64_t kMost = PTRDIFF_MAX / sizeof(double);
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) return -1;
    if (size > 0 && count > kMost / size) fail(ORT_INVALID_ARGUMENT, "the shape ", shape_text(shape), " is too large");
    count *= size;
  }
  return count;
}

OrtValue without_data(const int64_t* shape, size_t rank, Type type) {
  OrtValue value = {to_pith(type), {elements(shape, rank, "shape"), shape + rank}};
  if (checked_count(value.shape) < 0)
    fail(ORT_INVALID_ARGUMENT, "a tensor cannot have the negative size in ", shape_text(value.shape));
  return value;
}

OrtValue with_new_data(OrtValue value, OrtAllocator& allocator) {
  if (const OrtMemoryInfo* info = allocator.Info != nullptr ? allocator.Info(&allocator) : nullptr)
    value.memory = *info;
  value.owner = allocate<char>(allocator, value.bytes());
  value.data = value.owner.get();
  return value;
}

OrtValue with_given_data(OrtValue value, void* data, size_t bytes) {
  if (bytes < value.bytes())
    fail(ORT_INVALID_ARGUMENT, "a tensor of shape ", shape_text(value.shape), " needs ", value.bytes(), " bytes, not ",
         bytes);
  value.data = elements(data, value.bytes(), "p_data");
  return value;
}

void* element_at(const OrtValue& value, std::span<const int64_t> place) {
  size_t offset = 0;
  bool is_inside = place.size() == value.shape.size();
  for (size_t axis = 0; is_inside && axis < place.size(); ++axis) {
    is_inside = place[axis] >= 0 && place[axis] < value.shape[axis];
    offset = offset * static_cast<size_t>(value.shape[axis]) + static_cast<size_t>(place[axis]);
  }
  if (!is_inside)
    fail(ORT_INVALID_ARGUMENT, "a tensor of shape ", shape_text(value.shape), " has no element ", shape_text(place));
  return static_cast<char*>(value.data) + offset * pith_type_size(value.type);
}

void serve_creation(OrtApi& table) {
  PITH_SERVE(CreateTensorAsOrtValue,
             [](OrtAllocator& allocator, const int64_t* shape, size_t rank, Type type, OrtValue*& value) {
               value = new OrtValue(with_new_data(without_data(shape, rank, type), allocator));
             });
  PITH_SERVE(CreateTensorWithDataAsOrtValue, [](const OrtMemoryInfo& memory, void* data, size_t bytes,
                                                const int64_t* shape, size_t rank, Type type, OrtValue*& value) {
    require_cpu(memory);
    OrtValue made = with_given_data(without_data(shape, rank, type), data, bytes);
    made.memory = memory;
    value = new OrtValue(std::move(made));
  });
  PITH_SERVE(CreateTensorWithDataAndDeleterAsOrtValue,
             [](OrtAllocator& deleter, void* data, size_t bytes, const int64_t* shape, size_t rank, Type type,
                OrtValue*& value) {
               auto made = std::make_unique<OrtValue>(with_given_data(without_data(shape, rank, type), data, bytes));
               made->owner = Allocated<void>(data, {&deleter});
               value = made.release();
             });
  PITH_SERVE_RELEASE(Value);
}

void serve_access(OrtApi& table) {
  PITH_SERVE(IsTensor, [](const OrtValue& value, int& answer) { answer = value.kind == ONNX_TYPE_TENSOR ? 1 : 0; });
  PITH_SERVE(HasValue, [](const OrtValue&, int& answer) { answer = 1; });
  PITH_SERVE(IsSparseTensor, [](const OrtValue&, int& answer) { answer = 0; });
  PITH_SERVE(GetValueType, [](const OrtValue& value, ONNXType& type) { type = value.kind; });
  PITH_SERVE(GetTensorMutableData, [](OrtValue& value, void*& data) { data = as_tensor(value).data; });
  PITH_SERVE(GetTensorData, [](const OrtValue& value, const void*& data) { data = as_tensor(value).data; });
  PITH_SERVE(GetTensorSizeInBytes, [](const OrtValue& value, size_t& bytes) { bytes = as_tensor(value).bytes(); });
  PITH_SERVE(GetTensorMemoryInfo, [](const OrtValue& value, const OrtMemoryInfo*& info) { info = &value.memory; });
  PITH_SERVE(TensorAt, [](OrtValue& value, const int64_t* place, size_t rank, void*& element) {
    element = element_at(as_tensor(value), {elements(place, rank, "location_values"), rank});
  });
  PITH_SERVE(GetTensorTypeAndShape,
             [](const OrtValue& value, Info*& info) { info = new Info{to_ort(as_tensor(value).type), value.shape}; });
  PITH_SERVE(GetTypeInfo, [](const OrtValue& value, OrtTypeInfo*& info) {
    info = new OrtTypeInfo{{to_ort(value.type), value.shape}, value.kind};
  });
  PITH_SERVE(GetTensorElementTypeAndShapeDataReference,
             [](const OrtValue& value, Type& type, const int64_t*& shape, size_t& rank) {
               type = to_ort(as_tensor(value).type);
               rank = value.shape.size();
               shape = rank > 0 ? value.shape.data() : nullptr;
             });
}

void serve_type_info(OrtApi& table) {
  PITH_SERVE_RELEASE(TypeInfo);
  PITH_SERVE(GetOnnxTypeFromTypeInfo, [](const OrtTypeInfo& info, ONNXType& type) { type = info.kind; });
  PITH_SERVE(CastTypeInfoToTensorInfo, [](const OrtTypeInfo& info, const Info*& tensor) {
    tensor = info.kind == ONNX_TYPE_TENSOR ? &info.tensor : nullptr;
  });
  PITH_SERVE(CastTypeInfoToOptionalTypeInfo,
             [](const OrtTypeInfo&, const OrtOptionalTypeInfo*& optional) { optional = nullptr; });
  PITH_SERVE(GetDenotationFromTypeInfo, [](const OrtTypeInfo&, const char*& denotation, size_t& length) {
    denotation = "";
    length = 0;
  });
}

void serve_shape_info(OrtApi& table) {
  PITH_SERVE(CreateTensorTypeAndShapeInfo, [](Info*& info) { info = new Info{.has_shape = false}; });
  PITH_SERVE_RELEASE(TensorTypeAndShapeInfo);
  PITH_SERVE(SetTensorElementType, [](Info& info, Type type) { info.type = type; });
  PITH_SERVE(SetDimensions, [](Info& info, const int64_t* shape, size_t rank) {
    info.shape.assign(elements(shape, rank, "dim_values"), shape + rank);
    info.has_shape = true;
  });
  PITH_SERVE(SetSymbolicDimensions, [](Info& info, const char** names, size_t rank) {
    info.names.clear();
    for (const char* name : std::span(elements(names, rank, "dim_params"), rank))
      info.names.emplace_back(name != nullptr ? name : "");
    info.shape.resize(std::max(rank, info.shape.size()), -1);
    info.has_shape = true;
  });
  PITH_SERVE(GetTensorElementType, [](const Info& info, Type& type) { type = info.type; });
  PITH_SERVE(TensorTypeAndShape_HasShape, [](const Info& info) { return info.has_shape; });
  PITH_SERVE(GetDimensionsCount, [](const Info& info, size_t& rank) { rank = info.shape.size(); });
  PITH_SERVE(GetDimensions, [](const Info& info, int64_t* shape, size_t room) {
    const size_t rank = std::min(room, info.shape.size());
    std::copy_n(info.shape.begin(), rank, elements(shape, rank, "dim_values"));
  });
  PITH_SERVE(GetSymbolicDimensions, [](const Info& info, const char** names, size_t room) {
    for (size_t axis = 0; axis < std::min(room, info.shape.size()); ++axis)
      elements(names, room, "dim_params")[axis] = axis < info.names.size() ? info.names[axis].c_str() : "";
  });
  PITH_SERVE(GetTensorShapeElementCount,
             [](const Info& info, size_t& count) { count = static_cast<size_t>(checked_count(info.shape)); });
}

}  // namespace

pith_type to_pith(ONNXTensorElementDataType type) {
  const int number = type;
  if (number > PITH_BFLOAT16 || pith_type_size(static_cast<pith_type>(number)) == 0) {
    fail(ORT_NOT_IMPLEMENTED, "Pith has no tensors of ",
         type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING ? "strings" : io::text("ONNX's type ", number));
  }
  return static_cast<pith_type>(number);
}

const OrtValue& as_tensor(const OrtValue& value) {
  if (value.kind != ONNX_TYPE_TENSOR) fail(ORT_INVALID_ARGUMENT, "the value is not a tensor");
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): the app owns it.
}

OrtValue view_of(const pith_tensor& tensor) {
  return {tensor.type, {tensor.shape, tensor.shape + tensor.rank}, const_cast<void*>(tensor.data)};
}

OrtValue copy_of(const pith_tensor& tensor, OrtAllocator& allocator) {
  OrtValue value = with_new_data(view_of(tensor), allocator);
  if (tensor.count > 0) std::memcpy(value.data, tensor.data, value.bytes());
  return value;
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string list;
  for (const int64_t size : shape) list += (list.empty() ? "" : ",") + std::to_string(size);
  return "[" + list + "]";
}

void serve_values(OrtApi& table) {
  serve_creation(table);
  serve_access(table);
  serve_type_info(table);
  serve_shape_info(table);
}

}  // namespace pith::ort
