// A folder of packed models and their packed weights, named by digests of what they were made from.
//
// A model may have external data, and only packing tells which files those are. So MODEL.sources lists them, under the
// digest of the model alone, and the digest of their contents too names KEY.pith and KEY.weights.
// The folder is only a help: when it cannot be read or written, the model is packed as if there were none.
#pragma once

#include "apps/onnxruntime/model.h"

namespace pith::ort {

class Cache {
 public:
  // It is off unless the recipe names a folder.
  explicit Cache(const Recipe& recipe);

  // Whether the two paths have been found. They may still lead nowhere.
  [[nodiscard]] bool has_paths() const { return !stem_.empty(); }
  [[nodiscard]] std::string model_path() const { return stem_ + ".pith"; }
  [[nodiscard]] std::string weights_path() const { return stem_ + ".weights"; }

  // For a model that is packed already: where its weights go, or nothing.
  [[nodiscard]] std::string claim_weights_path();

  // Keeps what the packer has just made. Afterwards it has paths, unless that failed.
  void store(const pith_packer* packer);

 private:
  [[nodiscard]] std::string stem_for(std::string_view sources) const;

  const Recipe& recipe_;
  std::string digest_;  // Empty if it is off.
  std::string stem_;
};

// In one step, as io::write_file() does, but from any thread.
void replace_file(const std::string& path, std::string_view bytes);

}  // namespace pith::ort
