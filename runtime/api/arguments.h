// Checks of what callers pass to the C API.
#pragma once

#include <cstring>

#include "runtime/core/error.h"

namespace pith::runtime {

inline pith_status to_c(Status status) { return static_cast<pith_status>(status); }

inline Status require_pointer(const void* pointer, const char* name, Error& error) {
  return pointer != nullptr ? Status::kOk : error.fail(Status::kBadArgument, "`{}` is null", {name});
}

// A C caller can put any integer in an enum, which C++ may not read as one.
template <typename Enum>
int raw_value(const Enum& value) {
  static_assert(sizeof(Enum) == sizeof(int));
  int number = 0;
  std::memcpy(&number, &value, sizeof(number));
  return number;
}

// Copies an options struct of any version. Fields that the caller lacks stay zero; those that this library lacks must
// be.
template <typename Options>
Status read_options(const Options* given, Options& options, Error& error) {
  constexpr size_t kLargest = 4096;
  std::memset(&options, 0, sizeof(options));
  if (given == nullptr) return Status::kOk;
  if (given->size < sizeof(size_t) || given->size > kLargest) {
    return error.fail(Status::kBadArgument, "set the options' `size` to their sizeof, not {}", {given->size});
  }
  std::memcpy(&options, given, std::min(given->size, sizeof(options)));
  for (size_t i = sizeof(options); i < given->size; ++i) {
    if (reinterpret_cast<const char*>(given)[i] != 0)
      return error.fail(Status::kUnsupported, "these options need a newer Pith");
  }
  return Status::kOk;
}

}  // namespace pith::runtime
