// What the quantized ops share.
#pragma once

#include "kernels/base/scalar.h"
#include "kernels/integer/quantization.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

inline constexpr uint32_t kQuantized = type_bit(Element::kInt8) | type_bit(Element::kUint8);

// An absent table is float32.
inline kernels::Quantization quantization_of(const format::Levels* table) {
  if (table == nullptr) return {};
  return {static_cast<Element>(table->type()), table->scale(), table->zero()};
}

// From two inputs of one element, either of which may be absent.
inline kernels::Quantization quantization_of(Element type, const Tensor* scale, const Tensor* zero) {
  kernels::Quantization quantization = {type, scale != nullptr ? *scale->as<float>() : 1};
  if (zero != nullptr)
    quantization.zero_point = type == Element::kInt8 ? int32_t{*zero->as<int8_t>()} : int32_t{*zero->as<uint8_t>()};
  return quantization;
}

// The table is of one of these types, and has a usable scale and zero.
inline Status check_quantization(const Call& call, const format::Levels* table, uint32_t types) {
  const kernels::Quantization quantization = quantization_of(table);
  const int64_t zero = int64_t{quantization.zero_point} + quantization.offset();
  return call.require(kernels::element_size(quantization.type) > 0 && (type_bit(quantization.type) & types) != 0 &&
                          quantization.scale > 0 && quantization.scale < kernels::highest<float>() && zero >= 0 &&
                          zero < 256,
                      "its quantization has an impossible type, scale or zero");
}

// An input, if it is there, has one element or else `each`.
inline Status check_count(const Call& call, size_t input, Dim each = 1) {
  const Tensor* list = call.optional(input);
  if (list == nullptr || !list->shape.is_static() || !is_known(each) || list->count() == 1 || list->count() == each)
    return Status::kOk;
  return call.fail("its scale or zero point of shape {} should have {} elements", {list->shape, each});
}

}  // namespace pith::runtime
