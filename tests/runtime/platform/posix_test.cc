#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "format/header.h"
#include "kernels/base/threads.h"
#include "tests/support/graphs.h"
#include "tests/support/packed_file.h"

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

// A copy of some bytes that ends where a forbidden page begins.
class Guarded {
 public:
  explicit Guarded(std::string_view bytes)
      : page_(static_cast<size_t>(sysconf(_SC_PAGESIZE))), room_((bytes.size() / page_ + 1) * page_) {
    start_ =
        static_cast<char*>(mmap(nullptr, room_ + page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    data = start_ + room_ - bytes.size();
    std::memcpy(data, bytes.data(), bytes.size());
    REQUIRE((mprotect(start_, room_, PROT_READ) == 0 && mprotect(start_ + room_, page_, PROT_NONE) == 0));
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(start_, room_ + page_); }

  char* data;

 private:
  size_t page_;
  size_t room_;
  char* start_;
};

// Gives each block the end of its own pages.
const pith_allocator kGuardedAllocator = {
    [](void*, size_t bytes) -> void* {
      const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
      const size_t room = (bytes + page - 1) / page * page;
      auto* start =
          static_cast<char*>(mmap(nullptr, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      mprotect(start + room, page, PROT_NONE);
      return start + room - bytes;
    },
    [](void*, void* memory, size_t bytes) {
      const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
      const size_t room = (bytes + page - 1) / page * page;
      munmap(static_cast<char*>(memory) + bytes - room, room + page);
    },
    nullptr};

TEST_CASE("the model, the inputs and the outputs may end at a guard page") {
  const std::string bytes = small_network();
  const Guarded file(bytes);
  const pith_model_options options = {sizeof(options), &kGuardedAllocator};
  Model model;
  Session session;
  require_ok(model.open_memory(file.data, bytes.size(), &options));
  for (const int32_t side : {1, 3, 5, 17}) {
    require_ok(session.create(model));
    const Guarded floats(std::string(size_t{12} * side * side, '\0'));
    require_ok(session.set_input(0, {1, 3, side, side}, reinterpret_cast<const float*>(floats.data)));
    require_ok(session.run());
    const Guarded pixels(std::string(size_t{3} * side * side, '\x7F'));
    require_ok(session.set_picture(0, {pixels.data, side, side, 0, PITH_PIXELS_RGB}));
    require_ok(session.run());
  }
  require_ok(model.open(PITH_SOURCE_DIR "/tests/data/cases/format1/voxels/model.pith", &options));
  require_ok(session.create(model));
  require_ok(session.set_points(reinterpret_cast<const float*>(Guarded(std::string(size_t{3} * 5 * 4, '\0')).data), 3));
  require_ok(session.run());
}

TEST_CASE("weights load from past the first four gigabytes, where the address space has that many") {
  constexpr uint64_t kHole = uint64_t{5} << 30;  // It takes no room on the disk.
  const std::string original = small_network();
  PackedFile moved = PackedFile::read(original).value();
  for (const auto& constant : moved.model.graph->constants) constant->offset += kHole;
  std::string bytes = moved.write();
  format::Header header = {};
  std::memcpy(&header, bytes.data(), sizeof(header));
  header.weights_bytes += kHole;
  std::memcpy(bytes.data(), &header, sizeof(header));
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / converter::text("pith-", getpid(), ".pith");
  std::ofstream file(path, std::ios::binary);
  (file << bytes.substr(0, header.weights_offset)).seekp(static_cast<std::streamoff>(header.weights_offset + kHole));
  file << bytes.substr(header.weights_offset) << std::flush;

  Loaded loaded(original);
  const std::vector<float> pixels(size_t{3} * 4 * 4, 0.5F);
  const auto result = [&] {
    require_ok(loaded.session.create(loaded.model));
    require_ok(loaded.session.set_input(0, {1, 3, 4, 4}, pixels.data()));
    require_ok(loaded.session.run());
    return loaded.floats();
  };
  const std::vector<float> expected = result();
  const Status status = loaded.model.open(path);
  std::filesystem::remove(path);
  if (sizeof(void*) == 4) return check_fails(status, PITH_OUT_OF_MEMORY, "address space of this 32-bit process");
  require_ok(status);
  CHECK(result() == expected);
}

#ifdef __GLIBC__  // musl caps the default size of a stack.
TEST_CASE("a session goes on with fewer threads if the system refuses one") {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  REQUIRE(pthread_getattr_default_np(&usual) == 0);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, SIZE_MAX / 16 * 15);
  REQUIRE(pthread_setattr_default_np(&impossible) == 0);
  Loaded loaded(small_network(), 2);
  pthread_setattr_default_np(&usual);
  CHECK(pith_session_threads(loaded.session.get()) == 1);
  run_once(loaded);
}
#endif

// Each task waits for all the others, so this ends only if that many threads take part.
void meet(kernels::Threads& threads) {
  std::atomic<int> present = 0;
  threads.for_tasks(threads.count(), [&](int, int64_t) {
    for (++present; present < threads.count();) sched_yield();
  });
  threads.rest();
}

TEST_CASE("the pool runs each task once, and then uses no CPU") {
  kernels::Threads threads;
  REQUIRE(threads.start(4));
  for (int tasks = 0; tasks < 300; ++tasks) {
    std::vector<int> runs(tasks);
    threads.for_tasks(tasks, [&](int thread, int64_t task) { runs[task] += thread >= 0 && thread < 4 ? 1 : 2; });
    REQUIRE(std::ranges::count(runs, 1) == tasks);
    if (tasks % 3 == 0) threads.rest();
  }
  const auto cpu_seconds = [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; };
  double idle = 0;
  for (int round = 0; round < 10; ++round) {
    meet(threads);
    idle -= cpu_seconds();
    usleep(20'000);
    idle += cpu_seconds();
  }
  CHECK(idle < 0.05);  // Workers that spun would take 0.2 or more.
}

TEST_CASE("a forked child gets workers of its own, and can destroy a pool") {
  std::optional<kernels::Threads> used(std::in_place);
  std::optional<kernels::Threads> unused(std::in_place);
  REQUIRE((used->start(3) && unused->start(3)));
  meet(*used);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    unused.reset();
    if (std::getenv("PITH_EMULATED") == nullptr) meet(*used);  // QEMU aborts if such a child starts a thread.
    used.reset();
    _exit(0);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  meet(*used);
}

TEST_CASE("a model that was read does not need its file") {
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / converter::text("pith-read-", getpid(), ".pith");
  std::ofstream(path, std::ios::binary) << small_network();
  Loaded loaded(small_network());
  run_once(loaded);
  const std::vector<float> expected = loaded.floats();
  require_ok(loaded.model.read(path));
  std::filesystem::resize_file(path, 0);
  std::filesystem::remove(path);
  require_ok(loaded.session.create(loaded.model));
  run_once(loaded);
  CHECK(loaded.floats() == expected);
}

}  // namespace

}  // namespace pith::tests
