// Stands in for libFuzzer: runs the target once on each file.
#include "apps/io/platform/system.h"
#include "tests/fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* /*data*/, size_t size, size_t /*most*/) { return size; }

int main(int argc, char** argv) try {
  for (const std::string& path : pith::io::arguments(argc, argv)) {
    const std::string contents = pith::io::read_file(path);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(contents.data()), contents.size());
  }
  return 0;
} catch (const std::exception&) {
  return 1;
}
