// How far a quantized network is from itself.
//
// Two correct runtimes round a few activations to different sides. A trained network damps that, but an untrained one
// magnifies it at each layer, past any fixed tolerance. So the network is asked: a few of its inputs are moved by one
// 8-bit step, and what that does to an output is a difference that proves no fault. Python's _compare.py does the same.
#pragma once

#include <pith/pith.hpp>
#include <vector>

#include "apps/io/compare.h"

namespace pith::cli {

// For each output, the most that it moved. `finished` has just run on `inputs`.
std::vector<io::Errors> rounding_noise(const Model& model, const std::vector<io::Array>& inputs,
                                       const Session& finished);

// For a result that has those `errors`.
io::Tolerance widened(io::Tolerance tolerance, const io::Errors& noise, const io::Errors& errors);

}  // namespace pith::cli
