#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "apps/cli/drawing.h"
#include "apps/cli/layers.h"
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
  Json recipe = {{"fit", kFits[picture->fit]},
                 {"channels", picture->bgr != 0 ? "bgr" : "rgb"},
                 {"scale", shortest(picture->scale)},
                 {"mean", list_of(picture->mean)},
                 {"std", list_of(picture->deviation)},
                 {"margin", shortest(picture->margin)},
                 {"crop_fraction", shortest(picture->crop_fraction)}};
  const pith_picture_sizes& sizes = *pith_model_picture_sizes(model.get());
  for (const auto& [name, size] : {std::pair("width", sizes.width),
                                   {"height", sizes.height},
                                   {"shortest_side", sizes.shortest_side},
                                   {"longest_side", sizes.longest_side},
                                   {"multiple", sizes.multiple},
                                   {"least_width", sizes.least_width}}) {
    if (size > 0) recipe[name] = size;
  }
  return recipe;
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

Json described(const std::vector<LayerTree>& trees) {
  Json layers = Json::array();
  for (const auto& [layer, bodies] : trees) {
    Json inner = Json::array();
    for (const std::vector<LayerTree>& body : bodies) inner.push_back(described(body));
    layers.push_back({{"name", layer->name},
                      {"op", layer->op},
                      {"kernel", layer->kernel},
                      {"shape", layer->rank < 0 ? Json() : Json(std::vector(layer->shape, layer->shape + layer->rank))},
                      {"zeros", layer->zeros < 0 ? Json() : Json(shortest(layer->zeros))},
                      {"block", layer->block_rows > 0 ? Json(block_of(*layer)) : Json()},
                      {"note", layer->note},
                      {"flops", layer->flops < 0 ? Json() : Json(layer->flops)},
                      {"float_reason", layer->float_reason},
                      {"onnx_op", onnx_op_of(*layer)},
                      {"bodies", inner}});
  }
  return layers;
}

