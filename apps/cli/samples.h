// The folder that --calibrate names.
#pragma once

#include <pith/pack.h>

#include <string>
#include <vector>

namespace pith::cli {

class SampleFolder {
 public:
  // Finds the samples in it and in the folders below it, and warns of other files. It has to outlive the pack.
  SampleFolder(const std::string& folder, pith_packer* packer);
  SampleFolder(const SampleFolder&) = delete;
  SampleFolder& operator=(const SampleFolder&) = delete;
  ~SampleFolder() = default;

  [[nodiscard]] bool lacked_recipe() const { return lacked_recipe_; }

 private:
  void search(const std::string& folder, std::vector<std::string>& above, std::vector<std::string>& others);
  static pith_status feed(void* context, size_t sample, const pith_model* model, pith_session* session,
                          pith_error* error);

  std::vector<std::string> paths_;
  bool lacked_recipe_ = false;
};

}  // namespace pith::cli
