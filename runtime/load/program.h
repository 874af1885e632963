// A graph that has been checked, with its weights packed. It never changes, and sessions share it.
#pragma once

#include "runtime/ops/op.h"

namespace pith::runtime {

using OpSet = std::array<bool, static_cast<size_t>(format::Op::MAX) + 1>;

// Where a value's elements are.
enum class Location : uint8_t {
  kConstant,
  kInput,
  kArena,  // Lives within one stage.
  kOwn,    // In a buffer of its own: it outlives its stage, or is computed while preparing.
  kAlias,  // In its root.
};

struct Value {
  Location location = Location::kArena;
  bool follows_shapes = false;  // Its elements depend only on constants and shapes, so they are known after preparing.
  int root = 0;                 // The value whose memory it uses, which may be itself.
  int last_use = -1;            // Of a root: the last node that reads its memory.
  int stage = -1;               // Where it is made.
};

struct Program;

struct Node {
  const format::Node* source = nullptr;
  const Op* op = nullptr;
  std::span<const int32_t> inputs;
  int first_output = 0;
  int output_count = 0;
  bool follows_shapes = false;  // Runs while preparing, instead of at every run.
  bool is_exact = false;        // Keeps denormals.
  const void* packed = nullptr;
  Program* bodies = nullptr;  // As many as its op has.
  Shape expected;
  pith_layer layer = {};
};

// Nodes whose shapes can all be found before the first of them runs.
struct Stage {
  int begin = 0;
  int end = 0;
  bool data_dependent = false;  // A single node whose shapes must be found anew at each run.
  std::span<int> watched;       // The values from outside whose changes call for preparing again.
};

struct Program {
  int input_count = 0;
  std::span<Tensor> tensors;  // Every value's type, and the constants' shapes and data.
  std::span<Value> values;
  std::span<Node> nodes;
  std::span<Stage> stages;
  std::span<const int32_t> outputs;
  int64_t operand_count = 0;  // Inputs and outputs of all nodes together.
};

pith_source source_of(const Program& program, int value);

// Puts the node's name in front of the message of a failure.
inline Status blame(const Node& node, Status status, Error& error) {
  if (status == Status::kOk) return status;
  const char* origin = text_of(node.source->origin());
  error.prepend("node \"{}\" ({}): ", {node.layer.name, *origin != '\0' ? origin : node.layer.op});
  return status;
}

}  // namespace pith::runtime
