#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>

#include "runtime/platform/system.h"

namespace pith::runtime {
namespace {

// Returns null, or the reason for failing.
const char* map_whole(int file, std::span<const std::byte>& bytes) {
  struct stat status = {};
  if (fstat(file, &status) != 0) return std::strerror(errno);
  if (!S_ISREG(status.st_mode)) return S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
  if (status.st_size == 0) return nullptr;
  void* start = mmap(nullptr, static_cast<size_t>(status.st_size), PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED) return std::strerror(errno);
  // One row of an embedding table would otherwise bring in megabytes around it.
  madvise(start, static_cast<size_t>(status.st_size), MADV_NOHUGEPAGE);
  bytes = {static_cast<const std::byte*>(start), static_cast<size_t>(status.st_size)};
  return nullptr;
}

}  // namespace

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

Status MappedFile::open(const char* path, const pith_allocator& /*allocator*/, Error& error) {
  const int file = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // Opening a pipe would otherwise wait.
  const char* reason = file < 0 ? std::strerror(errno) : map_whole(file, bytes_);
  if (file >= 0) close(file);
  return reason == nullptr ? Status::kOk : error.fail(Status::kIoError, "cannot open \"{}\": {}", {path, reason});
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

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

}  // namespace pith::runtime
