// What a profiler needs: the layers inside bodies, and an event for each turn of each layer.
#include "runtime/api/session.h"

namespace pith::runtime {
namespace {

const Node* find_node(const Program& program, const pith_layer* layer) {
  for (const Node& node : program.nodes) {
    if (&node.layer == layer) return &node;
    for (const Program& body : std::span(node.bodies, node.op->bodies)) {
      if (const Node* inner = find_node(body, layer)) return inner;
    }
  }
  return nullptr;
}

// As the converter counts them, but only for the ops that multiply matrices.
double flops_at_present(const Call& call) {
  const auto count = [](const Tensor& tensor) { return static_cast<double>(tensor.count()); };
  const auto per = [&](const Tensor& tensor, int axis) {
    const Dim size =
        tensor.rank() + axis < 0 || tensor.rank() == 0 ? 0 : tensor.shape[axis < 0 ? tensor.rank() + axis : axis];
    return size > 0 ? count(tensor) / static_cast<double>(size) : 0;
  };
  const auto last = [](const Tensor& tensor) {
    return tensor.rank() > 0 ? static_cast<double>(tensor.shape.back()) : 0;
  };
  const format::Node& node = *call.node->source;
  const format::IntegerLayer* integer = node.op_as_IntegerLayer();
  using enum format::Op;
  switch (integer != nullptr && integer->conv_transpose() != nullptr ? ConvTranspose : node.op_type()) {
    case Conv:
    case DeformConv:
    case IntegerLayer:
    case Linear: return 2 * count(call.output()) * per(call.input(1), 0);
    case ConvTranspose:
    case Recurrent: return 2 * per(call.input(0), -1) * count(call.input(1));
    case MatMul: return 2 * count(call.output()) * last(call.input(0));
    case Attention: {
      const Tensor& values = call.input(2);
      const int axis = values.rank() - ((node.op_as_Attention()->heads_inside() & 4) != 0 ? 3 : 2);
      const double keys = axis >= 0 ? static_cast<double>(values.shape[axis]) : 0;
      return 2 * per(call.output(), -1) * keys * (last(call.input(0)) + last(values));
    }
    default: return std::max(node.flops(), 0.0);
  }
}

void emit_event(const Tracer& tracer, const Call& call, Tracer::Moment moment) {
  if (this_thread() != tracer.thread) return;
  const pith_trace_event event = {&call.node->layer, moment != Tracer::kStart ? 1 : 0,
                                  moment == Tracer::kEnd ? flops_at_present(call) : 0};
  tracer.listener(tracer.context, &event);
}

}  // namespace
}  // namespace pith::runtime

const pith_layer* pith_model_inner_layer(const pith_model* model, const pith_layer* outer, size_t body, size_t index) {
  const pith::runtime::Node* node = model != nullptr ? pith::runtime::find_node(model->program, outer) : nullptr;
  if (node == nullptr || body >= static_cast<size_t>(node->op->bodies)) return nullptr;
  return index < node->bodies[body].nodes.size() ? &node->bodies[body].nodes[index].layer : nullptr;
}

void pith_session_trace(pith_session* session, pith_tracer tracer, void* context) {
  if (session == nullptr) return;
  session->environment.tracer = {tracer != nullptr ? pith::runtime::emit_event : nullptr, tracer, context,
                                 pith::runtime::this_thread()};
}
