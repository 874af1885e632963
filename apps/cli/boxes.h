// The boxes that a LiDAR detector found, as a table and as a picture.
#pragma once

#include <optional>
#include <pith/pith.hpp>

#include "apps/io/array.h"

namespace pith::cli {

struct Detection {
  double x, y, z, length, width, height, heading, score, label;
};

// From the outputs "boxes" [N, 7 or more], "scores" [N] and "labels" [N], if the run gave those.
std::optional<std::vector<Detection>> find_boxes(const Session& session);
void print_boxes(std::span<const Detection> boxes, size_t most, const std::vector<std::string>& labels);

// A PNG file, with x to the right and y up. It shows the voxels' range, or without one all the points.
std::string draw_from_above(const io::Array& points, const pith_voxel_options* voxels,
                            std::span<const Detection> boxes);

}  // namespace pith::cli
