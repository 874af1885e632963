// Eight threads share each stored model, with a session each. It is built with ThreadSanitizer.
#include <atomic>
#include <cstdio>
#include <thread>

#include "tests/support/exercise.h"

namespace {

using namespace pith;

std::string result_of(const Model& model, uint32_t threads, Session& session) {
  if (!session.create(model, threads) || !tests::make_up_inputs(model, session, 1) || !session.run()) return "";
  return tests::outputs_of(model, session);
}

bool agrees_on_all_threads(const std::string& path) {
  Model model;
  Session first;
  if (!model.open(path)) return false;
  const std::string expected = result_of(model, 1, first);
  std::atomic<bool> agrees = !expected.empty();
  std::vector<std::thread> threads(8);
  for (uint32_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([&, i] {
      Session session;
      if (result_of(model, 1 + i % 2, session) != expected || model.memory() == 0) agrees = false;
      first.cancel();
    });
  }
  static_cast<void>(first.run());
  for (std::thread& thread : threads) thread.join();
  return agrees;
}

}  // namespace

int main() {
  int failures = 0;
  for (const std::string& path : tests::stored_models()) {
    if (agrees_on_all_threads(path)) continue;
    std::printf("%s gives different results, or none\n", path.c_str());
    ++failures;
  }
  return failures;
}
