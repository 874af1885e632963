#include "kernels/integer/lookup.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  const auto& lookup = call.as<format::Lookup>();
  call.output().type = static_cast<Element>(lookup.to());
  return call.require((lookup.to() == format::Type::Int8 || lookup.to() == format::Type::Uint8) &&
                          size_of(lookup.table()) == kernels::kTableEntries,
                      "its table does not have 256 values of 8 bits");
}

Status run(Call& call) {
  const Tensor& x = call.input(0);
  call.machine->threads->for_ranges(x.count(), 1, [&](int, int64_t begin, int64_t end) {
    kernels::look_up(call.machine->cpu, call.as<format::Lookup>().table()->Data(),
                     kernels::Quantization{x.type}.offset(), end - begin, x.as<uint8_t>() + begin,
                     call.output().as<uint8_t>() + begin);
  });
  return Status::kOk;
}

}  // namespace

extern const Op kLookupOp = {.operands = {kQuantized | kMayOverwrite}, .check = check, .run = run};

}  // namespace pith::runtime
