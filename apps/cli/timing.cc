#include "apps/cli/timing.h"

#include <algorithm>
#include <cmath>

namespace pith::cli {

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::vector<double> time_runs(Session& session, double seconds) {
  constexpr size_t kFewest = 5;
  constexpr size_t kMost = 1000000;
  std::vector<double> times;
  for (const auto start = Clock::now();
       times.size() < kFewest || (times.size() < kMost && milliseconds_since(start) < 1000 * seconds);) {
    const auto before = Clock::now();
    session.run().or_throw();
    times.push_back(milliseconds_since(before));
  }
  std::ranges::sort(times);
  return times;
}

double percentile(const std::vector<double>& sorted, double share) {
  return sorted[static_cast<size_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1];
}

}  // namespace pith::cli
