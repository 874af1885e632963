#include "kernels/integer/lookup.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  const auto& lookup = call.as<format::Lookup>();
  call.output().type = static_cast<Element>(lookup.to());
  const bool gives_floats = lookup.to() == format::Type::Float32;
  return call.require((gives_floats || lookup.to() == format::Type::Int8 || lookup.to() == format::Type::Uint8) &&
                          size_of(lookup.table()) == kernels::kTableEntries * element_size(call.output().type),
                      "its table does not have 256 values of 8 bits or of float32");
}

Status run(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& y = call.output();
  const uint8_t* table = call.as<format::Lookup>().table()->Data();
  const int32_t offset = kernels::Quantization{x.type}.offset();
  call.machine->threads->for_ranges(x.count(), 1, [&](int, int64_t begin, int64_t end) {
    const uint8_t* from = x.as<uint8_t>() + begin;
    if (y.type == Element::kFloat32)
      return kernels::look_up_floats(table, offset, end - begin, from, y.as<float>() + begin);
    kernels::look_up(call.machine->cpu, table, offset, end - begin, from, y.as<uint8_t>() + begin);
  });
  return Status::kOk;
}

}  // namespace

extern const Op kLookupOp = {
    .operands = {kQuantized | kMayOverwrite}, .check = check, .run = run, .reach = broadcast_reach};

}  // namespace pith::runtime
