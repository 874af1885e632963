#include "converter/import/model.h"
#include "converter/api/suggest.h"
#include "converter/import/defaults.h"
#include "converter/import/encodings.h"
#include "converter/import/scope.h"
#include "converter/import/small_types.h"
#include "converter/import/sparse/dialects.h"
#include "converter/onnx/order.h"

namespace pith::converter {
namespace {

Port port_of(std::string_view name, const std::vector<onnx::ValueInfo>& declared) {
  Port port = {std::string(name), {}};
  const auto info = std::ranges::find(declared, name, &onnx::ValueInfo::name);
  if (info == declared.end() || !info->shape) return port;
  for (const onnx::Dimension& dimension : *info->shape) port.dimension_names.emplace_back(dimension.name);
  return port;
}

// Empty unless ZipMap gives that tensor, with integers for its labels. Exporters may put an Identity after it.
std::vector<int64_t> keys_of(std::string_view name, const onnx::Graph& graph) {
  const auto gives_it = [&](const onnx::Node& node) {
    return !node.inputs.empty() && std::ranges::count(node.outputs, name) > 0;
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!gives_it(*node)) continue;
    const auto labels = std::ranges::find(node->attributes, "classlabels_int64s", &onnx::Attribute::name);
    if (node->op_type == "ZipMap" && labels != node->attributes.end()) return labels->integers;
    if (node->op_type != "Identity") break;
    name = node->inputs[0];
  }
  return {};
}

Port output_port_of(std::string_view name, const onnx::Graph& graph) {
  const std::vector<onnx::ValueInfo>& declared = graph.outputs;
  Port port = port_of(name, declared);
  const auto info = std::ranges::find(declared, name, &onnx::ValueInfo::name);
  if (info != declared.end() && info->kind != onnx::ValueInfo::Kind::kTensor) port.keys = keys_of(name, graph);
  if (info == declared.end() || !info->shape || info->shape->size() > runtime::kMaxRank) return port;
  Shape shape;
  for (const onnx::Dimension& dimension : *info->shape) shape.push_back(std::max<Dim>(dimension.size, -1));
  port.declared_shape = shape;
  return port;
}

format::ProvenanceT provenance_of(const onnx::Model& source) {
  return {.producer = std::string(source.producer),
          .domain = std::string(source.domain),
          .description = std::string(source.description),
          .graph_name = std::string(source.graph.name),
          .graph_description = std::string(source.graph.description),
          .version = source.version};
}

std::optional<Shape> input_shape(const onnx::ValueInfo& input, const Options& options, bool counts_voxels,
                                 SymbolTable& symbols) {
  Shape shape;
  if (const auto given = options.shapes.find(input.name); given != options.shapes.end()) {
    shape = given->second;
    if (input.shape && std::ssize(*input.shape) != shape.rank)
      bad_option("--shape gives it ", shape.rank, " sizes, but it has rank ", input.shape->size());
  } else if (!input.shape) {
    return {};
  } else {
    Integers sizes;
    for (const onnx::Dimension& dimension : *input.shape) sizes.push_back(std::max<int64_t>(dimension.size, 0));
    shape = checked_shape(sizes);
    for (int axis = 0; axis < shape.rank; ++axis) {
      if ((*input.shape)[axis].size < 0 || (axis == 0 && counts_voxels)) shape[axis] = -1;
    }
  }
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape[axis] == -1) shape[axis] = symbols.fresh();
  }
  return shape;
}

void import_inputs(const onnx::Graph& source, const Options& options, Scope& scope, ImportedModel& model) {
  std::unordered_set<std::string_view> taken;
  for (const onnx::Tensor& tensor : source.initializers) taken.insert(tensor.name);
  Builder& builder = scope.builder();
  const std::unordered_set<std::string_view> with_voxels = voxel_inputs(source);
  for (const onnx::ValueInfo& input : source.inputs) {
    if (!taken.insert(input.name).second) continue;
    builder.set_origin(std::string(input.name), "input");
    try {
      if (input.kind == onnx::ValueInfo::Kind::kOther)
        unsupported("Pith takes only tensors, not sequences, maps or optionals");
      const Element type = onnx::stored_type(input.element_type);
      const onnx::SmallType coded_type = onnx::small_type(input.element_type);
      const auto shape = input_shape(input, options, with_voxels.contains(input.name), *model.graph.symbols);
      scope.define(input.name, from_stored(builder, builder.input(type, shape), coded_type));
      model.inputs.emplace_back(port_of(input.name, source.inputs)).coded_type = coded_type;
    } catch (const Failure& failure) {
      const std::string line = text("input ", in_quotes(input.name), ": ", failure.what());
      if (failure.status() != Status::kUnsupported) throw Failure(failure.status(), line);
      scope.context().refusals.push_back(line);
      scope.define(input.name, {builder.placeholder(Element::kFloat32, {}), Element::kFloat32, true});
    }
  }
}

void import_optional_inputs(const onnx::Model& source, const std::vector<const onnx::ValueInfo*>& inputs, Scope& scope,
                            ImportedModel& model) {
  Builder& builder = scope.builder();
  for (const onnx::ValueInfo* input : inputs) {
    const Array value = onnx::decode(*std::ranges::find(source.graph.initializers, input->name, &onnx::Tensor::name),
                                     scope.context().files);
    std::optional<Shape> shape = input_shape(*input, scope.context().options, false, *model.graph.symbols);
    if (shape && runtime::conflict(*shape, value.shape())) shape = value.shape();
    builder.set_origin(std::string(input->name), "input");
    const onnx::SmallType coded_type = onnx::small_type(input->element_type);
    scope.define(input->name, from_stored(builder, builder.input(value.type(), shape), coded_type));
    model.inputs.emplace_back(port_of(input->name, source.graph.inputs)).coded_type = coded_type;
    model.inputs.back().default_value = value;
  }
  for (const onnx::ValueInfo* input : inputs_with_defaults(source)) {
    if (std::ranges::count(inputs, input) == 0) model.fixed_inputs.emplace_back(input->name);
  }
}

