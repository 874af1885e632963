#include <pith/pack.h>

#include "tests/fuzz/target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pith_packer* packer = pith_packer_create();
  if (size % 8 == 0) pith_packer_set(packer, "sparse", "on");
  if (size % 8 == 1) pith_packer_set(packer, "weights", "int8");
  if (pith_packer_pack_memory(packer, data, size, nullptr) == PITH_OK) {
    size_t packed_size = 0;
    const void* packed = pith_packer_bytes(packer, &packed_size);
    pith::tests::open_and_run(packed, packed_size);
  }
  pith_packer_destroy(packer);
  return 0;
}
