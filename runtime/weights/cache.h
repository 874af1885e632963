// The store of packed weights as a file, which makes a second start nearly free and lets processes share the pages.
//
//   header | for each entry: its key, size and digest | each entry's bytes, aligned and with slack after them
//
// The header names the model, the library's build and the CPU, in one digest, and has a digest of the list. A file that
// is for something else, or damaged anywhere, is as good as none. Nothing in it is an address: places follow from the
// sizes, and a layer takes an entry only if it has the size that the layer works out for itself.
#pragma once

#include <optional>

#include "kernels/base/cpu.h"
#include "runtime/platform/system.h"
#include "runtime/weights/store.h"

namespace pith::runtime {

class WeightCache {
 public:
  // Adds the file's entries to the store if it is whole, and is for this model, build and CPU. They last as long as
  // this does. It fails only for lack of memory.
  Status read(const char* path, bool maps, uint64_t model_digest, const kernels::Cpu& cpu, WeightStore& store,
              const pith_allocator& allocator, Error& error);

  // After read(), if the store has gained anything. A reader finds the old file or the new one. Where it cannot write,
  // or the path names a model, it leaves things as they were.
  void update(const char* path, const WeightStore& store, const pith_allocator& allocator) const;

 private:
  MappedFile mapping_;
  std::optional<Pool> copy_;
  uint64_t identity_ = 0;
  bool is_taken_ = false;
  bool is_a_model_ = false;
};

}  // namespace pith::runtime
