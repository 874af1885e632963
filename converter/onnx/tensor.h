#pragma once

#include <map>
#include <optional>
#include <string>

#include "converter/ir/array.h"
#include "converter/onnx/model.h"
#include "runtime/platform/system.h"

namespace pith::converter::onnx {

// Maps each file once. What it returns lasts as long as it does.
class Files {
 public:
  // Without a folder, external data is refused.
  explicit Files(std::optional<std::string> model_folder = {}) : folder_(std::move(model_folder)) {}

  std::string_view read(const std::string& path);

  // `location` comes from a model, and must stay inside its folder.
  std::string_view read_external(std::string_view location);
  // Of all that was read.
  [[nodiscard]] std::vector<std::string> paths() const;

 private:
  std::optional<std::string> folder_;
  std::map<std::string, runtime::MappedFile> files_;
};

// The types of up to eight bits that the runtime has no tensors of. Numbered as in ONNX.
enum class SmallType : uint8_t {
  kNone,
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz,
  kFloat8E5M2,
  kFloat8E5M2Fnuz,
  kUint4,
  kInt4,
  kFloat4E2M1,
  kFloat8E8M0,
  kUint2,
  kInt2
};

SmallType small_type(int64_t onnx_type);
SmallType small_type(const Tensor& tensor);
int bits_of(SmallType type);

// Throws for a type that the runtime lacks.
Element element_type(int64_t onnx_type);
// Likewise, but a small type is stored as uint8, with the code of one number in the low bits of each byte.
Element stored_type(int64_t onnx_type);

// Gives the stored type. A sparse tensor comes out dense.
Array decode(const Tensor& tensor, Files& files);

// A whole .pb file, and the name in it.
std::pair<std::string, Array> decode_tensor_file(std::string_view bytes);

}  // namespace pith::converter::onnx
