#pragma once

#include <string_view>

namespace pith::cli {

// One core's float32 GFLOP/s in a loop of nothing but multiply-adds, with that instruction set as pith_model_isa names
// it. It takes some milliseconds. Zero where there is no such loop.
double peak_gflops(std::string_view isa);

}  // namespace pith::cli
