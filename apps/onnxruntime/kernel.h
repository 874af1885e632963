// What the functions of an OrtCustomOp are shown of their node.
#pragma once

#include <optional>

#include "apps/onnxruntime/operators.h"
#include "apps/onnxruntime/value.h"

struct OrtKernelInfo {
  [[nodiscard]] const pith::ort::Operators::Overloads& overloads() const {
    return *static_cast<const pith::ort::Operators::Overloads*>(node->context);
  }

  const pith_node* node;
};

// For the length of one run of the node.
struct OrtKernelContext {
  OrtKernelInfo info;
  std::vector<OrtValue> inputs;
  std::span<pith_result> results;
  std::vector<std::optional<OrtValue>> outputs;
};

struct OrtShapeInferContext {
  const pith_node* node;
  std::vector<OrtTensorTypeAndShapeInfo> inputs;
  std::span<pith_result> results;
};

namespace pith::ort {

void serve_kernels(OrtApi& table);

}  // namespace pith::ort
