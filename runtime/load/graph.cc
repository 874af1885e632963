#include "runtime/load/graph.h"

#include "runtime/load/stages.h"
#include "runtime/weights/constant.h"

namespace pith::runtime {
namespace {

class GraphLoader {
 public:
  GraphLoader(LoadContext& context, const format::Graph& graph, Program& program)
      : context_(context), graph_(graph), program_(program), temporary_(context.memory.allocator()) {}

  Status load(std::span<const Element> input_types) {
    program_.input_count = static_cast<int>(input_types.size());
    PITH_TRY(allocate());
    for (const Element type : input_types) {
      program_.tensors[defined_].type = type;
      program_.values[defined_++].location = Location::kInput;
    }
    std::span<StoredConstant> constants;
    PITH_TRY(context_.memory.make(size_of(graph_.constants()), constants, context_.error));
    for (int i = 0; i < size_of(graph_.constants()); ++i) {
      PITH_TRY(describe_constant(*graph_.constants()->Get(i), context_.weights, constants[i],
                                 program_.tensors[defined_], context_.error));
      program_.values[defined_++].location = Location::kConstant;
    }
    for (size_t i = 0; i < program_.nodes.size(); ++i) {
      Node& node = program_.nodes[i];
      node.source = graph_.nodes()->Get(static_cast<flatbuffers::uoffset_t>(i));
      node.layer = {text_of(node.source->name()), format::EnumNameOp(node.source->op_type()), ""};
      const Status status = blame(node, load_node(node), context_.error);
      PITH_TRY(status == Status::kBadInput ? Status::kBadModel : status);
    }
    program_.outputs = span_of(graph_.outputs());
    for (const int32_t output : program_.outputs) {
      if (output < 0 || output >= defined_)
        return context_.error.fail(Status::kBadModel, "an output names the missing value {}", {output});
      PITH_TRY(fetch_if_constant(output));
    }
    return plan_stages(program_, context_.memory, context_.error);
  }

 private:
  Status allocate() {
    int64_t values = program_.input_count + size_of(graph_.constants());
    int64_t widest = 0;
    for (int i = 0; i < size_of(graph_.nodes()); ++i) {
      const format::Node& node = *graph_.nodes()->Get(i);
      const int64_t operands = int64_t{size_of(node.inputs())} + node.output_count();
      context_.operand_budget -= operands;
      if (node.output_count() < 1 || context_.operand_budget < 0) {
        return context_.error.fail(Status::kBadModel, "node {} has an impossible number of operands", {i});
      }
      values += node.output_count();
      program_.operand_count += operands;
      widest = std::max(widest, operands);
    }
    PITH_TRY(context_.memory.make(values, program_.tensors, context_.error));
    PITH_TRY(context_.memory.make(values, program_.values, context_.error));
    PITH_TRY(context_.memory.make(size_of(graph_.nodes()), program_.nodes, context_.error));
    PITH_TRY(context_.memory.make(program_.operand_count, sources_, context_.error));
    PITH_TRY(temporary_.make(values, read_while_running_, context_.error));
    return temporary_.make(widest, operands_, context_.error);
  }

  [[nodiscard]] const StoredConstant* constant_of(int value) const {
    return value >= 0 ? program_.tensors[value].stored : nullptr;
  }

  Status fetch_if_constant(int value) {
    if (constant_of(value) == nullptr) return Status::kOk;
    return decode_constant(context_.machine.cpu, context_.memory.allocator(), program_.tensors[value], context_.error);
  }

  Status load_node(Node& node) {
    node.op = find_op(node.source->op_type());
    if (node.op == nullptr || node.source->op() == nullptr)
      return context_.error.fail(Status::kBadModel, "its op is unknown");
    context_.ops[static_cast<size_t>(node.source->op_type())] = true;
    node.inputs = span_of(node.source->inputs());
    node.is_exact = node.source->exact() && node.op->bodies == 0;  // A body's nodes speak for themselves.
    node.first_output = defined_;
    node.output_count = node.source->output_count();
    size_t count = 0;
    for (const int32_t input : node.inputs) {
      if (input < -1 || input >= defined_)
        return context_.error.fail(Status::kBadModel, "it reads value {} before it exists", {input});
      if ((node.op->operand(count) & kStaysStored) == 0) PITH_TRY(fetch_if_constant(input));
      operands_[count++] = input < 0 ? nullptr : &program_.tensors[input];
    }
    for (int i = 0; i < node.output_count; ++i) operands_[count++] = &program_.tensors[defined_++];

    PITH_TRY(load_bodies(node));
    Call call = {.attributes = node.source->op(),
                 .inputs = operands_.first(node.inputs.size()),
                 .outputs = operands_.subspan(node.inputs.size(), node.output_count),
                 .error = &context_.error,
                 .machine = &context_.machine,
                 .allocator = &context_.memory.allocator(),
                 .programs = node.bodies};
    PITH_TRY(check_node(*node.op, call));
    describe(node);
    list_sources(node);
    Loading loading = {context_.memory, context_.store,  context_.model,    node.expected,
                       node.is_exact,   node.layer.name, &context_.options, node.source->background()};
    if (node.op->load != nullptr) PITH_TRY(node.op->load(call, loading));
    node.packed = loading.packed;
    context_.layer_traits |= loading.traits;
    node.layer.kernel = loading.kernel;
    if (loading.note != nullptr) node.layer.note = loading.note;
    return settle_constants(node, loading.absorbed);
  }

