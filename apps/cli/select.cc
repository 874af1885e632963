// Writes the tables of ops and methods for a program that runs only certain models.
#include <map>
#include <set>

#include "apps/cli/model.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::cli {

int select_ops(const Request& request) {
  std::set<std::string> ops;
  std::map<size_t, std::string> methods;  // By their row.
  for (const std::string& path : request.paths) {
    const OpenModel opened(path, request);
    for (size_t i = 0; const char* op = pith_model_op(opened.model.get(), i); ++i) ops.insert(op);
    for (size_t i = 0; const char* method = pith_model_method(opened.model.get(), i); ++i) {
      if (*method != '\0') methods[i] = method;
    }
  }
  std::string declarations;
  std::string entries;
  for (const std::string& op : ops) {
    declarations += io::text("extern const Op k", op, "Op;\n");
    entries += io::text("    {\"", op, "\", &k", op, "Op},\n");
  }
  std::string method_declarations;
  std::string rows;
  for (const auto& [row, method] : methods) {
    method_declarations += io::text("extern const Method k", method, "Method;\n");
    rows += io::text("    &kernels::k", method, "Method,\n");
  }
  io::write_file(
      request.output,
      io::text("// Written by `pith select`, for Pith ", pith_version(), ". Link it before the static library.\n",
               "namespace pith {\nnamespace kernels {\nstruct Method;\n", method_declarations,
               "}\nnamespace runtime {\nstruct Op;\nstruct NamedOp {\n  const char* name;\n  const Op* "
               "op;\n};\n",
               declarations, "extern const NamedOp kOpTable[];\nconst NamedOp kOpTable[] = {\n", entries,
               "    {nullptr, nullptr}};\nextern const kernels::Method* const kFloatMethodTable[];\n",
               "const kernels::Method* const kFloatMethodTable[] = {\n", rows, "    nullptr};\n}\n}\n"));
  return 0;
}

}  // namespace pith::cli
