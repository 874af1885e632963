// The table of ONNX operators. Each file beside this one lowers a family of them onto the runtime's ops.
#pragma once

#include "converter/import/source.h"

namespace pith::converter {

inline constexpr int64_t kOldestOpset = 1;
inline constexpr int64_t kNewestOpset = 29;

struct Importer {
  std::string_view name;  // With its domain and a dot in front, unless that is ONNX's own.
  void (*import)(Source&);
  std::string_view limits = {};  // What it lacks, for the manual.
};

using Importers = std::vector<Importer>;

Importers activation_importers();
Importers arithmetic_importers();
Importers constant_importers();
Importers attention_importers();
Importers control_importers();
Importers detection_importers();
Importers einsum_importers();
Importers loss_importers();
Importers microsoft_importers();
Importers quantization_importers();
Importers integer_operator_importers();
Importers recurrent_importers();
Importers sequence_importers();
Importers signal_importers();
Importers convolution_importers();
Importers indexing_importers();
Importers matrix_importers();
Importers movement_importers();
Importers normalization_importers();
Importers reduction_importers();
Importers resize_importers();
Importers shape_importers();
Importers unique_importers();
Importers stateful_importers();
Importers withdrawn_importers();
Importers ml_feature_importers();
Importers ml_linear_importers();
Importers ml_tree_importers();

const std::map<std::string_view, Importer>& all_importers();
// Null if there is none.
const Importer* find_importer(std::string_view domain, std::string_view op_type);

}  // namespace pith::converter
