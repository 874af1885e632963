// Runs a 2-D layer on a map that is the same almost everywhere, as a LiDAR scan seen from above is.
//
// Nothing tells it where the map is occupied. It finds the most common block of 4x4 pixels, the background, and marks
// the pixels that differ from it. A block, not one pixel, because a transposed layer turns a constant into a pattern.
// The tiles of outputs that read a marked pixel or the padding have their patches copied out, and the layer's own
// method runs on those as a batch of small images. One more patch, of pure background, gives what all other outputs
// get. They get it pixel by pixel even inside a computed tile, where rounding would otherwise make the occupied area
// grow by a tile at each layer. A wrong guess at the background costs only time.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

// Of a float layer without a residual, at the window's sizes.
bool suits_background(const Layer& layer);
int64_t background_scratch_bytes(const Machine& machine, const Method& method, const Layer& layer);

// Returns false, with the output unwritten, if too little of the input is background.
[[nodiscard]] bool run_around_background(const Method& method, const LayerRun& run);

}  // namespace pith::kernels
