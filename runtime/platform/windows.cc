#include <windows.h>

#include <bit>
#include <cstring>
#include <cwchar>

#include "runtime/platform/partial_name.h"
#include "runtime/platform/system.h"

namespace pith::runtime {
namespace {

constexpr size_t kLargestTransfer = size_t{1} << 26;  // Bytes. ReadFile and WriteFile count in 32 bits.

// The absolute UTF-16 form that is free of the limit of 260 characters.
Status widen_path(const char* path, const pith_allocator& allocator, Buffer& memory, const wchar_t*& result,
                  Error& error) {
  constexpr int64_t kPrefixRoom = 8;
  const int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, nullptr, 0);
  if (length == 0) return error.fail(Status::kIoError, "cannot open \"{}\": the path is not UTF-8", {path});
  constexpr DWORD kLongestPath = 32768;
  PITH_TRY(memory.reserve(allocator, (length + kPrefixRoom + kLongestPath) * int64_t{sizeof(wchar_t)}, error));
  auto* given = reinterpret_cast<wchar_t*>(memory.data());
  MultiByteToWideChar(CP_UTF8, 0, path, -1, given, length);
  result = given;
  wchar_t* full = given + length + kPrefixRoom;
  const DWORD full_length = GetFullPathNameW(given, kLongestPath, full, nullptr);
  if (full_length == 0 || full_length >= kLongestPath || std::wcsncmp(given, LR"(\\?\)", 4) == 0) return Status::kOk;
  result = full;  // The limit also holds for the path as it is given, which ".." can make the longer one.
  if (full_length < MAX_PATH) return Status::kOk;
  const bool is_share = full[0] == L'\\';
  if (is_share && (full[2] == L'?' || full[2] == L'.')) return Status::kOk;
  wchar_t* start = is_share ? full - 6 : full - 4;
  std::wmemcpy(start, LR"(\\?\UNC)", is_share ? 7 : 4);
  result = start;
  return Status::kOk;
}

Status cannot_open(const char* path, const wchar_t* wide_path, Error& error) {
  const DWORD code = GetLastError();
  const DWORD attributes = GetFileAttributesW(wide_path);
  const Status status = error.fail(Status::kIoError, "cannot open \"{}\": ", {path});
  if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    error.append("it is a folder");
  } else if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND || code == ERROR_INVALID_NAME) {
    error.append("there is no such file");
  } else if (code == ERROR_ACCESS_DENIED || code == ERROR_SHARING_VIOLATION) {
    error.append(code == ERROR_ACCESS_DENIED ? "access is denied" : "another program is writing it");
  } else {
    error.append("Windows error {}", {code});
  }
  return status;
}

// A file, open for reading.
struct OpenFile {
  OpenFile() = default;
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (handle != INVALID_HANDLE_VALUE) CloseHandle(handle);
  }

  Status open(const char* path, const pith_allocator& allocator, Error& error) {
    PITH_TRY(widen_path(path, allocator, path_memory, wide_path, error));
    handle = CreateFileW(wide_path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                         FILE_ATTRIBUTE_NORMAL, nullptr);
    LARGE_INTEGER length;
    if (handle == INVALID_HANDLE_VALUE || GetFileSizeEx(handle, &length) == 0)
      return cannot_open(path, wide_path, error);
    if (length.QuadPart > kLargestBlock) return too_large_to_map(path, length.QuadPart, error);
    size = static_cast<size_t>(length.QuadPart);
    return Status::kOk;
  }

  Buffer path_memory;
  const wchar_t* wide_path = nullptr;
  HANDLE handle = INVALID_HANDLE_VALUE;
  size_t size = 0;
};

bool write_all(HANDLE file, std::span<const std::byte> bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kLargestTransfer));
    if (WriteFile(file, bytes.data(), wanted, &count, nullptr) == 0 || count == 0) return false;
  }
  return true;
}

// Windows does not replace a file that is open or mapped, but it renames one whose users all share deletion, as Pith
// does. So the old file steps aside, and is deleted when its last user lets go. Returns Windows' error code.
DWORD move_into_place(const wchar_t* source, const wchar_t* target, const wchar_t* aside) {
  if (MoveFileExW(source, target, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) != 0) return ERROR_SUCCESS;
  DWORD code = GetLastError();
  if (code != ERROR_ACCESS_DENIED && code != ERROR_SHARING_VIOLATION && code != ERROR_USER_MAPPED_FILE) return code;
  // A missing file has every attribute.
  if ((GetFileAttributesW(target) & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_DIRECTORY)) != 0) return code;
  if (MoveFileExW(target, aside, 0) == 0) return GetLastError();
  if (MoveFileExW(source, target, MOVEFILE_WRITE_THROUGH) == 0) {
    code = GetLastError();
    MoveFileExW(aside, target, 0);
    return code;
  }
  // DeleteFile refuses a mapped file.
  HANDLE old = CreateFileW(aside, DELETE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                           OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT, nullptr);
  if (old != INVALID_HANDLE_VALUE) CloseHandle(old);
  return ERROR_SUCCESS;
}

}  // namespace

