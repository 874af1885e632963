// Both kinds of tensor file: .npy and .pb.
#include <stdexcept>

#include "apps/io/npy.h"
#include "tests/fuzz/target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pith::io;
  const std::string_view contents(reinterpret_cast<const char*>(data), size);
  try {
    const Array array = converted_to(PITH_FLOAT32, is_npy(contents) ? read_npy(contents) : read_onnx_tensor(contents));
    write_npy(array.view());
  } catch (const std::runtime_error&) {
    return 0;
  }
  return 0;
}
