// What the fuzz targets share.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace pith::tests {

// Opens a packed model, asks all that an app can ask of it, and runs it on several inputs, with a memory limit and a
// timeout.
void open_and_run(const void* data, size_t size);

}  // namespace pith::tests
