// The dialects of sparse convolution, and what must be known of them before the nodes are imported.
#pragma once

#include <unordered_set>

#include "converter/import/importers.h"

namespace pith::converter {

Importers aimet_importers();
Importers autoware_importers();
Importers nvidia_importers();
Importers pith_sparse_importers();

// NVIDIA's Reshape and Transpose, which have an attribute "dims". They return false for ONNX's own.
bool import_nvidia_reshape(Source& s);
bool import_nvidia_transpose(Source& s);

// The inputs that have a row for each voxel. Their first size is free, whatever the file declares.
std::unordered_set<std::string_view> voxel_inputs(const onnx::Graph& graph);
bool lacks_coordinates(const onnx::Graph& graph);

// AIMET and NVIDIA pass rows and their sites as one value. After an ordinary node that read such values, this gives
// the sites of its result, or throws if the node does not work row by row.
std::shared_ptr<const Sites> sites_after(Source& s, const Value* result);

}  // namespace pith::converter
