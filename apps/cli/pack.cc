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

}  // namespace

int pack(const Request& request) {
  const std::string output = request.output.empty() ? default_output(request.model) : request.output;
  const Packed packed(request.model, request.pack_options);
  for (size_t i = 0; const char* source = pith_packer_source(packed.packer(), i); ++i) {
    if (io::is_same_file(output, source))
      io::fail("the output ", io::in_quotes(output), " would replace a file of the model: name another with -o");
  }
  Model model;
  model.open_memory(packed.bytes().data(), packed.bytes().size()).or_throw();
  io::write_file(output, packed.bytes());

  if (request.print_graph) std::cout << pith_packer_graph_text(packed.packer());
  std::cerr << "Packed " << io::printable(output) << ": " << size_text(packed.bytes().size()) << ", "
            << pith_model_layer_count(model.get()) << " layers\n";
  return 0;
}

}  // namespace pith::cli