void MappedFile::close() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
  bytes_ = {};
}

Status MappedFile::open(const char* path, const pith_allocator& allocator, Error& error) {
  OpenFile file;
  PITH_TRY(file.open(path, allocator, error));
  if (file.size == 0) return Status::kOk;
  HANDLE mapping = CreateFileMappingW(file.handle, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return cannot_open(path, file.wide_path, error);
  const void* start = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
  Status status = Status::kOk;
  if (start != nullptr) {
    bytes_ = {static_cast<const std::byte*>(start), file.size};
  } else if (GetLastError() == ERROR_NOT_ENOUGH_MEMORY) {
    status = too_large_to_map(path, static_cast<int64_t>(file.size), error);
  } else {
    status = cannot_open(path, file.wide_path, error);
  }
  CloseHandle(mapping);
  return status;
}

Status read_file(const char* path, Pool& memory, std::span<const std::byte>& bytes, Error& error) {
  OpenFile file;
  std::byte* start = nullptr;
  PITH_TRY(file.open(path, memory.allocator(), error));
  PITH_TRY(memory.allocate(static_cast<int64_t>(file.size), start, error));
  size_t done = 0;
  for (DWORD count = 1; count != 0 && done < file.size; done += count) {
    const auto wanted = static_cast<DWORD>(std::min(file.size - done, kLargestTransfer));
    if (ReadFile(file.handle, start + done, wanted, &count, nullptr) == 0)
      return cannot_open(path, file.wide_path, error);
  }
  bytes = {start, done};
  return Status::kOk;
}

Status rename_over(const char* from, const char* to, const pith_allocator& allocator, Error& error) {
  Buffer name;
  LARGE_INTEGER ticks;  // In place of the process: a file that stepped aside earlier may still hold its name.
  QueryPerformanceCounter(&ticks);
  PITH_TRY(partial_name(to, ticks.QuadPart, allocator, name, error));
  const char* const paths[] = {from, to, reinterpret_cast<const char*>(name.data())};
  Buffer memory[3];
  const wchar_t* wide[3] = {};
  for (int i = 0; i < 3; ++i) PITH_TRY(widen_path(paths[i], allocator, memory[i], wide[i], error));
  const DWORD code = move_into_place(wide[0], wide[1], wide[2]);
  if (code == ERROR_SUCCESS) return Status::kOk;
  return error.fail(Status::kIoError,
                    code == ERROR_SHARING_VIOLATION ? "it is in use by a program that does not let it be replaced"
                    : code == ERROR_ACCESS_DENIED   ? "it is read-only, or access is denied"
                                                    : "Windows error {}",
                    {code});
}

void replace_file(const char* path, std::span<const std::span<const std::byte>> pieces,
                  const pith_allocator& allocator) {
  Buffer memory[2];
  Error ignored;
  if (partial_name(path, GetCurrentProcessId(), allocator, memory[0], ignored) != Status::kOk) return;
  const auto* name = reinterpret_cast<const char*>(memory[0].data());
  const wchar_t* partial = nullptr;
  if (widen_path(name, allocator, memory[1], partial, ignored) != Status::kOk) return;
  HANDLE file = CreateFileW(partial, GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) return;
  const bool is_written =
      std::ranges::all_of(pieces, [&](std::span<const std::byte> piece) { return write_all(file, piece); });
  if (CloseHandle(file) == 0 || !is_written || rename_over(name, path, allocator, ignored) != Status::kOk)
    DeleteFileW(partial);
}

void MappedFile::evict(std::span<const std::byte> part) const {
  // Unlocking pages that are not locked takes them out of the working set.
  if (!bytes_.empty() && !part.empty()) VirtualUnlock(const_cast<std::byte*>(part.data()), part.size());
}

double seconds_now() {
  LARGE_INTEGER ticks;
  LARGE_INTEGER rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return static_cast<double>(ticks.QuadPart) / static_cast<double>(rate.QuadPart);
}

int64_t coarse_milliseconds() { return static_cast<int64_t>(GetTickCount64()); }

uintptr_t this_thread() { return GetCurrentThreadId(); }

int usable_cores() {
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &process, &system) != 0 && process != 0)
    return std::popcount(process);
  return std::max(1, static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)));
}

}  // namespace pith::runtime