void add_coordinates(Scope& scope, ImportedModel& model) {
  if (std::ranges::count(model.inputs, "coordinates", &Port::name) > 0)
    invalid("it has an input \"coordinates\" that its sparse layers do not read");
  scope.context().sparse.added_coordinates =
      scope.builder().input(Element::kInt32, Shape{model.graph.symbols->fresh(), 4});
  model.inputs.push_back({"coordinates", {}});
}

void check_shape_names(const Options& options, const std::vector<Port>& inputs) {
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::count(inputs, name, &Port::name) > 0) continue;
    std::string names;
    std::vector<std::string_view> known(inputs.size());
    std::ranges::transform(inputs, known.begin(), &Port::name);
    for (const Port& input : inputs) names += (names.empty() ? "" : ", ") + in_quotes(input.name);
    throw Failure(Status::kBadInput, text("--shape names ", in_quotes(name), ", but the model's inputs are ", names,
                                          suggestion(name, known)));
  }
}

void report(const std::vector<std::string>& refusals) {
  if (refusals.empty()) return;
  std::string message =
      text("Pith cannot run ", refusals.size(), refusals.size() == 1 ? " part" : " parts", " of this model:");
  for (const std::string& line : refusals) message += "\n  " + line;
  unsupported(message,
              "\nExport the model without them, cut it before them with --outputs, or keep them for the app to run "
              "with --custom. docs/operators.md lists what Pith has.");
}

void drop_unread_inputs(ImportedModel& model) {
  remove_dead_code(model.graph);
  for (size_t i = model.inputs.size(); i-- > 0;) {
    if (model.graph.inputs[i]->readers > 0) continue;
    model.graph.inputs.erase(model.graph.inputs.begin() + static_cast<ptrdiff_t>(i));
    model.inputs.erase(model.inputs.begin() + static_cast<ptrdiff_t>(i));
  }
}

std::unique_ptr<ImportedModel> import_with(const onnx::Model& source,
                                           const std::vector<const onnx::ValueInfo*>& optional, const Options& options,
                                           onnx::Files& files, bool guesses_ranks) {
  auto result = std::make_unique<ImportedModel>();
  ImportedModel& model = *result;
  ImportContext context = {source, files, options, model.findings, guesses_ranks};
  Builder builder(model.graph);
  Scope scope(context, builder, source.graph);
  import_inputs(source.graph, options, scope, model);
  if (lacks_coordinates(source.graph)) add_coordinates(scope, model);
  import_optional_inputs(source, optional, scope, model);
  if (context.refusals.empty()) check_shape_names(options, model.inputs);

  std::vector<std::string_view> names = onnx::output_names(source.graph);
  if (!options.outputs.empty()) names.assign(options.outputs.begin(), options.outputs.end());
  const std::vector<Operand> results = scope.import(names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (results[i].sequence || results[i].is_present != nullptr)
      context.refusals.push_back(
          text("output ", in_quotes(names[i]), ": Pith gives only tensors, not sequences or optionals"));
  }
  report(context.refusals);
  report_stray_encodings(context);
  if (options.grid && !context.sparse.used_grid_option)
    throw Failure(Status::kBadInput, "--grid is for sparse convolution on coordinates, which this model does not have");
  for (size_t i = 0; i < names.size(); ++i) {
    builder.set_origin(std::string(names[i]), "output");
    if (runtime::element_size(results[i].type) == 0)
      unsupported("output ", in_quotes(names[i]), " is private to the sparse layers");
    model.graph.outputs.push_back(to_stored(builder, results[i]));
    model.outputs.emplace_back(output_port_of(names[i], source.graph)).coded_type = results[i].small_type;
  }
  if (!options.outputs.empty()) drop_unread_inputs(model);
  for (const onnx::Node& node : source.graph.nodes) {
    if (node.op_type == "ZipMap" && !node.outputs.empty()) model.findings.map_outputs.emplace_back(node.outputs[0]);
  }

  model.provenance = provenance_of(source);
  model.metadata = options.metadata;
  for (const auto& [key, value] : source.metadata) model.metadata.emplace(key, value);
  return result;
}

std::unique_ptr<ImportedModel> import_with_defaults(const onnx::Model& source, const Options& options,
                                                    onnx::Files& files, bool guesses_ranks) {
  const auto wanted = optional_inputs(source, options, false);
  const auto needed = optional_inputs(source, options, true);
  try {
    return import_with(source, wanted, options, files, guesses_ranks);
  } catch (const Failure& failure) {
    // Some operators take an input only as a constant.
    if (failure.status() != Status::kUnsupported || wanted == needed) throw;
    return import_with(source, needed, options, files, guesses_ranks);
  }
}

}  // namespace

std::unique_ptr<ImportedModel> import_model(const onnx::Model& source, const Options& options, onnx::Files& files) {
  try {
    return import_with_defaults(source, options, files, false);
  } catch (const Failure& failure) {
    // Some operators need the rank of their input, which a custom operator may not have told.
    if (failure.status() != Status::kUnsupported || options.custom_operators.empty()) throw;
    return import_with_defaults(source, options, files, true);
  }
}

}  // namespace pith::converter
