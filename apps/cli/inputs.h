// Gives a session the files that the user named.
#pragma once

#include <pith/pith.hpp>
#include <string>
#include <vector>

#include "apps/io/array.h"

namespace pith::cli {

struct GivenInputs {
  bool has_picture = false;
};

// Each argument is FILE or NAME=FILE.
GivenInputs set_inputs(const Model& model, Session& session, const std::vector<std::string>& arguments);

// All that the arguments of -i may be naming.
std::vector<std::string> named_inputs(const std::vector<std::string>& arguments);

void set_array(Session& session, size_t index, const io::Array& array);

}  // namespace pith::cli
