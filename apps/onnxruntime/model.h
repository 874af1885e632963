// Opens a model of either format, as an ONNX Runtime program names it.
#pragma once

#include <pith/operators.h>
#include <pith/pack.h>

#include <pith/pith.hpp>
#include <span>

#include "apps/onnxruntime/table.h"

namespace pith::ort {

struct Recipe {
  std::string path;  // Empty for a model in memory.
  std::string_view bytes;
  std::string data_folder;   // Of the external data of a model in memory, or empty.
  std::string cache_folder;  // Empty if there is none.
  std::span<const pith_operator> operators;
  std::vector<std::string> fed_inputs;  // Weights that are to stay inputs.
  OrtAllocator* allocator = nullptr;    // The app's own, if any.
};

// It needs neither the file nor the bytes afterwards.
class OpenModel {
 public:
  // Also writes the packed model to `copy_path`, unless that is empty.
  explicit OpenModel(const Recipe& recipe, const std::string& copy_path = "");

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] bool is_from_onnx() const { return is_from_onnx_; }

 private:
  void open_packed(const Recipe& recipe, pith_model_options options);
  void open_onnx(const Recipe& recipe, pith_model_options options);
  std::string_view pack(const Recipe& recipe);

  std::unique_ptr<pith_packer, void (*)(pith_packer*)> packer_{nullptr, pith_packer_destroy};
  std::string bytes_;
  Model model_;
  bool is_from_onnx_ = false;
};

}  // namespace pith::ort
