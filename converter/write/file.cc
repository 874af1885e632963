#include "converter/write/file.h"
#include <cstring>
#include <deque>
#include <set>

#include "converter/ir/cost.h"
#include "converter/ir/hash_map.h"
#include "converter/write/constants.h"
#include "format/header.h"
#include "runtime/core/digest.h"

namespace pith::converter {
namespace {

uint64_t aligned(uint64_t offset) {
  return (offset + format::kWeightAlignment - 1) / format::kWeightAlignment * format::kWeightAlignment;
}

class Writer {
 public:
  explicit Writer(const Options& options) : options_(options) {}

  std::unique_ptr<format::GraphT> write_graph(const Graph& graph) {
    auto result = std::make_unique<format::GraphT>();
    HashMap<const Value*, int32_t> numbers;
    const auto number = [&](const Value* value) {
      return numbers.try_emplace(value, static_cast<int32_t>(numbers.size())).second;
    };
    HashMap<const Node*, Sparsity> sparsities;

    for (const Node* node : graph.nodes) {
      if (const std::optional<Sparsity> sparsity = judge_sparsity(*node, options_)) sparsities[node] = *sparsity;
    }
    HashMap<const Value*, Storage> storage = plan_storage(graph, sparsities);
    const auto number_constants = [&](const std::vector<Value*>& values) {
      for (const Value* value : values) {
        if (value == nullptr || !value->constant || !number(value)) continue;
        result->constants.push_back(write_constant(*value->constant, storage[value], options_.weights));
      }
    };
    std::ranges::for_each(graph.inputs, number);
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      if (graph.outer == nullptr)
        options_.report_progress("Writing", static_cast<double>(i) / static_cast<double>(graph.nodes.size()));
      number_constants(graph.nodes[i]->inputs);
    }
    number_constants(graph.outputs);

    for (const Node* node : graph.nodes) {
      format::NodeT& stored = *result->nodes.emplace_back(std::make_unique<format::NodeT>());
      stored.op = node->op;
      for (const Value* input : node->inputs) stored.inputs.push_back(input != nullptr ? numbers.at(input) : -1);
      stored.output_count = static_cast<int32_t>(node->outputs.size());
      stored.name = node->name;
      stored.origin = node->origin;
      stored.flops = flops_of(*node).value_or(-1);
      stored.float_reason = node->float_reason;
      stored.exact = node->is_exact;
      stored.background = node->has_background;
      for (const Dim size : node->output()->shape.value_or(Shape{}))
        stored.expected_shape.push_back(std::max<Dim>(size, -1));
      if (const auto sparsity = sparsities.find(node); sparsity != sparsities.end()) {
        stored.zeros = sparsity->second.zeros;
        stored.note = sparsity->second.dense_reason;
      }
      std::ranges::for_each(node->outputs, number);
      note_features(node->op);
      for (const auto& body : node->bodies) {
        stored.bodies.push_back(write_graph(*body));
        for (const Value* input : body->inputs)
          stored.bodies.back()->input_types.push_back(static_cast<format::Type>(input->type));
      }
    }
    for (const Value* output : graph.outputs) result->outputs.push_back(numbers.at(output));
    return result;
  }

  [[nodiscard]] const std::set<std::string>& features() const { return features_; }

  [[nodiscard]] std::vector<std::byte> assemble(std::span<const uint8_t> graph) const {
    const format::Header header = {format::kMagic, format::kVersion, static_cast<uint32_t>(graph.size()),
                                   aligned(sizeof(header) + graph.size()), weights_bytes_};
    const auto size = static_cast<int64_t>(header.weights_offset + header.weights_bytes + format::kTailBytes);
    if (size > runtime::kLargestBlock) throw std::bad_alloc();
    std::vector<std::byte> file(static_cast<size_t>(size));
    std::memcpy(file.data(), &header, sizeof(header));
    std::memcpy(file.data() + sizeof(header), graph.data(), graph.size());
    for (const auto& [bytes, offset] : offsets_)
      std::memcpy(file.data() + header.weights_offset + offset, bytes.data(), bytes.size());
    return file;
  }

  [[nodiscard]] uint64_t digest() const { return digest_; }

  std::unique_ptr<format::ConstantT> write_constant(const Array& array, const Storage& storage, WeightFormat wanted) {
    auto constant = std::make_unique<format::ConstantT>();
    std::optional<std::string> encoded = encode(array, storage, wanted, *constant);
    const std::string_view bytes =
        encoded ? encoded_.emplace_back(std::move(*encoded))
                : std::string_view(reinterpret_cast<const char*>(array.bytes().data()), array.size_bytes());
    // Equal constants are stored once.
    const auto [place, is_new] = offsets_.try_emplace(bytes, weights_bytes_);
    constant->offset = place->second;
    constant->bytes = bytes.size();
    if (is_new) {
      weights_bytes_ = aligned(weights_bytes_ + bytes.size());
      digest_ = runtime::digest_of(
          {static_cast<int64_t>(digest_), static_cast<int64_t>(runtime::digest_of(std::as_bytes(std::span(bytes))))});
    } else if (encoded) {
      encoded_.pop_back();
    }
    return constant;
  }

