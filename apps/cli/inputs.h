// Gives a session the files and values that the user named.
#pragma once

#include <pith/pith.hpp>
#include <string>
#include <vector>

#include "apps/cli/request.h"
#include "apps/io/array.h"

namespace pith::cli {

struct GivenInputs {
  bool has_picture = false;
  bool lacks_recipe = false;  // A picture went to a model that does not say how it takes them.
  io::Array scan;             // It has no shape if there was none.
};

GivenInputs set_inputs(const Model& model, Session& session, const Request& request);

// One file that is a whole sample: a picture, an array, a scan, or an .npz with an array for each input. Its failures
// do not name it.
GivenInputs set_sample(const pith_model* model, pith_session* session, const std::string& path);

// Says so on standard error.
void note_missing_recipe();

// All that the arguments of -i may be naming.
std::vector<std::string> named_inputs(const std::vector<std::string>& arguments);

void set_array(Session& session, size_t index, const io::Array& array);
pith_tensor input_of(Session& session, size_t index);

}  // namespace pith::cli
