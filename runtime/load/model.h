#pragma once

#include <atomic>
#include <optional>

#include "runtime/core/meter.h"
#include "runtime/load/container.h"
#include "runtime/load/program.h"
#include "runtime/platform/system.h"
#include "runtime/weights/cache.h"

// A loaded model. Only `owners` changes after loading.
struct pith_model {
  pith_model(const pith_allocator& source, size_t limit) : meter(source, limit) {}

  [[nodiscard]] const pith_allocator& allocator() const { return meter.allocator(); }

  // `bytes` outlives the model.
  pith::runtime::Status load(std::span<const std::byte> bytes, const pith_model_options& options,
                             pith::runtime::Error& error);

  pith::runtime::Meter meter;
  pith::runtime::MappedFile file;
  pith::runtime::WeightCache cache;
  pith::runtime::Pool memory{allocator()};
  pith::kernels::Cpu cpu;
  pith::runtime::Container container;
  pith::runtime::Program program;
  std::span<pith_port> all_inputs;
  std::span<pith_port> inputs;  // The first of those, which a run needs. The others have default values.
  std::span<pith::runtime::Tensor> defaults;
  std::span<pith_port> outputs;
  std::span<pith_port> declared_outputs;
  std::span<std::span<int64_t>> output_keys;
  pith_provenance provenance = {"", "", "", "", "", 0};
  pith::runtime::OpSet ops = {};
  uint32_t layer_traits = 0;
  std::optional<pith_picture_options> picture;
  pith_picture_sizes picture_sizes = {};
  std::optional<pith_voxel_options> voxels;
  std::atomic<int> owners = 1;  // The handle, and each session.
};
