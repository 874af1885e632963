#pragma once

#include "converter/api/options.h"
#include "converter/ir/graph.h"
#include "converter/onnx/tensor.h"

namespace pith::converter {

struct Port {
  std::string name;
  std::vector<std::string> dimension_names;
  std::optional<Array> default_value;  // Of an optional input.
  onnx::SmallType coded_type = {};
  std::vector<int64_t> keys;            // Of an output that ONNX gives as ZipMap's maps.
  std::optional<Shape> declared_shape;  // Of an output, with -1 for a free size.
};

// What the user should know about a model, beside the packed bytes.
struct Findings {
  std::vector<std::string> warnings;
  std::vector<std::string> map_outputs;  // A tensor stands in for each.
  int narrowest_bits = 32;               // Of the numbers that the ONNX model passes from node to node.
};

struct ImportedModel {
  Graph graph;
  std::vector<Port> inputs;               // One for each of the graph's, with the optional ones last.
  std::vector<std::string> fixed_inputs;  // Those whose default values became constants.
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  format::ProvenanceT provenance;
  Findings findings;
};

// Throws at the first invalid node, or with all the unsupported ones.
std::unique_ptr<ImportedModel> import_model(const onnx::Model& source, const Options& options, onnx::Files& files);

}  // namespace pith::converter
