// Classifies picture files with the model inside this program.
#pragma once

#include <windows.h>

#include <memory>
#include <pith/pith.hpp>
#include <string>
#include <vector>

struct Guess {
  std::wstring label;
  float probability;
};

struct Result {
  std::wstring error;  // Empty if all went well.
  int width = 0;
  int height = 0;
  std::vector<unsigned char> bgra;
  std::vector<Guess> guesses;  // The best first.
  double milliseconds = 0;
};

// Use it from one thread at a time, while GDI+ is running.
class Classifier {
 public:
  Result classify(const std::wstring& path);

 private:
  void load_model();
  [[nodiscard]] std::vector<Guess> best_guesses() const;

  pith::Model model_;
  pith::Session session_;
};
