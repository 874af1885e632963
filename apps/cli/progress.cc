#include "apps/cli/progress.h"

#include <iostream>

#include "apps/io/text.h"

namespace pith::cli {

void Progress::show(const char* stage, double share) {
  const auto now = std::chrono::steady_clock::now();
  const auto line = [&] { return io::text(stage, "... ", static_cast<int>(100 * share), "%"); };
  if (is_terminal_ && now >= next_) {
    next_ = now + std::chrono::milliseconds(100);
    draw(line());
  } else if (!is_terminal_ && std::string_view(stage).starts_with("Calibrating") && (now >= next_ || stage_ != stage)) {
    next_ = now + std::chrono::seconds(5);
    stage_ = stage;
    std::cerr << line() << '\n';
  }
}

// Spaces wipe the old line, as older Windows consoles know no escape codes.
void Progress::draw(const std::string& line) {
  if (drawn_ > 0) std::cerr << '\r' << std::string(drawn_, ' ') << '\r';
  std::cerr << line << std::flush;
  drawn_ = line.size();
}

}  // namespace pith::cli
