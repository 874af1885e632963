#include <nlohmann/json.hpp>
#include <span>

#include "apps/cli/drawing.h"
#include "apps/cli/model.h"
#include "apps/cli/table.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

using Json = nlohmann::ordered_json;
using PortAt = const pith_port* (*)(const pith_model*, size_t);

Json ports_of(const Model& model, PortAt port_at) {
  Json ports = Json::array();
  for (size_t i = 0; const pith_port* port = port_at(model.get(), i); ++i) {
    Json shape = port->rank < 0 ? Json() : Json::array();
    for (int axis = 0; axis < port->rank; ++axis) {
      const std::string name = port->dimension_names[axis];
      shape.push_back(port->shape[axis] >= 0 ? Json(port->shape[axis]) : name.empty() ? Json() : Json(name));
    }
    ports.push_back({{"name", port->name}, {"type", pith_type_name(port->type)}, {"shape", shape}});
  }
  return ports;
}

// So that 0.485F prints as 0.485.
double shortest(float number) { return std::stod(io::text(number)); }

Json list_of(std::span<const float> numbers) {
  Json list = Json::array();
  for (const float number : numbers) list.push_back(shortest(number));
  return list;
}

Json picture_of(const Model& model) {
  const pith_picture_options* picture = pith_model_picture_options(model.get());
  if (picture == nullptr) return {};

  constexpr const char* kFits[] = {"stretch", "crop", "letterbox", "top-left"};
  return {{"fit", kFits[picture->fit]},
          {"channels", picture->bgr != 0 ? "bgr" : "rgb"},
          {"scale", shortest(picture->scale)},
          {"mean", list_of(picture->mean)},
          {"std", list_of(picture->deviation)},
          {"margin", shortest(picture->margin)},
          {"crop_fraction", shortest(picture->crop_fraction)}};
}

Json voxels_of(const Model& model) {
  const pith_voxel_options* voxels = pith_model_voxel_options(model.get());
  if (voxels == nullptr) return {};
  return {{"voxel_size", list_of(voxels->voxel_size)}, {"point_range", list_of(voxels->range)},
          {"max_points", voxels->max_points},          {"max_voxels", voxels->max_voxels},
          {"point_columns", voxels->columns},          {"voxel_order", voxels->xyz != 0 ? "xyz" : "zyx"}};
}

std::string block_of(const pith_layer& layer) {
  return layer.block_rows > 0 ? io::text(layer.block_rows, "x", layer.block_columns) : "";
}

Json layers_of(const Model& model) {
  Json layers = Json::array();
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i) {
    layers.push_back({{"name", layer->name},
                      {"op", layer->op},
                      {"kernel", layer->kernel},
                      {"shape", layer->rank < 0 ? Json() : Json(std::vector(layer->shape, layer->shape + layer->rank))},
                      {"zeros", layer->zeros < 0 ? Json() : Json(shortest(layer->zeros))},
                      {"block", layer->block_rows > 0 ? Json(block_of(*layer)) : Json()},
                      {"note", layer->note},
                      {"flops", layer->flops < 0 ? Json() : Json(layer->flops)},
                      {"float_reason", layer->float_reason}});
  }
  return layers;
}

Json flops_of(const Model& model) {
  double total = 0;
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i) {
    if (!(layer->flops >= 0)) return {};
    total += layer->flops;
  }
  return total;
}

// A free batch counts as one. The session's part is null if it depends on more than that.
Json memory_of(const Model& model) {
  std::vector<std::vector<int64_t>> sizes;
  std::vector<pith_shape> shapes;
  bool is_known = true;
  for (size_t i = 0; const pith_port* port = model.input(i); ++i) {
    std::vector<int64_t>& own = sizes.emplace_back(port->shape, port->shape + std::max(port->rank, 0));
    if (!own.empty() && own[0] < 0) own[0] = 1;
    shapes.push_back({own.data(), own.size()});
    is_known = is_known && port->rank >= 0;
  }
  pith_memory_estimate estimate = {};
  is_known = is_known && model.estimate_memory(shapes.data(), shapes.size(), estimate) && estimate.is_complete != 0;
  return {{"model_bytes", model.memory()}, {"session_bytes", is_known ? Json(estimate.bytes) : Json()}};
}

