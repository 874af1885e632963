#include <pthread.h>
#include <sched.h>

#include <filesystem>

#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

int64_t threads_in_process() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

void run_once(Loaded& loaded) {
  require_ok(loaded.session.set_input(0, {1, 3, 40, 40}, std::vector<float>(size_t{3} * 40 * 40).data()));
  require_ok(loaded.session.run());
}

TEST_CASE("no thread starts unless it is asked for and has a core") {
  cpu_set_t all;
  cpu_set_t one;
  REQUIRE(sched_getaffinity(0, sizeof(all), &all) == 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  const int64_t before = threads_in_process();
  Loaded by_default(small_network());
  REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
  Loaded on_one_core(small_network(), 4);
  REQUIRE(sched_setaffinity(0, sizeof(all), &all) == 0);
  run_once(by_default);
  run_once(on_one_core);
  CHECK(threads_in_process() <= before);
  CHECK(pith_session_threads(on_one_core.session.get()) == 1);
}

TEST_CASE("a session goes on with fewer threads if the system refuses one") {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  REQUIRE(pthread_getattr_default_np(&usual) == 0);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  REQUIRE(pthread_setattr_default_np(&impossible) == 0);
  Loaded loaded(small_network(), 2);
  pthread_setattr_default_np(&usual);
  CHECK(pith_session_threads(loaded.session.get()) == 1);
  run_once(loaded);
}

}  // namespace

}  // namespace pith::tests
