// Inputs that the user did not give.
#pragma once

#include <pith/pith.hpp>
#include <string>
#include <vector>

namespace pith::cli {

// Sets each input that is not set yet. A free size is what --dim says (NAME=SIZE, or INPUT=SIZES for all of an
// input's), or what a size of that name is in a given input, or else 1. Returns advice for a failure if any was 1, and
// otherwise "".
std::string make_up_inputs(const Model& model, Session& session, const std::vector<std::string>& dims);

}  // namespace pith::cli
