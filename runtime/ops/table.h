// The ops of this build. A program that defines the table itself links only the ops that it lists, as
// pith_link_models() in CMake does.
#pragma once

namespace pith::runtime {

struct Op;

struct NamedOp {
  const char* name;
  const Op* op;
};

// Ends with a null name.
extern const NamedOp kOpTable[];

}  // namespace pith::runtime
