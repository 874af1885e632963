// Runs any model on inputs that are made up for it.
#pragma once

#include <pith/pith.hpp>
#include <string>
#include <vector>

namespace pith::tests {

// Free sizes become `free_size`. The elements follow from the seed; with 0, integers are all zero, as any index may be.
Status make_up_inputs(const Model& model, Session& session, int64_t free_size, uint32_t seed = 0);

// The bytes of all outputs.
std::string outputs_of(const Model& model, const Session& session);

// The paths of the packed files that are kept of each format version.
std::vector<std::string> stored_models();

}  // namespace pith::tests