std::string flops_text(double flops) {
  return flops >= 1e9   ? fixed(flops / 1e9, 2) + " G"
         : flops >= 1e6 ? fixed(flops / 1e6, 1) + " M"
         : flops > 0    ? fixed(flops / 1e3, 1) + " k"
         : flops == 0   ? ""
                        : "?";
}

void print_cost(const Json& summary) {
  constexpr const char* kFree = "depends on the input; --shape fixes its sizes when packing";
  const Json& session = summary["memory"]["session_bytes"];
  std::cout << "Cost, for a batch of one\n";
  print_table({{"FLOPs", summary["flops"].is_null() ? kFree
                         : summary["flops"] == 0    ? "0"
                                                    : flops_text(summary["flops"])},
               {"Memory of the model", size_text(summary["memory"]["model_bytes"])},
               {"Memory of a session", session.is_null() ? kFree : size_text(session)}},
              "ll");
}

Json summarize(const Model& model) {
  Json metadata = Json::object();
  for (size_t i = 0; const char* key = pith_model_metadata_key(model.get(), i); ++i)
    metadata[key] = model.metadata(key);
  Json labels = Json::array();
  for (size_t i = 0; i < model.label_count(); ++i) labels.push_back(model.label(i));
  return {{"inputs", ports_of(model, pith_model_input)},
          {"outputs", ports_of(model, pith_model_output)},
          {"metadata", metadata},
          {"labels", labels},
          {"picture", picture_of(model)},
          {"voxels", voxels_of(model)},
          {"isa", pith_model_isa(model.get())},
          {"flops", flops_of(model)},
          {"memory", memory_of(model)},
          {"layers", layers_of(model)}};
}

void print_ports(const char* title, const Model& model, PortAt port_at) {
  std::vector<Row> rows;
  for (size_t i = 0; const pith_port* port = port_at(model.get(), i); ++i)
    rows.push_back({port->name, describe(*port)});
  std::cout << title << '\n';
  print_table(rows, "ll");
}

void print_settings(const char* title, const Json& settings) {
  if (settings.empty()) return;
  std::vector<Row> rows;
  for (const auto& [key, value] : settings.items())
    rows.push_back({key, value.is_string() ? value.get<std::string>() : value.dump()});
  std::cout << title << '\n';
  print_table(rows, "ll");
}

void print_layers(const Model& model) {
  std::vector<Row> rows = {
      {"#", "op", "output", "kernel", "FLOPs", "zeros", "block", "name", "why dense", "why float"}};
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i) {
    rows.push_back({io::text(i), layer->op, shape_text(*layer), layer->kernel, flops_text(layer->flops),
                    layer->zeros < 0 ? "" : fixed(100 * layer->zeros, 0) + "%", block_of(*layer), layer->name,
                    layer->note, layer->float_reason});
  }
  std::cout << "Layers, with their kernels on " << pith_model_isa(model.get()) << '\n';
  print_table(rows, "rlllrrllll");
}

}  // namespace

int inspect(const Request& request) {
  const bool wants_dot = request.graph.ends_with(".dot") || request.graph.ends_with(".gv");
  if (!request.graph.empty() && !wants_dot && !request.graph.ends_with(".svg"))
    throw UsageError("--graph takes a name that ends in .svg or .dot");
  const OpenModel opened(request.model, request);
  const Model& model = opened.model;
  if (!request.graph.empty()) io::write_file(request.graph, wants_dot ? draw_as_dot(model) : draw_as_svg(model));
  const Json summary = summarize(model);
  if (request.json) {
    print_json(summary);
    return 0;
  }
  print_ports("Inputs", model, pith_model_input);
  print_ports("Outputs", model, pith_model_output);
  print_settings("Metadata", summary["metadata"]);
  print_settings("Pictures", summary["picture"]);
  print_settings("Voxels", summary["voxels"]);
  if (model.label_count() > 0)
    std::cout << "Labels\n  " << model.label_count() << ", starting with " << io::in_quotes(model.label(0)) << '\n';
  print_cost(summary);
  print_layers(model);
  return 0;
}

}  // namespace pith::cli