// An If counts as its heavier branch.
Json flops_of(const std::vector<LayerTree>& trees) {
  double total = 0;
  for (const auto& [layer, bodies] : trees) {
    double own = layer->flops;
    for (size_t i = 0; bodies.size() == 2 && i < 2; ++i) {
      const Json branch = flops_of(bodies[i]);
      if (branch.is_null()) return {};
      own = std::max(own, branch.get<double>());
    }
    if (!(own >= 0)) return {};
    total += own;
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

Json summarize(const Model& model, const std::vector<LayerTree>& layers) {
  Json metadata = Json::object();
  for (size_t i = 0; const char* key = pith_model_metadata_key(model.get(), i); ++i)
    metadata[key] = model.metadata(key);
  Json labels = Json::array();
  for (size_t i = 0; i < model.label_count(); ++i) labels.push_back(model.label(i));
  return {{"inputs", ports_of(model, pith_model_input)},
          {"optional_inputs", ports_of(model, pith_model_optional_input)},
          {"outputs", ports_of(model, pith_model_output)},
          {"metadata", metadata},
          {"labels", labels},
          {"picture", picture_of(model)},
          {"voxels", voxels_of(model)},
          {"isa", pith_model_isa(model.get())},
          {"flops", flops_of(layers)},
          {"memory", memory_of(model)},
          {"layers", described(layers)}};
}

// Unless `all` is asked for, only the first few rows, and the start of a long cell.
void print_section(const std::string& title, std::vector<Row> rows, std::string_view alignment, bool all,
                   size_t most = 5) {
  constexpr size_t kLongestCell = 100;
  if (rows.empty()) return;
  const size_t hidden = all || rows.size() <= most ? 0 : rows.size() - most + 1;
  rows.resize(rows.size() - hidden);
  for (Row& row : rows) {
    for (std::string& cell : row) {
      size_t end = kLongestCell;
      while (end > 0 && end < cell.size() && (cell[end] & 0xC0) == 0x80) --end;
      if (!all && end < cell.size()) cell = cell.substr(0, end) + "...";
    }
  }
  std::cout << title << '\n';
  print_table(rows, alignment);
  if (hidden > 0) std::cout << "  and " << hidden << " more, which --all lists\n";
}

std::vector<Row> port_rows(const Model& model, PortAt port_at) {
  std::vector<Row> rows;
  for (size_t i = 0; const pith_port* port = port_at(model.get(), i); ++i)
    rows.push_back({port->name, describe(*port)});
  return rows;
}

std::string plain(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

std::vector<Row> metadata_rows(const Json& metadata) {
  std::vector<Row> rows;
  for (const auto& [key, value] : metadata.items()) rows.push_back({key, plain(value)});
  return rows;
}

void print_settings(const char* title, const Json& settings) {
  constexpr size_t kLineLength = 70;
  std::vector<Row> lines;
  for (const auto& [key, value] : settings.items()) {
    if (lines.empty() || lines.back()[0].size() > kLineLength) lines.push_back({""});
    lines.back()[0] += io::text(key, " ", plain(value), "   ");
  }
  print_section(title, lines, "l", true);
}

std::vector<Row> layer_rows(const std::vector<LayerTree>& layers) {
  std::vector<Row> rows = {
      {"#", "op", "output", "kernel", "FLOPs", "zeros", "block", "name", "why dense", "why float"}};
  for_each_layer(layers, [&](const pith_layer& layer, const std::string& place) {
    rows.push_back({place, onnx_op_of(layer), shape_text(layer), layer.kernel, flops_text(layer.flops),
                    layer.zeros < 0 ? "" : fixed(100 * layer.zeros, 0) + "%", block_of(layer), layer.name, layer.note,
                    layer.float_reason});
  });
  return rows;
}

// A row for each op and kernel, the heaviest first.
std::vector<Row> kind_rows(const std::vector<LayerTree>& layers) {
  struct Total {
    double flops = 0;  // Infinite if they depend on the input.
    size_t count = 0;
  };
  std::map<Row, Total> totals;
  for_each_layer(layers, [&](const pith_layer& layer, const std::string&) {
    Total& total = totals[{onnx_op_of(layer), layer.kernel, layer.float_reason}];
    const bool has_bodies = std::string_view(layer.op) == "If" || std::string_view(layer.op) == "Loop";
    total = {total.flops + (has_bodies ? 0 : layer.flops < 0 ? HUGE_VAL : layer.flops), total.count + 1};
  });
  std::vector<std::pair<Row, Total>> kinds(totals.begin(), totals.end());
  std::ranges::stable_sort(kinds, std::greater(),
                           [](const auto& kind) { return std::pair(kind.second.flops, kind.second.count); });
  const bool has_reasons = std::ranges::any_of(kinds, [](const auto& kind) { return !kind.first[2].empty(); });
  std::vector<Row> rows = {{"count", "op", "kernel", "FLOPs", has_reasons ? "why float" : ""}};
  for (const auto& [kind, total] : kinds)
    rows.push_back(
        {io::text(total.count), kind[0], kind[1], flops_text(std::isinf(total.flops) ? -1 : total.flops), kind[2]});
  return rows;
}

void print_layers(const Model& model, const std::vector<LayerTree>& layers, bool all) {
  constexpr size_t kScreenful = 12;  // Rows, beside the other sections.
  std::vector<Row> rows = layer_rows(layers);
  const std::string kernels = io::text("with their kernels on ", pith_model_isa(model.get()));
  if (all || rows.size() <= kScreenful) return print_section("Layers, " + kernels, std::move(rows), "llllrrllll", true);
  print_section(io::text("Layers: ", rows.size() - 1, ", ", kernels, " (--all lists each)"), kind_rows(layers), "rllrl",
                false, kScreenful);
}

}  // namespace

int inspect(const Request& request) {
  const bool wants_dot = request.graph.ends_with(".dot") || request.graph.ends_with(".gv");
  if (!request.graph.empty() && !wants_dot && !request.graph.ends_with(".svg"))
    throw UsageError("--graph takes a name that ends in .svg or .dot");
  const OpenModel opened(request.model, request);
  const Model& model = opened.model;
  if (!request.graph.empty()) io::write_file(request.graph, wants_dot ? draw_as_dot(model) : draw_as_svg(model));
  const std::vector<LayerTree> layers = layers_of(model);
  const Json summary = summarize(model, layers);
  if (request.json) {
    print_json(summary);
    return 0;
  }
  print_section("Inputs", port_rows(model, pith_model_input), "ll", request.all);
  print_section("Inputs with a default value", port_rows(model, pith_model_optional_input), "ll", request.all);
  print_section("Outputs", port_rows(model, pith_model_output), "ll", request.all);
  print_section("Metadata", metadata_rows(summary["metadata"]), "ll", request.all);
  print_settings("Pictures", summary["picture"]);
  print_settings("Voxels", summary["voxels"]);
  if (model.label_count() > 0)
    std::cout << "Labels\n  " << model.label_count() << ", starting with " << io::in_quotes(model.label(0)) << '\n';
  print_cost(summary);
  print_layers(model, layers, request.all);
  return 0;
}

}  // namespace pith::cli
