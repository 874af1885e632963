// Allocators, and the ways in which ONNX Runtime hands memory and strings to the app.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "apps/onnxruntime/table.h"

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory_type = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device = OrtMemoryInfoDeviceType_CPU;

  bool operator==(const OrtMemoryInfo&) const = default;
};

struct OrtKeyValuePairs {
  explicit OrtKeyValuePairs(std::map<std::string, std::string, std::less<>> given = {}) : pairs(std::move(given)) {
    list();
  }
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;

  // Brings `keys` and `values` up to date.
  void list();

  std::map<std::string, std::string, std::less<>> pairs;
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

namespace pith::ort {

// Both last as long as the library.
OrtAllocator& default_allocator();
const OrtMemoryInfo& cpu_memory();

// Throws for the memory of another device.
void require_cpu(const OrtMemoryInfo& info);

struct Deallocate {
  void operator()(void* memory) const { allocator->Free(allocator, memory); }
  OrtAllocator* allocator;
};

template <typename T>
using Allocated = std::unique_ptr<T, Deallocate>;

// Never null, even for no elements.
template <typename T>
Allocated<T> allocate(OrtAllocator& allocator, size_t count) {
  constexpr size_t kSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
  void* memory = allocator.Alloc(&allocator, std::max<size_t>(count, 1) * kSize);
  if (memory == nullptr) fail(ORT_FAIL, "the allocator has no ", count * kSize, " bytes");
  return {static_cast<T*>(memory), {&allocator}};
}

Allocated<char> copy_string(std::string_view text, OrtAllocator& allocator);

// `size` is the buffer's, and becomes the number of elements. A null buffer only asks for that.
template <typename T>
void copy_to_buffer(const T* source, size_t count, T* buffer, size_t& size) {
  const size_t room = std::exchange(size, count);
  if (buffer == nullptr) return;
  if (room < count) fail(ORT_INVALID_ARGUMENT, "the buffer holds ", room, " elements, but ", count, " are needed");
  std::copy_n(source, count, buffer);
}

// Likewise, with the null at its end.
inline void copy_to_buffer(const std::string& text, char* buffer, size_t& size) {
  copy_to_buffer(text.c_str(), text.size() + 1, buffer, size);
}

}  // namespace pith::ort