 private:
  void note_features(const format::OpUnion& op) {
    features_.insert(format::EnumNameOp(op.type));
    if (const format::UnaryT* unary = op.AsUnary() != nullptr ? op.AsUnary() : activation_of(op)) {
      features_.insert(text("Unary.", format::EnumNameUnaryKind(unary->kind)));
    }
    if (op.AsBinary() != nullptr) features_.insert(text("Binary.", format::EnumNameBinaryKind(op.AsBinary()->kind)));
    if (op.AsElementwise() != nullptr) {
      for (const auto& step : op.AsElementwise()->steps) {
        if (step->function) features_.insert(text("Unary.", format::EnumNameUnaryKind(step->function->kind)));
        if (step->operands.size() == 2) features_.insert(text("Binary.", format::EnumNameBinaryKind(step->kind)));
      }
    }
    if (op.AsReduce() != nullptr) features_.insert(text("Reduce.", format::EnumNameReduceKind(op.AsReduce()->kind)));
  }

  const Options& options_;
  std::deque<std::string> encoded_;
  std::set<std::string> features_;
  HashMap<std::string_view, uint64_t> offsets_;
  uint64_t weights_bytes_ = 0;
  uint64_t digest_ = 0;
};

// Written by hand, because the object API cannot tell a scalar's empty shape from an absent one.
auto write_ports(flatbuffers::FlatBufferBuilder& builder, Writer& writer, const std::vector<Port>& ports,
                 const std::vector<Value*>& values) {
  std::vector<flatbuffers::Offset<format::Port>> written;
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::optional<Shape>& declared = ports[i].declared_shape;
    std::optional<Shape> shape = values[i]->shape;
    if (!shape && declared) std::fill_n(shape.emplace(*declared).dims.begin(), declared->rank, -1);
    std::vector<int64_t> sizes;
    std::vector<flatbuffers::Offset<flatbuffers::String>> names;
    for (const Dim size : shape.value_or(Shape{})) {
      const bool named = !runtime::is_known(size) && std::ssize(ports[i].dimension_names) == shape->rank;
      names.push_back(builder.CreateSharedString(named ? ports[i].dimension_names[sizes.size()] : std::string()));
      sizes.push_back(std::max<Dim>(size, -1));
    }
    std::vector<int64_t> filled = sizes;
    for (int axis = 0; declared && declared->rank == shape->rank && axis < shape->rank; ++axis)
      filled[axis] = sizes[axis] >= 0 ? sizes[axis] : (*declared)[axis];
    const std::optional<Array>& value = ports[i].default_value;
    const auto fallback =
        value ? format::CreateConstant(builder, writer.write_constant(*value, {}, WeightFormat::kFloat32).get()) : 0;
    written.push_back(format::CreatePortDirect(
        builder, ports[i].name.c_str(), static_cast<format::Type>(values[i]->type), shape ? &sizes : nullptr, &names,
        fallback, static_cast<uint8_t>(ports[i].coded_type), filled != sizes ? &filled : nullptr,
        ports[i].keys.empty() ? nullptr : &ports[i].keys));
  }
  return builder.CreateVector(written);
}

}  // namespace

std::vector<std::byte> write_file(const ImportedModel& model, const Options& options) {
  Writer writer(options);
  flatbuffers::FlatBufferBuilder builder;
  const auto graph = format::CreateGraph(builder, writer.write_graph(model.graph).get());
  const auto features = builder.CreateVectorOfStrings(writer.features().begin(), writer.features().end());
  const auto inputs = write_ports(builder, writer, model.inputs, model.graph.inputs);
  const auto outputs = write_ports(builder, writer, model.outputs, model.graph.outputs);
  std::vector<flatbuffers::Offset<format::Property>> properties;
  properties.reserve(model.metadata.size());
  for (const auto& [key, value] : model.metadata)
    properties.push_back(format::CreatePropertyDirect(builder, key.c_str(), value.c_str()));
  const auto metadata = builder.CreateVector(properties);
  const auto labels = builder.CreateVectorOfStrings(options.labels);
  const auto fixed_inputs = builder.CreateVectorOfStrings(model.fixed_inputs);
  const auto picture = options.picture ? format::CreatePicture(builder, &*options.picture) : 0;
  const auto voxels = options.voxels ? format::CreateVoxels(builder, &*options.voxels) : 0;
  const auto provenance = format::CreateProvenance(builder, &model.provenance);
  builder.Finish(format::CreateModel(builder, features, inputs, outputs, graph, metadata, labels, picture, voxels,
                                     options.sparse == SparseMode::kOn, !options.winograd, fixed_inputs,
                                     writer.digest(), provenance, options.activation_bytes));
  return writer.assemble({builder.GetBufferPointer(), builder.GetSize()});
}

}  // namespace pith::converter
