#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "runtime/platform/partial_name.h"
#include "runtime/platform/system.h"

namespace pith::runtime {
namespace {

Status cannot_open(const char* path, const char* reason, Error& error) {
  return error.fail(Status::kIoError, "cannot open \"{}\": {}", {path, reason});
}

// A regular file, open for reading.
struct OpenFile {
  OpenFile() = default;
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }

  Status open(const char* path, Error& error) {
    descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // Opening a pipe would otherwise wait.
    struct stat status = {};
    if (descriptor < 0 || fstat(descriptor, &status) != 0) return cannot_open(path, std::strerror(errno), error);
    if (!S_ISREG(status.st_mode))
      return cannot_open(path, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file", error);
    if (status.st_size > kLargestBlock) return too_large_to_map(path, status.st_size, error);
    size = static_cast<size_t>(status.st_size);
    return Status::kOk;
  }

  int descriptor = -1;
  size_t size = 0;
};

bool write_all(int file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
  return true;
}

}  // namespace

void MappedFile::close() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  bytes_ = {};
}

Status MappedFile::open(const char* path, const pith_allocator& /*allocator*/, Error& error) {
  OpenFile file;
  PITH_TRY(file.open(path, error));
  if (file.size == 0) return Status::kOk;
  void* start = mmap(nullptr, file.size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (start == MAP_FAILED && errno == ENOMEM) return too_large_to_map(path, static_cast<int64_t>(file.size), error);
  if (start == MAP_FAILED) return cannot_open(path, std::strerror(errno), error);
  // One row of an embedding table would otherwise bring in megabytes around it.
  madvise(start, file.size, MADV_NOHUGEPAGE);
  bytes_ = {static_cast<const std::byte*>(start), file.size};
  return Status::kOk;
}

Status read_file(const char* path, Pool& memory, std::span<const std::byte>& bytes, Error& error) {
  OpenFile file;
  std::byte* start = nullptr;
  PITH_TRY(file.open(path, error));
  PITH_TRY(memory.allocate(static_cast<int64_t>(file.size), start, error));
  size_t done = 0;
  for (ssize_t count = 1; count != 0 && done < file.size;) {
    count = read(file.descriptor, start + done, file.size - done);
    if (count < 0 && errno != EINTR) return cannot_open(path, std::strerror(errno), error);
    if (count > 0) done += static_cast<size_t>(count);
  }
  bytes = {start, done};
  return Status::kOk;
}

Status rename_over(const char* from, const char* to, const pith_allocator& /*allocator*/, Error& error) {
  return std::rename(from, to) == 0 ? Status::kOk : error.fail(Status::kIoError, "{}", {std::strerror(errno)});
}

void replace_file(const char* path, std::span<const std::span<const std::byte>> pieces,
                  const pith_allocator& allocator) {
  rlim_t size = 0;
  for (const std::span<const std::byte> piece : pieces) size += piece.size();
  rlimit limit = {};
  struct stat status = {};
  // Writing past the limit would end the process, and a device is nothing to rename over.
  if ((getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) ||
      (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
    return;
  Buffer name;
  Error ignored;
  if (partial_name(path, getpid(), allocator, name, ignored) != Status::kOk) return;
  const auto* partial = reinterpret_cast<const char*>(name.data());
  const int file = open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (file < 0) return;
  const bool is_written =
      std::ranges::all_of(pieces, [&](std::span<const std::byte> piece) { return write_all(file, piece); });
  if (close(file) != 0 || !is_written || rename_over(partial, path, allocator, ignored) != Status::kOk) unlink(partial);
}

void MappedFile::evict(std::span<const std::byte> part) const {
  if (bytes_.empty()) return;
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t begin = kernels::round_up(part.data() - bytes_.data(), page);
  const int64_t end = (part.data() - bytes_.data() + std::ssize(part)) / page * page;
  if (end > begin)
    madvise(const_cast<std::byte*>(bytes_.data()) + begin, static_cast<size_t>(end - begin), MADV_DONTNEED);
}

double seconds_now() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

int64_t coarse_milliseconds() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return int64_t{now.tv_sec} * 1000 + now.tv_nsec / 1'000'000;
}

uintptr_t this_thread() { return std::bit_cast<uintptr_t>(pthread_self()); }

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

}  // namespace pith::runtime
