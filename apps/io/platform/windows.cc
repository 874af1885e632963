#include <windows.h>
// After windows.h, which it needs.
#include <pith/pack.h>
#include <shellapi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::io {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

constexpr size_t kLargestTransfer = size_t{1} << 26;

std::string to_utf8(std::wstring_view wide) {
  std::string narrow(3 * wide.size(), '\0');
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), narrow.data(),
                                    static_cast<int>(narrow.size()), nullptr, nullptr));
  return narrow;
}

// The absolute UTF-16 form that is free of the limit of 260 characters.
std::wstring native(const std::string& path) {
  std::wstring given(path.size(), L'\0');
  given.resize(MultiByteToWideChar(CP_UTF8, 0, path.data(), static_cast<int>(path.size()), given.data(),
                                   static_cast<int>(given.size())));
  std::wstring full(GetFullPathNameW(given.c_str(), 0, nullptr, nullptr), L'\0');
  full.resize(GetFullPathNameW(given.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr));
  if (full.empty() || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

[[noreturn]] void fail_with(DWORD code, const char* action, const std::string& path) {
  std::wstring reason(512, L'\0');
  reason.resize(FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0,
                               reason.data(), 512, nullptr));
  fail("cannot ", action, " ", in_quotes(path), ": ", to_utf8(reason.substr(0, reason.find_last_not_of(L".\r\n") + 1)));
}

Handle open(const std::wstring& path, DWORD access, DWORD disposition) {
  HANDLE file = CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                            disposition, FILE_ATTRIBUTE_NORMAL, nullptr);
  return {file != INVALID_HANDLE_VALUE ? file : nullptr, CloseHandle};
}

// Returns Windows' error code, which closing the file may overwrite.
DWORD write_all(Handle file, std::string_view bytes) {
  for (DWORD written = 0; file && !bytes.empty(); bytes.remove_prefix(written)) {
    if (WriteFile(file.get(), bytes.data(), static_cast<DWORD>(std::min(bytes.size(), kLargestTransfer)), &written,
                  nullptr) == 0)
      return GetLastError();
  }
  return file && FlushFileBuffers(file.get()) != 0 ? ERROR_SUCCESS : GetLastError();
}

DWORD attributes_of(const std::string& path) { return GetFileAttributesW(native(path).c_str()); }

// The console outlives the process, so it gets its own code page back, also after Ctrl-C.
UINT console_code_page = 0;

// The file that write_file() last began. Ctrl-C is handled on a thread of its own.
std::mutex partial_lock;
std::wstring partial_path;

BOOL WINAPI remove_partial(DWORD /*event*/) {
  partial_lock.lock();  // For good, so that no other file is begun before the process ends.
  if (!partial_path.empty()) DeleteFileW(partial_path.c_str());
  SetConsoleOutputCP(console_code_page);
  return FALSE;
}

Handle begin_partial(const std::wstring& path) {
  const std::lock_guard guard(partial_lock);
  partial_path = path;
  return open(path, GENERIC_WRITE, CREATE_ALWAYS);
}

}  // namespace

std::vector<std::string> arguments(int /*argc*/, char** /*argv*/) {
  int count = 0;
  const std::unique_ptr<wchar_t*, decltype(&LocalFree)> words(CommandLineToArgvW(GetCommandLineW(), &count), LocalFree);
  std::vector<std::string> list;
  for (int i = 1; i < count; ++i) list.push_back(to_utf8(words.get()[i]));
  return list;
}

void prepare_process() {
  console_code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] { SetConsoleOutputCP(console_code_page); });
  SetConsoleCtrlHandler(remove_partial, TRUE);
}

std::string read_file(const std::string& path) {
  if (is_folder(path)) fail("cannot read ", in_quotes(path), ": it is not a file");
  const Handle file = open(native(path), GENERIC_READ, OPEN_EXISTING);
  LARGE_INTEGER size;
  if (!file || GetFileSizeEx(file.get(), &size) == 0) fail_with(GetLastError(), "open", path);
  std::string bytes(checked_file_size(path, size.QuadPart), '\0');
  for (size_t done = 0; done < bytes.size();) {
    DWORD count = 0;
    if (ReadFile(file.get(), bytes.data() + done, static_cast<DWORD>(std::min(bytes.size() - done, kLargestTransfer)),
                 &count, nullptr) == 0)
      fail_with(GetLastError(), "read", path);
    if (count == 0) bytes.resize(done);
    done += count;
  }
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes) {
  const std::wstring target = native(path);
  if (is_folder(path) || target.starts_with(LR"(\\.\)"))
    fail("cannot write ", in_quotes(path), ": it is not a regular file");
  const std::wstring partial =
      target.substr(0, target.rfind(L'\\') + 1) + L".pith-" + std::to_wstring(GetCurrentProcessId()) + L".partial";
  if (const DWORD reason = write_all(begin_partial(partial), bytes); reason != ERROR_SUCCESS) {
    DeleteFileW(partial.c_str());
    fail_with(reason, "write", path);
  }
  const std::lock_guard guard(partial_lock);  // Ctrl-C waits while the old file may be under another name.
  pith_error error;
  if (pith_replace_file(to_utf8(partial).c_str(), to_utf8(target).c_str(), &error) == PITH_OK) return;
  DeleteFileW(partial.c_str());
  fail("cannot write ", in_quotes(path), ": ", error.message);
}

bool errors_go_to_a_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != 0;
}

bool is_file(const std::string& path) { return (attributes_of(path) & FILE_ATTRIBUTE_DIRECTORY) == 0; }

bool is_folder(const std::string& path) { return attributes_of(path) != INVALID_FILE_ATTRIBUTES && !is_file(path); }

bool is_same_file(const std::string& a, const std::string& b) {
  BY_HANDLE_FILE_INFORMATION first;
  BY_HANDLE_FILE_INFORMATION second;
  return GetFileInformationByHandle(open(native(a), 0, OPEN_EXISTING).get(), &first) != 0 &&
         GetFileInformationByHandle(open(native(b), 0, OPEN_EXISTING).get(), &second) != 0 &&
         first.dwVolumeSerialNumber == second.dwVolumeSerialNumber && first.nFileIndexHigh == second.nFileIndexHigh &&
         first.nFileIndexLow == second.nFileIndexLow;
}

void make_folder(const std::string& path) {
  const std::wstring full = native(path) + L'\\';
  DWORD reason = ERROR_INVALID_NAME;
  for (size_t end = full.find(L'\\', 4); end != std::wstring::npos; end = full.find(L'\\', end + 1)) {
    if (CreateDirectoryW(full.substr(0, end).c_str(), nullptr) == 0) reason = GetLastError();
  }
  if (!is_folder(path)) fail_with(reason, "make the folder", path);
}

std::vector<std::string> list_folder(const std::string& path) {
  WIN32_FIND_DATAW entry;
  HANDLE search = FindFirstFileW(native(path + "\\*").c_str(), &entry);
  if (search == INVALID_HANDLE_VALUE) fail_with(GetLastError(), "list", path);
  const std::unique_ptr<void, decltype(&FindClose)> owner(search, FindClose);
  std::vector<std::string> names;
  do {
    const std::string name = to_utf8(entry.cFileName);
    if (name != "." && name != "..") names.push_back(name);
  } while (FindNextFileW(search, &entry) != 0);
  return names;
}

}  // namespace pith::io
