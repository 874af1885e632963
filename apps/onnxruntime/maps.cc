// The one kind of value that is not a tensor: the sequence of maps that ZipMap gives. It is held as Pith's tensor of
// scores, with a key for each column; a map is one row of that.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "apps/onnxruntime/value.h"

namespace pith::ort {
namespace {

size_t count_parts(const OrtValue& value) {
  if (value.kind == ONNX_TYPE_TENSOR) fail(ORT_FAIL, "the value is neither a sequence nor a map");
  return value.kind == ONNX_TYPE_MAP ? 2 : value.count() / value.keys.size();
}

OrtValue map_at(const OrtValue& sequence, size_t row) {
  OrtValue map = sequence;
  map.kind = ONNX_TYPE_MAP;
  map.shape = {std::ssize(map.keys)};
  map.data = static_cast<char*>(map.data) + row * map.bytes();
  return map;
}

// The keys or the values, in the order of the keys.
OrtValue sorted_column(const OrtValue& map, bool wants_keys, OrtAllocator& allocator) {
  const pith_tensor source = {wants_keys ? PITH_INT64 : map.type, 1, map.shape.data(),
                              wants_keys ? map.keys.data() : map.data, map.keys.size()};
  std::vector<size_t> order(source.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return map.keys[i]; });
  OrtValue column = copy_of(source, allocator);
  const size_t size = pith_type_size(source.type);
  for (size_t i = 0; i < order.size(); ++i)
    std::memcpy(static_cast<char*>(column.data) + i * size, static_cast<const char*>(source.data) + order[i] * size,
                size);
  return column;
}

// The app sees these two as opaque, and each is the OrtTypeInfo that it was cast from.
template <typename Opaque>
const Opaque* cast_to(const OrtTypeInfo& info, ONNXType kind) {
  return info.kind == kind ? reinterpret_cast<const Opaque*>(&info) : nullptr;
}

OrtTypeInfo* inner_type(const void* opaque, ONNXType kind) {
  return new OrtTypeInfo{{static_cast<const OrtTypeInfo*>(elements(opaque, 1, "type_info"))->tensor.type}, kind};
}

}  // namespace

void serve_maps(OrtApi& table) {
  PITH_SERVE(GetValueCount, [](const OrtValue& value, size_t& count) { count = count_parts(value); });
  PITH_SERVE(GetValue, [](const OrtValue& value, int index, OrtAllocator& allocator, OrtValue*& part) {
    if (std::cmp_greater_equal(index, count_parts(value)) || index < 0) fail(ORT_FAIL, "the value has no part ", index);
    part = new OrtValue(value.kind == ONNX_TYPE_MAP ? sorted_column(value, index == 0, allocator)
                                                    : map_at(value, static_cast<size_t>(index)));
  });
  PITH_SERVE(CastTypeInfoToSequenceTypeInfo, [](const OrtTypeInfo& info, const OrtSequenceTypeInfo*& sequence) {
    sequence = cast_to<OrtSequenceTypeInfo>(info, ONNX_TYPE_SEQUENCE);
  });
  PITH_SERVE(CastTypeInfoToMapTypeInfo, [](const OrtTypeInfo& info, const OrtMapTypeInfo*& map) {
    map = cast_to<OrtMapTypeInfo>(info, ONNX_TYPE_MAP);
  });
  PITH_SERVE(GetSequenceElementType, [](const OrtSequenceTypeInfo* sequence, OrtTypeInfo*& element) {
    element = inner_type(sequence, ONNX_TYPE_MAP);
  });
  PITH_SERVE(GetMapValueType,
             [](const OrtMapTypeInfo* map, OrtTypeInfo*& value) { value = inner_type(map, ONNX_TYPE_TENSOR); });
  PITH_SERVE(GetMapKeyType, [](const OrtMapTypeInfo*, ONNXTensorElementDataType& type) { type = to_ort(PITH_INT64); });
}

}  // namespace pith::ort
