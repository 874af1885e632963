#include "converter/import/microsoft/families.h"

namespace pith::converter {
namespace {

// The weights of these operators are reordered and padded for the vector width of a CPU that the file does not name.
Importers blocked_layout_refusals() {
  const auto refuse = [](Source&) {
    unsupported("ONNX Runtime laid this model out for one CPU: pack the original, or save it again with ",
                "graph_optimization_level ORT_ENABLE_EXTENDED");
  };
  Importers table;
  for (const std::string_view name :
       {"com.microsoft.nchwc.AveragePool", "com.microsoft.nchwc.Conv", "com.microsoft.nchwc.GlobalAveragePool",
        "com.microsoft.nchwc.GlobalMaxPool", "com.microsoft.nchwc.MaxPool", "com.microsoft.nchwc.ReorderInput",
        "com.microsoft.nchwc.ReorderOutput", "com.microsoft.nchwc.Upsample"})
    table.push_back({name, refuse, "Refused, as they suit one CPU only. Save the model with ORT_ENABLE_EXTENDED."});
  return table;
}

}  // namespace

Term as_standard(Source& s, std::string_view op_type, const std::vector<Value*>& inputs) {
  s.substitute_inputs(inputs);
  find_importer("", op_type)->import(s);
  s.substitute_inputs({});
  return {s.b, s.result(0)};
}

Importers microsoft_importers() {
  Importers table;
  for (const auto family : {microsoft_attention_importers, microsoft_block_importers, microsoft_fused_importers,
                            microsoft_group_query_importers, microsoft_normalization_importers,
                            microsoft_tensor_importers, blocked_layout_refusals})
    std::ranges::copy(family(), std::back_inserter(table));
  return table;
}

}  // namespace pith::converter
