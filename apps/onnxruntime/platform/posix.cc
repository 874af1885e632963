#include <dlfcn.h>

#include <cstdlib>

#include "apps/onnxruntime/platform/system.h"

namespace pith::ort {

std::string to_utf8(Path path) { return std::string(path); }

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void* load_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ORT_FAIL, "cannot load ", in_quotes(path), ": ", dlerror());
  return library;
}

void* find_function(void* library, const std::string& name) {
  void* function = dlsym(library != nullptr ? library : RTLD_DEFAULT, name.c_str());
  if (function == nullptr) fail(ORT_FAIL, "there is no function ", in_quotes(name));
  return function;
}

}  // namespace pith::ort
