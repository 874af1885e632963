#include "converter/import/importers.h"

#include "converter/import/sparse/dialects.h"

namespace pith::converter {

const std::map<std::string_view, Importer>& all_importers() {
  static const auto kTable = [] {
    std::map<std::string_view, Importer> table;
    for (const auto family :
         {activation_importers, arithmetic_importers, constant_importers,     convolution_importers,
          indexing_importers,   matrix_importers,     movement_importers,     normalization_importers,
          reduction_importers,  resize_importers,     shape_importers,        unique_importers,
          attention_importers,  control_importers,    detection_importers,    einsum_importers,
          loss_importers,       microsoft_importers,  quantization_importers, integer_operator_importers,
          recurrent_importers,  sequence_importers,   signal_importers,       aimet_importers,
          autoware_importers,   nvidia_importers,     pith_sparse_importers,  stateful_importers,
          withdrawn_importers,  ml_feature_importers, ml_linear_importers,    ml_tree_importers}) {
      for (const Importer& importer : family()) table.emplace(importer.name, importer);
    }
    return table;
  }();
  return kTable;
}

const Importer* find_importer(std::string_view domain, std::string_view op_type) {
  const auto place = all_importers().find(domain.empty() ? std::string(op_type) : text(domain, ".", op_type));
  return place != all_importers().end() ? &place->second : nullptr;
}

}  // namespace pith::converter
