// Maps ONNX Runtime's custom operators onto Pith's.
#pragma once

#include <pith/operators.h>

#include <deque>
#include <span>

#include "apps/onnxruntime/options.h"

namespace pith::ort {

// The operators of a session's options.
class Operators {
 public:
  Operators(const OrtSessionOptions& options, const OrtLogger& logger);

  [[nodiscard]] std::span<const pith_operator> all() const { return all_; }

  // ONNX Runtime lets operators share a name, if they differ in their types or versions.
  struct Overloads {
    std::string domain;
    std::string name;
    std::vector<const OrtCustomOp*> ops;
    const OrtSessionOptions* options;
    const OrtLogger* logger;
  };

 private:
  std::deque<Overloads> overloads_;
  std::vector<pith_operator> all_;
};

}  // namespace pith::ort
