#include <algorithm>
#include <chrono>

#include "apps/cli/layers.h"
#include "apps/cli/model.h"
#include "apps/cli/table.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

std::string default_output(const std::string& model) {
  const size_t dot = model.find_last_of("./\\");
  return (dot != std::string::npos && model[dot] == '.' ? model.substr(0, dot) : model) + ".pith";
}

std::string layers_text(const Model& model) {
  size_t all = 0;
  size_t sparse = 0;
  size_t integer = 0;
  for_each_layer(layers_of(model), [&](const pith_layer& layer, const std::string&) {
    ++all;
    sparse += layer.block_rows > 0 ? 1 : 0;
    integer += std::string_view(layer.op) == "IntegerLayer" ? 1 : 0;
  });
  return io::text(all, " layers", sparse > 0 ? io::text(", ", sparse, " pruned") : "",
                  integer > 0 ? io::text(", ", integer, " in int8") : "");
}

}  // namespace

int pack(const Request& request) {
  const std::string output = request.output.empty() ? default_output(request.model) : request.output;
  const auto start = std::chrono::steady_clock::now();
  const Packed packed(request.model, request.pack_options);
  for (size_t i = 0; const char* source = pith_packer_source(packed.packer(), i); ++i) {
    if (io::is_same_file(output, source))
      io::fail("the output ", io::in_quotes(output), " would replace a file of the model: name another with -o");
  }
  Model model;
  const Status opened = model.open_memory(packed.bytes().data(), packed.bytes().size());
  // Only the app has the functions of its custom operators.
  const bool has_custom = std::ranges::count(request.pack_options, "custom", &PackOptions::value_type::first) > 0;
  if (!has_custom || opened.code() != PITH_UNSUPPORTED) opened.or_throw();
  io::write_file(output, packed.bytes());

  if (request.print_graph) std::cout << io::printable(pith_packer_graph_text(packed.packer()), true);
  std::cerr << "Packed " << io::printable(output) << ": " << size_text(packed.bytes().size())
            << (opened ? ", " + layers_text(model) : "") << ", in "
            << fixed(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), 1) << " s\n";
  return 0;
}

}  // namespace pith::cli
