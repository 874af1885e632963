// The packed graph as a picture.
#pragma once

#include <pith/pith.hpp>
#include <string>

namespace pith::cli {

std::string draw_as_svg(const Model& model);
// For Graphviz, which lays out a tangled graph better.
std::string draw_as_dot(const Model& model);

}  // namespace pith::cli
