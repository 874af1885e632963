// Gets a layer's weights from its node's inputs to a method's pack(). They are the second input and the bias the third;
// 8-bit weights have their scales and zero points in the fourth and fifth.
#pragma once

#include "kernels/layer/method.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

// Of a node whose weights have data.
kernels::Weights given_weights(const Call& call);

// The memory that pack_layer() needs meanwhile.
int64_t packing_bytes(const kernels::Method& method, const kernels::Layer& layer, bool has_floats);

// Widens the weights first, if the method needs that.
void pack_layer(const kernels::Method& method, const kernels::Cpu& cpu, const kernels::Layer& layer,
                kernels::Weights weights, std::byte* workspace, std::byte* packed);

// At load time: whether all those inputs are constants.
bool has_constant_weights(const Call& call);

// Constant weights, which are read only if the store lacks what is made of them.
class ConstantWeights {
 public:
  ConstantWeights(const Call& call, Loading& loading);

  // Sets what the methods need to know of them.
  Status examine(kernels::Layer& layer);
  Status packed_for(const kernels::Method& method, const kernels::Layer& layer, const std::byte*& packed);

 private:
  Status read();
  Status count_blocks(kernels::FilterShape& shape);

  const Call& call_;
  Loading& loading_;
  uint64_t identity_ = 0;
  bool is_read_ = false;
  kernels::Weights weights_;
  Tensor spread_blocks_;
};

// For an op with one way to pack its float weights and bias: at load if they are constants, and otherwise at each run.
struct Packing {
  int64_t (*floats)(const Call&);
  void (*pack)(const Call&, float* packed);

  // `variant` tells apart all else that the packed form depends on.
  Status load(const Call& call, Loading& loading, int64_t variant) const;
  [[nodiscard]] int64_t scratch_bytes(const Call& call) const {
    return call.packed != nullptr ? 0 : kernels::padded_bytes<float>(floats(call));
  }
  const float* weights(const Call& call, std::byte*& scratch) const;
};

}  // namespace pith::runtime
