#include <windows.h>
// After windows.h, which it needs.
#include <psapi.h>

#include <filesystem>
#include <vector>

#include "apps/onnxruntime/platform/system.h"

namespace pith::ort {
namespace {

std::wstring to_utf16(const std::string& text) {
  return std::filesystem::path(std::u8string(text.begin(), text.end())).wstring();
}

std::vector<HMODULE> loaded_modules() {
  DWORD bytes = 0;
  K32EnumProcessModules(GetCurrentProcess(), nullptr, 0, &bytes);
  std::vector<HMODULE> modules(bytes / sizeof(void*));
  K32EnumProcessModules(GetCurrentProcess(), modules.data(), bytes, &bytes);
  return modules;
}

}  // namespace

std::string to_utf8(Path path) {
  const std::u8string text = std::filesystem::path(path).u8string();
  return {text.begin(), text.end()};
}

std::string environment_variable(const char* name) {
  const std::wstring wide = to_utf16(name);
  std::wstring value(GetEnvironmentVariableW(wide.c_str(), nullptr, 0), L'\0');
  value.resize(GetEnvironmentVariableW(wide.c_str(), value.data(), static_cast<DWORD>(value.size())));
  return to_utf8(value);
}

void* load_library(const std::string& path) {
  // The flag, which finds the library's own DLLs beside it, is defined only for an absolute path with backslashes.
  std::filesystem::path name(to_utf16(path));
  if (name.has_parent_path()) name = std::filesystem::absolute(name).make_preferred();
  HMODULE library = LoadLibraryExW(name.c_str(), nullptr, name.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  const DWORD reason = GetLastError();
  if (library == nullptr) fail(ORT_FAIL, "cannot load ", in_quotes(path), ": error ", reason);
  return library;
}

void* find_function(void* library, const std::string& name) {
  for (HMODULE module : library != nullptr ? std::vector{static_cast<HMODULE>(library)} : loaded_modules()) {
    if (const FARPROC function = GetProcAddress(module, name.c_str())) return reinterpret_cast<void*>(function);
  }
  fail(ORT_FAIL, "there is no function ", in_quotes(name));
}

}  // namespace pith::ort
