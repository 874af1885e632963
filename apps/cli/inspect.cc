#include <nlohmann/json.hpp>
#include <span>

#include "apps/cli/model.h"
#include "apps/cli/table.h"
#include "apps/io/array.h"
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

  constexpr const char* kFits[] = {"stretch", "crop", "letterbox"};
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
                      {"float_reason", layer->float_reason}});
  }
  return layers;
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
  std::vector<Row> rows = {{"#", "op", "output", "kernel", "zeros", "block", "name", "why dense", "why float"}};
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i) {
    std::string shape = layer->rank < 0 ? "" : io::shape_text({layer->shape, static_cast<size_t>(layer->rank)});
    for (size_t free = 0; (free = shape.find("-1")) != std::string::npos;) shape.replace(free, 2, "?");
    rows.push_back({io::text(i), layer->op, shape, layer->kernel,
                    layer->zeros < 0 ? "" : fixed(100 * layer->zeros, 0) + "%", block_of(*layer), layer->name,
                    layer->note, layer->float_reason});
  }
  std::cout << "Layers, with their kernels on " << pith_model_isa(model.get()) << '\n';
  print_table(rows, "rlllrllll");
}

}  // namespace

int inspect(const Request& request) {
  const OpenModel opened(request.model, request.pack_options);
  const Model& model = opened.model;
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
  print_layers(model);
  return 0;
}

}  // namespace pith::cli
