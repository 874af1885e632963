// What the stand-in needs from the operating system, beyond files. Strings are UTF-8.
#pragma once

#include "apps/onnxruntime/table.h"

namespace pith::ort {

std::string to_utf8(Path path);

// Empty if it is not set.
std::string environment_variable(const char* name);

// Throws if it cannot. The library stays loaded unless the app unloads it.
void* load_library(const std::string& path);

// A null library means the whole process. Throws if there is no such function.
void* find_function(void* library, const std::string& name);

}  // namespace pith::ort
