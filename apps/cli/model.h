// Packing and opening, as every command does them.
#pragma once

#include <pith/pack.h>

#include <memory>
#include <optional>
#include <pith/pith.hpp>
#include <string_view>

#include "apps/cli/request.h"

namespace pith::cli {

// An ONNX file, packed in memory.
class Packed {
 public:
  Packed(const std::string& path, const PackOptions& options);

  [[nodiscard]] std::string_view bytes() const;
  [[nodiscard]] const pith_packer* packer() const { return packer_.get(); }

 private:
  std::unique_ptr<pith_packer, decltype(&pith_packer_destroy)> packer_;
};

// A model of either format. A file counts as ONNX unless its name or its first bytes say that it is packed.
struct OpenModel {
  // `fed` names inputs that are going to be set. An ONNX model keeps those, even if they are among its weights.
  OpenModel(const std::string& path, const Request& request, const std::vector<std::string>& fed = {});

  std::optional<Packed> packed;
  Model model;
};

// With the threads and the memory budget that were asked for.
Session session_for(const Model& model, const Request& request);
// After a run: says so on standard error if it went over that budget.
void note_missed_budget(const Session& session, const Request& request);

// With the optional inputs, as a session numbers them.
const pith_port* any_input(const pith_model* model, size_t index);

// In either case. `extension` is in lower case, with its dot.
bool has_extension(const std::string& path, std::string_view extension);
// In lower case, with its dot.
std::string extension_of(const std::string& path);

// Such as "float32 [N,3,224,224]".
std::string describe(const pith_port& port);

std::string shape_text(const pith_layer& layer);

// Such as ` (did you mean "input"?)`, or nothing.
std::string suggestion(const std::string& name, const std::vector<std::string>& candidates);

}  // namespace pith::cli
