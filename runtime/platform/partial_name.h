#pragma once

#include <cstring>

#include "runtime/platform/system.h"

namespace pith::runtime {

// A path beside `path` that no other living thread, of any process, writes to.
inline Status partial_name(const char* path, int64_t process, const pith_allocator& allocator, Buffer& name,
                           Error& error) {
  pith_error ending = {};
  Error(&ending).append(".{}-{}.partial", {process, this_thread() >> 1});
  const size_t length = std::strlen(path);
  PITH_TRY(name.reserve(allocator, static_cast<int64_t>(length + sizeof(ending.message)), error));
  std::memcpy(std::copy_n(reinterpret_cast<const std::byte*>(path), length, name.data()), ending.message,
              sizeof(ending.message));
  return Status::kOk;
}

}  // namespace pith::runtime