  Status load_bodies(Node& node) {
    constexpr int kDeepest = 28;
    if (size_of(node.source->bodies()) != node.op->bodies)
      return context_.error.fail(Status::kBadModel, "it has the wrong number of bodies");
    if (node.op->bodies == 0) return Status::kOk;
    if (++context_.depth > kDeepest)
      return context_.error.fail(Status::kBadModel, "its bodies nest more than {} deep", {kDeepest});
    std::span<Program> bodies;
    PITH_TRY(context_.memory.make(node.op->bodies, bodies, context_.error));
    node.bodies = bodies.data();
    for (int i = 0; i < node.op->bodies; ++i) {
      const format::Graph& body = *node.source->bodies()->Get(i);
      // The op checks these against its own inputs.
      const std::span types(
          body.input_types() != nullptr ? reinterpret_cast<const Element*>(body.input_types()->Data()) : nullptr,
          size_of(body.input_types()));
      if (std::ranges::any_of(types, [](Element type) { return kernels::element_size(type) == 0; }))
        return context_.error.fail(Status::kBadModel, "its body has an input of an unknown type");
      PITH_TRY(load_graph(context_, body, types, bodies[i]));
    }
    --context_.depth;
    return Status::kOk;
  }

  void describe(Node& node) const {
    const bool has_shape =
        node.source->expected_shape() != nullptr && read_shape(node.source->expected_shape(), true, node.expected);
    if (!has_shape) node.expected = {};
    node.layer.rank = has_shape ? node.expected.rank : -1;
    node.layer.shape = node.expected.begin();
    node.layer.flops = node.source->flops();
    node.layer.origin = text_of(node.source->origin());
    const format::Unary* unary = node.source->op_as_Unary();
    node.layer.function = unary != nullptr ? format::EnumNameUnaryKind(unary->kind()) : "";
    node.layer.zeros = node.source->zeros();
    node.layer.note = text_of(node.source->note());
    node.layer.float_reason = text_of(node.source->float_reason());
    const StoredConstant* weights = node.inputs.size() > 1 ? constant_of(node.inputs[1]) : nullptr;
    if (weights == nullptr || weights->blocks == nullptr) return;
    node.layer.block_rows = weights->blocks->rows();
    node.layer.block_columns = weights->blocks->columns();
  }

  void list_sources(Node& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) sources_[i] = source_of(program_, node.inputs[i]);
    node.layer.sources = sources_.data();
    node.layer.source_count = node.inputs.size();
    sources_ = sources_.subspan(node.inputs.size());
  }

  // Gives data to those that run() reads, and takes it from those that packing made redundant.
  Status settle_constants(const Node& node, uint32_t absorbed) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] < 0 || (i < 32 && (absorbed >> i & 1) != 0)) continue;
      read_while_running_[node.inputs[i]] = true;
      PITH_TRY(fetch_if_constant(node.inputs[i]));
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int32_t input = node.inputs[i];
      const StoredConstant* constant = constant_of(input);
      if (constant == nullptr) continue;
      Tensor& tensor = program_.tensors[input];
      if (!read_while_running_[input]) {
        tensor.storage.release();
        tensor.data = nullptr;
      }
      // Another reader, such as the Gather of a tied embedding, brings back only the pages that it needs.
      const bool was_packed = i < 32 && (absorbed >> i & 1) != 0;
      if (was_packed || tensor.data != constant->bytes.data()) context_.file.evict(constant->bytes);
    }
    return Status::kOk;
  }

  LoadContext& context_;
  const format::Graph& graph_;
  Program& program_;
  Pool temporary_;
  std::span<bool> read_while_running_;
  std::span<Tensor*> operands_;
  std::span<pith_source> sources_;  // Those not yet given to a node.
  int defined_ = 0;
};

}  // namespace

pith_source source_of(const Program& program, int value) {
  // While loading, the nodes still to come have no op.
  const auto after = std::ranges::partition_point(
      program.nodes, [&](const Node& node) { return node.op != nullptr && node.first_output <= value; });
  return {static_cast<int32_t>(after - program.nodes.begin()) - 1, value < program.input_count ? value : -1};
}

Status load_graph(LoadContext& context, const format::Graph& graph, std::span<const Element> input_types,
                  Program& program) {
  return GraphLoader(context, graph, program).load(input_types);
}

}  // namespace pith::runtime
