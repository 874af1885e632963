#pragma once

#include <pith/pack.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/import/custom.h"
#include "converter/ir/weights.h"
#include "converter/onnx/encodings.h"
#include "format/pith_generated.h"

namespace pith::converter {

enum class SparseMode : uint8_t { kAuto, kOn, kOff };

enum class WeightFormat : uint8_t { kFloat32, kFloat16, kInt8, kInt4 };

constexpr int bits_of(WeightFormat format) { return 32 >> static_cast<int>(format); }

enum class RangeMethod : uint8_t { kMinMax, kLeastError };

// As pith_packer_set_samples was given them.
struct Samples {
  std::vector<std::string> names;
  pith_feed feed = nullptr;
  void* context = nullptr;
};

struct CalibrationOptions {
  static constexpr float kUsualMaxError = 0.05F;

  [[nodiscard]] bool is_wanted() const { return !source.empty(); }
  [[nodiscard]] double limit() const { return max_error.value_or(kUsualMaxError); }

  std::string source;  // What messages call the samples.
  Samples samples;
  std::optional<RangeMethod> method;  // Without one, both are tried.
  std::optional<float> max_error;
};

struct Options {
  std::map<std::string, Shape, std::less<>> shapes;  // -1 for a size that is to be free.
  std::vector<std::string> outputs;
  std::vector<std::string> fed_inputs;
  CustomOperators custom_operators;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> labels;
  std::optional<format::PictureT> picture;
  std::optional<format::VoxelsT> voxels;
  SparseMode sparse = SparseMode::kAuto;
  std::optional<float> sparsity_threshold;
  std::optional<BlockShape> block;
  bool winograd = true;
  uint64_t activation_bytes = 0;
  std::string encodings_path;
  onnx::Encodings encodings;
  WeightFormat weights = WeightFormat::kFloat32;
  std::optional<std::array<int32_t, 3>> grid;
  CalibrationOptions calibration;

  std::function<void(const char* stage, double share)> report_progress = [](const char*, double) {};

  // Takes an option as `pith pack` does. Throws if the name or the value is wrong.
  void set(std::string_view name, std::string_view value);
  // Throws if options that need each other are not all there.
  void check() const;
};

}  // namespace pith::converter
