#pragma once

#include <atomic>

#include "runtime/core/error.h"

namespace pith::runtime {

// Counts what one model or session takes from the app's allocator, and holds it to a limit. Zero means none.
class Meter {
 public:
  Meter(const pith_allocator& source, size_t limit) : source_(source), limit_(limit) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  [[nodiscard]] const pith_allocator& allocator() const { return metered_; }
  [[nodiscard]] const pith_allocator& source() const { return source_; }
  [[nodiscard]] size_t limit() const { return limit_; }
  [[nodiscard]] size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

  // Adds to the message of a failure, if the limit was its cause.
  Status explain(Status status, Error& error) const {
    if (status == Status::kOutOfMemory && met_limit_)
      error.append(", as the limit is {} and {} are in use", {limit_, bytes()});
    return status;
  }

 private:
  static void* allocate(void* context, size_t bytes) {
    auto& meter = *static_cast<Meter*>(context);
    meter.met_limit_ = meter.limit_ != 0 && bytes > meter.limit_ - meter.bytes();
    void* memory = meter.met_limit_ ? nullptr : meter.source_.allocate(meter.source_.context, bytes);
    if (memory != nullptr) meter.bytes_ += bytes;
    return memory;
  }

  static void release(void* context, void* memory, size_t bytes) {
    auto& meter = *static_cast<Meter*>(context);
    meter.bytes_ -= bytes;
    meter.source_.release(meter.source_.context, memory, bytes);
  }

  pith_allocator source_;
  pith_allocator metered_ = {allocate, release, this};
  size_t limit_;
  std::atomic<size_t> bytes_ = 0;
  bool met_limit_ = false;
};

}  // namespace pith::runtime
