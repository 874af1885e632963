#include "runtime/ops/table.h"

namespace pith::runtime {

#define PITH_OP(name) extern const Op k##name##Op;
#include "runtime/op_list.inc"
#undef PITH_OP

#define PITH_OP(name) {#name, &k##name##Op},
extern const NamedOp kOpTable[] = {
#include "runtime/op_list.inc"  // NOLINT(readability-duplicate-include)
    {nullptr, nullptr}};

}  // namespace pith::runtime
