#include "apps/onnxruntime/memory.h"

#include <new>

void OrtKeyValuePairs::list() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : pairs) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

namespace pith::ort {
namespace {

constexpr std::align_val_t kAlignment{64};  // As ONNX Runtime's.

void* ORT_API_CALL allocate_aligned(OrtAllocator* /*self*/, size_t bytes) {
  return bytes <= PTRDIFF_MAX ? operator new(bytes, kAlignment, std::nothrow) : nullptr;
}
void ORT_API_CALL free_aligned(OrtAllocator* /*self*/, void* memory) { operator delete(memory, kAlignment); }
const OrtMemoryInfo* ORT_API_CALL info_of_default(const OrtAllocator* /*self*/) { return &cpu_memory(); }

void serve_memory_info(OrtApi& table) {
  PITH_SERVE(CreateCpuMemoryInfo, [](OrtAllocatorType type, OrtMemType memory_type, OrtMemoryInfo*& info) {
    info = new OrtMemoryInfo{.allocator_type = type, .memory_type = memory_type};
  });
  PITH_SERVE(CreateMemoryInfo,
             [](std::string_view name, OrtAllocatorType type, int id, OrtMemType memory_type, OrtMemoryInfo*& info) {
               const bool is_host = name.starts_with("Cpu") || name.ends_with("Pinned");
               info = new OrtMemoryInfo{std::string(name), type, id, memory_type,
                                        is_host ? OrtMemoryInfoDeviceType_CPU : OrtMemoryInfoDeviceType_GPU};
             });
  PITH_SERVE(CreateMemoryInfo_V2, [](std::string_view name, OrtMemoryInfoDeviceType device, uint32_t, int32_t id,
                                     OrtDeviceMemoryType, size_t, OrtAllocatorType type, OrtMemoryInfo*& info) {
    info = new OrtMemoryInfo{std::string(name), type, id, OrtMemTypeDefault, device};
  });
  PITH_SERVE_RELEASE(MemoryInfo);
  PITH_SERVE(CompareMemoryInfo,
             [](const OrtMemoryInfo& a, const OrtMemoryInfo& b, int& order) { order = a == b ? 0 : -1; });
  PITH_SERVE(MemoryInfoGetName, [](const OrtMemoryInfo& info, const char*& name) { name = info.name.c_str(); });
  PITH_SERVE(MemoryInfoGetId, [](const OrtMemoryInfo& info, int& id) { id = info.id; });
  PITH_SERVE(MemoryInfoGetMemType, [](const OrtMemoryInfo& info, OrtMemType& type) { type = info.memory_type; });
  PITH_SERVE(MemoryInfoGetType, [](const OrtMemoryInfo& info, OrtAllocatorType& type) { type = info.allocator_type; });
  PITH_SERVE(MemoryInfoGetDeviceType,
             [](const OrtMemoryInfo& info, OrtMemoryInfoDeviceType& type) { type = info.device; });
  PITH_SERVE(MemoryInfoGetDeviceMemType, [](const OrtMemoryInfo*) { return OrtDeviceMemoryType_DEFAULT; });
  PITH_SERVE(MemoryInfoGetVendorId, [](const OrtMemoryInfo*) { return uint32_t{0}; });
}

void serve_pairs(OrtApi& table) {
  PITH_SERVE(CreateKeyValuePairs, [](OrtKeyValuePairs*& pairs) { pairs = new OrtKeyValuePairs(); });
  PITH_SERVE_RELEASE(KeyValuePairs);
  PITH_SERVE(AddKeyValuePair, [](OrtKeyValuePairs& all, std::string_view key, std::string_view value) {
    all.pairs[std::string(key)] = value;
    all.list();
  });
  PITH_SERVE(RemoveKeyValuePair, [](OrtKeyValuePairs& all, std::string_view key) {
    all.pairs.erase(std::string(key));
    all.list();
  });
  PITH_SERVE(GetKeyValue, [](const OrtKeyValuePairs& all, std::string_view key) {
    const auto place = all.pairs.find(key);
    return place != all.pairs.end() ? place->second.c_str() : nullptr;
  });
  PITH_SERVE(GetKeyValuePairs,
             [](const OrtKeyValuePairs& all, const char* const*& keys, const char* const*& values, size_t& count) {
               keys = all.keys.data();
               values = all.values.data();
               count = all.keys.size();
             });
}

}  // namespace

OrtAllocator& default_allocator() {
  static OrtAllocator allocator = {ORT_API_VERSION, allocate_aligned, free_aligned, info_of_default, allocate_aligned};
  return allocator;
}

const OrtMemoryInfo& cpu_memory() {
  static const OrtMemoryInfo kInfo;
  return kInfo;
}

void require_cpu(const OrtMemoryInfo& info) {
  if (info.device != OrtMemoryInfoDeviceType_CPU)
    fail(ORT_INVALID_ARGUMENT, "Pith runs only on the CPU, and cannot use the memory of ", in_quotes(info.name));
}

Allocated<char> copy_string(std::string_view text, OrtAllocator& allocator) {
  Allocated<char> copy = allocate<char>(allocator, text.size() + 1);
  *std::ranges::copy(text, copy.get()).out = '\0';
  return copy;
}

void serve_memory(OrtApi& table) {
  serve_memory_info(table);
  serve_pairs(table);
  PITH_SERVE(GetAllocatorWithDefaultOptions, [](OrtAllocator*& allocator) { allocator = &default_allocator(); });
  PITH_SERVE(AllocatorAlloc, [](OrtAllocator& allocator, size_t bytes, void*& memory) {
    memory = bytes > 0 ? allocate<char>(allocator, bytes).release() : nullptr;
  });
  PITH_SERVE(AllocatorFree, [](OrtAllocator& allocator, void* memory) { allocator.Free(&allocator, memory); });
  PITH_SERVE(AllocatorGetInfo,
             [](const OrtAllocator& allocator, const OrtMemoryInfo*& info) { info = allocator.Info(&allocator); });
  PITH_SERVE(AllocatorGetStats, [](const OrtAllocator&, OrtKeyValuePairs*& pairs) { pairs = new OrtKeyValuePairs(); });
  // Every allocator that the library hands out is the default one or the app's own, so there is none to release.
  PITH_SERVE(ReleaseAllocator, [](OrtAllocator*) {});
}

}  // namespace pith::ort
