#include <windows.h>

#include "apps/cli/machine.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

// Empty if there is none.
std::string registry_text(const char* key, const char* name) {
  char value[256] = {};
  DWORD bytes = sizeof(value);
  return RegGetValueA(HKEY_LOCAL_MACHINE, key, name, RRF_RT_REG_SZ, nullptr, value, &bytes) == ERROR_SUCCESS ? value
                                                                                                             : "";
}

}  // namespace

// GetVersionEx tells a program without a manifest that it is on Windows 8.
std::string operating_system_text() {
  const bool is_wine = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "wine_get_version") != nullptr;
  return io::text("Windows, build ",
                  registry_text(R"(SOFTWARE\Microsoft\Windows NT\CurrentVersion)", "CurrentBuildNumber"),
                  is_wine ? " (Wine)" : "");
}

std::string processor_text() {
  const char* key = R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)";
  std::string name = registry_text(key, "ProcessorNameString");
  name.erase(name.find_last_not_of(' ') + 1);
  return io::text(name, ", ", registry_text(key, "Identifier"));
}

}  // namespace pith::cli
