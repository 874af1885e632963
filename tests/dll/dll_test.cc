#include <doctest/doctest.h>
#include <pith/pith.h>
#include <windows.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace {

// One copy of the DLL, with a session on two threads.
class Runtime {
 public:
#define PITH(function) \
  reinterpret_cast<decltype(&pith_##function)>(reinterpret_cast<void (*)()>(GetProcAddress(dll_, "pith_" #function)))

  explicit Runtime(const wchar_t* path) : dll_(LoadLibraryW(path)) {
    REQUIRE(dll_ != nullptr);
    const pith_session_options options = {sizeof(options), 2};
    pith_model* model = nullptr;
    REQUIRE(PITH(model_open)(PITH_MODEL, nullptr, &model, nullptr) == PITH_OK);
    REQUIRE(PITH(session_create)(model, &options, &session_, nullptr) == PITH_OK);
    PITH(model_close)(model);
  }
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime() {
    PITH(session_destroy)(session_);
    FreeLibrary(dll_);
  }

  [[nodiscard]] HMODULE dll() const { return dll_; }

  // The digit that the model sees in an upright stroke.
  [[nodiscard]] ptrdiff_t read_a_stroke() const {
    const unsigned char row[] = {255, 255, 0, 255, 255};
    std::vector<unsigned char> pixels;
    for (int y = 0; y < 5; ++y) pixels.insert(pixels.end(), std::begin(row), std::end(row));
    const pith_picture picture = {pixels.data(), 5, 5, 0, PITH_PIXELS_GREY};
    REQUIRE(PITH(session_set_picture)(session_, 0, &picture, nullptr, nullptr, nullptr) == PITH_OK);
    REQUIRE(PITH(session_run)(session_, nullptr) == PITH_OK);
    const auto* scores = static_cast<const float*>(PITH(session_output)(session_, 0)->data);
    return std::max_element(scores, scores + 10) - scores;
  }

 private:
  HMODULE dll_;
  pith_session* session_ = nullptr;
};

int64_t heap_bytes_in_use() {
  HANDLE heaps[64];
  int64_t total = 0;
  for (DWORD i = std::min<DWORD>(64, GetProcessHeaps(64, heaps)); i-- > 0;) {
    for (PROCESS_HEAP_ENTRY entry = {}; HeapWalk(heaps[i], &entry) != 0;)
      total += (entry.wFlags & PROCESS_HEAP_ENTRY_BUSY) != 0 ? entry.cbData : 0;
  }
  return total;
}

int64_t mapped_or_committed_bytes() {
  int64_t total = 0;
  MEMORY_BASIC_INFORMATION region;
  for (const char* at = nullptr; VirtualQuery(at, &region, sizeof(region)) != 0; at += region.RegionSize) {
    total += region.State == MEM_COMMIT ? static_cast<int64_t>(region.RegionSize) : 0;
  }
  return total;
}

// Handles are small numbers that are reused, so a leak shows in the next free one.
uintptr_t next_handle() {
  HANDLE event = CreateEventW(nullptr, FALSE, FALSE, nullptr);
  CloseHandle(event);
  return reinterpret_cast<uintptr_t>(event);
}

double cpu_milliseconds() {
  FILETIME times[4];
  GetProcessTimes(GetCurrentProcess(), &times[0], &times[1], &times[2], &times[3]);
  return (times[2].dwLowDateTime + times[3].dwLowDateTime) / 1e4;
}

TEST_CASE("200 rounds of load, run and unload leak no more than cpuinfo's tables") {
  constexpr int64_t kRounds = 200;
  const auto round = [] {
    REQUIRE(Runtime(PITH_DLL).read_a_stroke() == 1);
    for (int tries = 0; tries < 100 && GetModuleHandleW(PITH_DLL) != nullptr; ++tries) Sleep(10);
    REQUIRE(GetModuleHandleW(PITH_DLL) == nullptr);
  };
  for (int i = 0; i < 20; ++i) round();
  const int64_t heap = heap_bytes_in_use();
  const int64_t memory = mapped_or_committed_bytes();
  const uintptr_t handle = next_handle();
  for (int i = 0; i < kRounds; ++i) round();
  const int64_t tables = 256 + int64_t{384} * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  CHECK((heap_bytes_in_use() - heap) / kRounds <= tables);
  CHECK((mapped_or_committed_bytes() - memory) / kRounds <= tables + 3000);  // Heaps grow in large steps.
  CHECK(next_handle() < handle + 64);
}

TEST_CASE("a renamed copy works beside the first, and outlives it") {
  std::wstring path(32768, L'\0');
  path.resize(GetFullPathNameW(L"plug-in \u00e9\u6a21.dll", 32768, path.data(), nullptr));
  REQUIRE(CopyFileW(PITH_DLL, path.c_str(), FALSE) != 0);
  {
    const Runtime copy(path.c_str());
    {
      const Runtime first(PITH_DLL);
      CHECK(first.dll() != copy.dll());
      CHECK(first.read_a_stroke() == 1);
      CHECK(copy.read_a_stroke() == 1);
    }
    CHECK(copy.read_a_stroke() == 1);
  }
  DeleteFileW(path.c_str());
}

TEST_CASE("a plug-in that destroys its session while unloading does not hang") {
  HMODULE plug_in = LoadLibraryW(L"pith_test_plug_in.dll");
  REQUIRE(plug_in != nullptr);
  CHECK(GetProcAddress(plug_in, "start")() != 0);
  CHECK(FreeLibrary(plug_in) != 0);
  CHECK(GetModuleHandleW(L"pith_test_plug_in.dll") == nullptr);
}

#if defined(__clang__) && defined(__MINGW64__) && defined(__x86_64__)
// Wine does not enforce Control Flow Guard, so this does what Windows would: it takes the DLL's indirect calls, and
// notes their targets. A target is in RAX, and only R10 and R11 are free.
extern "C" {
uintptr_t guarded_start;
uintptr_t guarded_bytes;
char* guarded_marks;
}
__attribute__((naked)) void mark_and_call() {
  __asm__(
      "mov %rax, %r10\n sub guarded_start(%rip), %r10\n cmp guarded_bytes(%rip), %r10\n jae 1f\n"
      "mov guarded_marks(%rip), %r11\n movb $1, (%r11, %r10)\n 1: jmp *%rax");
}

TEST_CASE("every indirect call is to a target in the guard's table, and the canary is random") {
  HMODULE dll = LoadLibraryW(PITH_DLL);
  auto* base = reinterpret_cast<char*>(dll);
  const auto& header =
      reinterpret_cast<IMAGE_NT_HEADERS*>(base + reinterpret_cast<IMAGE_DOS_HEADER*>(base)->e_lfanew)->OptionalHeader;
  struct Guards {  // From offset 88 of the load configuration.
    const uint64_t* canary;
    uint64_t unused[3];
    void (**dispatch)();
    const uint32_t* table;
    uint64_t count;
  };
  const auto& guards =
      *reinterpret_cast<Guards*>(base + header.DataDirectory[IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG].VirtualAddress + 88);
  CHECK(*guards.canary != 0x2B992DDFA232);

  std::vector<char> marks(header.SizeOfImage);
  guarded_start = reinterpret_cast<uintptr_t>(base);
  guarded_bytes = marks.size();
  guarded_marks = marks.data();
  DWORD protection = 0;
  REQUIRE(VirtualProtect(static_cast<void*>(guards.dispatch), sizeof(void*), PAGE_READWRITE, &protection) != 0);
  CHECK(protection == PAGE_READONLY);
  void (*const original)() = std::exchange(*guards.dispatch, mark_and_call);
  CHECK(Runtime(PITH_DLL).read_a_stroke() == 1);
  *guards.dispatch = original;

  CHECK(std::ranges::count(marks, 1) > 20);
  for (uint64_t i = 0; i < guards.count; ++i) marks[guards.table[i]] = 0;
  CHECK(std::ranges::count(marks, 1) == 0);
  FreeLibrary(dll);
}
#endif

TEST_CASE("workers use no CPU between runs") {
  const Runtime runtime(PITH_DLL);
  double idle = 0;
  for (int i = 0; i < 40; ++i) {
    CHECK(runtime.read_a_stroke() == 1);
    idle -= cpu_milliseconds();
    Sleep(25);
    idle += cpu_milliseconds();
  }
  CHECK(idle < 100);  // Workers that spun after each run would take 400 to 800.
}

}  // namespace
