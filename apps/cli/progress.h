#pragma once

#include <chrono>
#include <string>

#include "apps/io/platform/system.h"

namespace pith::cli {

// A line on standard error that rewrites itself. It appears only on a terminal, and only once the work proves long.
// Calibration can take minutes, so elsewhere it gets a plain line for each stage, and every few seconds.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { draw(""); }

  void show(const char* stage, double share);

 private:
  void draw(const std::string& line);

  std::chrono::steady_clock::time_point next_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
  size_t drawn_ = 0;
  std::string stage_;
  bool is_terminal_ = io::errors_go_to_a_terminal();
};

}  // namespace pith::cli
