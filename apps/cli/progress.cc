#include "apps/cli/progress.h"

#include <iostream>

#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::cli {

void Progress::show(const char* stage, double share) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_) return;
  next_ = now + std::chrono::milliseconds(100);
  if (io::errors_go_to_a_terminal()) draw(io::text(stage, "... ", static_cast<int>(100 * share), "%"));
}

// Spaces wipe the old line, as older Windows consoles know no escape codes.
void Progress::draw(const std::string& line) {
  if (drawn_ > 0) std::cerr << '\r' << std::string(drawn_, ' ') << '\r';
  std::cerr << line << std::flush;
  drawn_ = line.size();
}

}  // namespace pith::cli
