#include "apps/cli/drawing.h"

#include <algorithm>
#include <array>
#include <span>

#include "apps/cli/model.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

struct Box {
  std::array<std::string, 3> lines;
  const char* colour;
  std::vector<size_t> sources;
  int row = 0;
  int column = 0;
};

// The inputs, the layers, then the outputs.
std::vector<Box> boxes_of(const Model& model) {
  const size_t inputs = model.input_count();
  const auto boxes_at = [&](std::span<const pith_source> sources) {
    std::vector<size_t> boxes;
    for (const pith_source& source : sources) {
      if (source.layer >= 0 || source.input >= 0)
        boxes.push_back(source.layer >= 0 ? inputs + source.layer : source.input);
    }
    return boxes;
  };
  std::vector<Box> boxes;
  boxes.reserve(inputs + pith_model_layer_count(model.get()) + model.output_count());
  for (size_t i = 0; i < inputs; ++i)
    boxes.push_back({{"input", describe(*model.input(i)), model.input(i)->name}, "#e4e4e4"});
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i) {
    boxes.push_back({{io::text(layer->op, " ", layer->kernel), shape_text(*layer), layer->name},
                     *layer->kernel != '\0' ? "#cfe2ff" : "#fff3cd",
                     boxes_at({layer->sources, layer->source_count})});
  }
  for (size_t i = 0; const pith_port* port = model.output(i); ++i)
    boxes.push_back({{"output", describe(*port), port->name}, "#e4e4e4", boxes_at({&port->source, 1})});
  return boxes;
}

// Both formats read XML's character references. Only the end of a long name is kept, as that is where names differ.
std::string label(const std::string& line) {
  constexpr size_t kLongest = 28;
  const std::string shown =
      io::printable(line.size() > kLongest ? "..." + line.substr(line.size() - kLongest + 3) : line);
  std::string result;
  for (const char c : shown)
    result += std::string_view("&<>\"'\\").find(c) != std::string_view::npos ? io::text("&#", int{c}, ";")
                                                                             : std::string(1, c);
  return result;
}

// Each box goes in the row below its last source, and as near under its first as there is room.
void lay_out(std::vector<Box>& boxes) {
  std::vector<std::vector<bool>> taken(boxes.size());
  for (Box& box : boxes) {
    for (const size_t source : box.sources) box.row = std::max(box.row, boxes[source].row + 1);
    std::vector<bool>& row = taken[box.row];
    box.column = box.sources.empty() ? static_cast<int>(row.size()) : boxes[box.sources[0]].column;
    while (box.column < std::ssize(row) && row[box.column]) ++box.column;
    row.resize(std::max<size_t>(row.size(), box.column + 1));
    row[box.column] = true;
  }
}

}  // namespace

std::string draw_as_svg(const Model& model) {
  constexpr int kWidth = 200;
  constexpr int kHeight = 52;
  std::vector<Box> boxes = boxes_of(model);
  lay_out(boxes);
  const auto left = [](const Box& box) { return 20 + box.column * (kWidth + 50); };
  const auto top = [](const Box& box) { return 20 + box.row * (kHeight + 24); };
  std::string edges;
  std::string nodes;
  int width = 0;
  int height = 0;
  for (const Box& box : boxes) {
    for (const size_t number : box.sources) {
      const Box& source = boxes[number];
      // An edge that skips rows goes down the gap beside them.
      const int gap = left(source) + kWidth + 12 + (box.row - source.row) % 4 * 8;
      edges += io::text("<path d='M", left(source) + kWidth / 2, " ", top(source) + kHeight);
      if (box.row > source.row + 1) edges += io::text("L", gap, " ", top(source) + kHeight + 14, "V", top(box) - 14);
      edges += io::text("L", left(box) + kWidth / 2, " ", top(box), "'/>\n");
    }
    nodes += io::text("<rect x='", left(box), "' y='", top(box), "' width='", kWidth, "' height='", kHeight,
                      "' rx='6' stroke='#555' fill='", box.colour, "'/>\n");
    for (int i = 0; i < 3; ++i)
      nodes += io::text("<text x='", left(box) + kWidth / 2, "' y='", top(box) + 16 + 14 * i,
                        i == 0 ? "' font-weight='bold'>" : "'>", label(box.lines[i]), "</text>\n");
    width = std::max(width, left(box) + kWidth + 50);
    height = std::max(height, top(box) + kHeight + 20);
  }
  return io::text("<svg xmlns='http://www.w3.org/2000/svg' width='", width, "' height='", height,
                  "' font-family='sans-serif' font-size='11' text-anchor='middle'>\n<rect width='100%' height='100%' "
                  "fill='white'/>\n",
                  "<g fill='none' stroke='#555'>\n", edges, "</g>\n", nodes, "</svg>\n");
}

std::string draw_as_dot(const Model& model) {
  std::string dot = "digraph model {\n  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\"];\n";
  size_t number = 0;
  for (const Box& box : boxes_of(model)) {
    dot += io::text("  n", number, " [fillcolor=\"", box.colour, "\", label=<", label(box.lines[0]), "<br/>",
                    label(box.lines[1]), "<br/>", label(box.lines[2]), ">];\n");
    for (const size_t source : box.sources) dot += io::text("  n", source, " -> n", number, ";\n");
    ++number;
  }
  return dot + "}\n";
}

}  // namespace pith::cli
