// Alone in its file, so that the table that `pith select` writes takes its place in a static link.
#include "kernels/dense/methods.h"
#include "kernels/narrow/methods.h"
#include "kernels/pruned/method.h"
#include "runtime/plan/methods.h"

namespace pith::runtime {

#define PITH_METHOD(name, trait) &kernels::k##name##Method,
const kernels::Method* const kFloatMethodTable[] = {
#include "runtime/plan/float_methods.inc"
    nullptr};

}  // namespace pith::runtime
