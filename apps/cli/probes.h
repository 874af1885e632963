// The layers that `pith check` runs: one for each family of kernels, with its answer from a plain loop.
#pragma once

#include <string>
#include <vector>

#include "apps/cli/onnx_writer.h"

namespace pith::cli {

struct Probe {
  std::string name;
  std::string onnx;
  Sizes shape;  // Of the input.
  std::vector<float> input;
  std::vector<double> expected;
  double tolerance = 0;   // For each element.
  double operations = 0;  // Two for each multiply-add of the dense layer. Zero if it is none.
};

// The same on every machine.
std::vector<Probe> make_probes();

}  // namespace pith::cli
