#pragma once

#include <cstdint>

namespace pith::kernels {

// Replaces each angle above 4096 by its remainder within pi/4 of zero, and its quadrant by the quarter turns taken off.
// Infinity gives NaN. The other angles and their quadrants stay.
void reduce_angles(int64_t count, float* angles, int32_t* quadrants);

}  // namespace pith::kernels
