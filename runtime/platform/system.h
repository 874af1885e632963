// What the runtime needs from the operating system.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/core/memory.h"

namespace pith::runtime {

#ifdef _WIN32
inline constexpr const char* kPathSeparators = "/\\";
#else
inline constexpr const char* kPathSeparators = "/";
#endif

// For a file of that size, which this process has no room to map.
inline Status too_large_to_map(const char* path, int64_t bytes, Error& error) {
  return error.fail(Status::kOutOfMemory,
                    "cannot open \"{}\": its {} bytes do not fit the address space of this {}-bit process",
                    {path, bytes, 8 * sizeof(void*)});
}

// A whole file, mapped read-only.
class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() { close(); }

  // It is not open. The path is UTF-8, of any length.
  Status open(const char* path, const pith_allocator& allocator, Error& error);
  void close();

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

  // Lets the system take back the pages of a part that will not be read again soon. They stay readable.
  void evict(std::span<const std::byte> part) const;

 private:
  std::span<const std::byte> bytes_;
};

// Copies a whole file into the pool. One that shrinks meanwhile gives fewer bytes. The path is as for MappedFile.
Status read_file(const char* path, Pool& memory, std::span<const std::byte>& bytes, Error& error);

// Renames `from` to `to`, in place of any file there. Whoever has the old one open keeps its contents. After a failure,
// both are as they were, and the message is the reason alone.
Status rename_over(const char* from, const char* to, const pith_allocator& allocator, Error& error);

// Writes the pieces to a new file beside `path`, and renames that to it. After any failure, nothing has changed.
void replace_file(const char* path, std::span<const std::span<const std::byte>> pieces,
                  const pith_allocator& allocator);

// Since some fixed moment. It never goes back.
double seconds_now();
// The same, but only to some milliseconds, and several times cheaper to read.
int64_t coarse_milliseconds();

// Differs between any two living threads.
uintptr_t this_thread();

// The cores that this process may run on.
int usable_cores();

}  // namespace pith::runtime
