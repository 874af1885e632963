// Where a picture goes in an input, and how large that is.
#pragma once

#include <pith/pith.h>

#include <array>
#include <optional>

#include "kernels/tensor/picture.h"

namespace pith::runtime {

// Zero where it is not decided.
struct Extent {
  int64_t width = 0;
  int64_t height = 0;
};

// Row by row, from (x, y, 1) to a multiple of another such point.
using Homography = std::array<double, 9>;

struct Crop {
  Extent extent;
  Homography to_picture;
};

// Nothing unless the four corners are those of a convex shape of sane size.
std::optional<Crop> straightened(const pith_point* corners);

struct Sizing {
  Extent input;
  Extent shown;  // The picture's size between margins, or zeros if it is to be as large as fits.
};

// Keeps the sizes that are `fixed`.
Sizing size_input(const pith_picture_sizes& sizes, pith_fit fit, Extent picture, Extent fixed);

// Completes the target's axes, which have their sizes.
void fit_picture(const pith_picture_options& options, Extent picture, Extent shown, kernels::PictureTarget& target);

// From the input to the picture, through the crop if there is one.
Homography mapping_of(const kernels::PictureTarget& target, const std::optional<Crop>& crop);

}  // namespace pith::runtime
