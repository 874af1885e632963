#pragma once

#include <chrono>
#include <pith/pith.hpp>
#include <vector>

namespace pith::cli {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start);

// Runs for that long, and at least five times. Returns the milliseconds of each run, in rising order.
std::vector<double> time_runs(Session& session, double seconds);

double percentile(const std::vector<double>& sorted, double share);

}  // namespace pith::cli
