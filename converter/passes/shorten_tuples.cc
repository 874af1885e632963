// Exporters spell x[:, :, a:b] = y as a ScatterND with a tuple for every element. Where the tuples count through a
// whole axis, one shorter tuple selects the same elements, as a block.
#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

// Whether each run of `length` tuples differs only in its last index, which counts from zero.
bool count_through(const Array& tuples, int64_t length) {
  const Shape& shape = tuples.shape();
  const int64_t width = shape.back();
  if (shape.rank < 2 || width < 2 || length < 1 || shape[shape.rank - 2] != length) return false;
  const auto indices = tuples.as<int64_t>();
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t place = i / width % length;
    if (indices[i] != (i % width == width - 1 ? place : indices[i - place * width])) return false;
  }
  return true;
}

void shorten(Builder& b, Node& node) {
  const auto takes_tuples = [](const auto* op) {
    return op != nullptr && op->indexing == format::Indexing::Tuples && op->axis == 0;
  };
  if (!takes_tuples(node.op.AsScatter()) && !takes_tuples(node.op.AsGather())) return;
  const Value* data = node.inputs[0];
  Value* tuples = node.inputs[1];
  while (tuples->constant && data->shape && tuples->shape->back() > 0 &&
         count_through(*tuples->constant, (*data->shape)[tuples->shape->back() - 1]))
    tuples = b.slice(b.gather(tuples, b.integer(0), -2), -1, 0, -1);
  if (tuples != node.inputs[1] && tuples->constant)
    b.replace(node.output(), b.add(node.op, with_input(node.inputs, 1, tuples), 1)[0]);
}

}  // namespace

void shorten_tuples(Graph& graph) { rewrite(graph, shorten); }

}  // namespace pith::converter
