#pragma once

#include "apps/onnxruntime/engine.h"
#include "apps/onnxruntime/operators.h"

namespace pith::ort {

class SharedSession {
 public:
  // `source` has the model's path or bytes.
  SharedSession(const OrtEnv& environment, const OrtSessionOptions* options, Recipe source);

  // As it was first opened. It lasts as long as the session.
  [[nodiscard]] const Model& model() const { return first_->model(); }
  [[nodiscard]] const OrtSessionOptions& options() const { return options_; }
  [[nodiscard]] OrtAllocator& allocator() const {
    return recipe_.allocator != nullptr ? *recipe_.allocator : default_allocator();
  }

  // Whether a run may feed an input of that name.
  [[nodiscard]] bool takes(const char* name) const { return model().find_any_input(name) >= 0 || is_fixed(name); }

  void run(const OrtRunOptions* options, std::span<const Feed> feeds, std::span<Fetch> fetches);

 private:
  [[nodiscard]] bool is_fixed(const char* name) const;
  std::shared_ptr<Engine> engine_for(std::span<const Feed> feeds);

  OrtSessionOptions options_;
  OrtLogger logger_;
  Operators operators_;
  uint32_t threads_;
  std::string onnx_;  // Of a model in memory, if it may have to be packed again.
  std::mutex mutex_;  // For the recipe's fed inputs, and the latest engine.
  Recipe recipe_;
  std::shared_ptr<Engine> first_;
  std::shared_ptr<Engine> latest_;
};

}  // namespace pith::ort

// Bindings and runs in the background share it, so that they may outlive the handle.
struct OrtSession {
  std::shared_ptr<pith::ort::SharedSession> shared;
};
