#include <pith/pack.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "apps/cli/model.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", io::text("pith ", pith_version()));
    app_.require_subcommand(0, 1);
    app_.allow_windows_style_options(false);  // A path may start with a slash.
    app_.footer("Example:\n  pith pack model.onnx && pith run model.pith -i picture.png");

    CLI::App* command =
        add("pack", pack, "Turn an ONNX model into a .pith file", "model.onnx -o model.pith --shape input=1,3,224,224");
    command->add_option("model", request_.model, "An .onnx file")->required();
    command->add_option("-o,--output", request_.output, "The file to write (default: the model's name, with .pith)")
        ->type_name("FILE");
    command->add_flag("--print-graph", request_.print_graph, "Print the packed graph, a node on each line");
    add_pack_options(command, "Options");

    command = add("run", run, "Run a model on files", "model.pith -i picture.png --top 3");
    add_model_and_inputs(command);
    command->add_option("-o,--output", request_.output, "Write each output to FOLDER/NAME.npy")->type_name("FOLDER");
    command->add_option("--top", request_.top, "Print this many classes (default: 5, for a classifier)")
        ->type_name("K")
        ->check(CLI::Range(1U, 1U << 30).description(""));
    command->add_option("--labels", request_.labels, "Class names, one on each line")->type_name("FILE");
    command->add_option("--view", request_.view, "Draw a scan from above, with the boxes that were found in it")
        ->type_name("FILE.png");
    add_pack_options(command);

    command = add("inputs", save_inputs, "Save the tensors that a model would be given, such as a picture's",
                  "model.pith -i picture.png -o tensors");
    add_model_and_inputs(command);
    command->add_option("-o,--output", request_.output, "Write each input to FOLDER/NAME.npy")
        ->type_name("FOLDER")
        ->required();
    add_json(command);
    add_pack_options(command);

    command = add("points", save_points, "Save a PCD or PLY file's points as bare floats, or as an array",
                  "scan.pcd --fields x,y,z,intensity/255 -o scan.bin");
    command->add_option("scan", request_.model, "A .pcd or .ply file")->required();
    command->add_option("-o,--output", request_.output, "The file to write")
        ->type_name("FILE.bin|FILE.npy")
        ->required();
    add_fields(command);

    command = add("verify", verify, "Check a model against the outputs stored in test case folders",
                  "cases/resnet50 cases/unet");
    command->add_option("case", request_.paths, "A folder with model.onnx or model.pith, and test_data_set_N")
        ->required();
    add_no_mmap(command);
    add_threads(command);
    add_json(command);
    add_pack_options(command, "Packing");

    command =
        add("inspect", inspect, "Show a model's inputs, outputs, metadata and layers", "model.pith --graph model.svg");
    add_model(command);
    command->add_option("--graph", request_.graph, "Draw the packed graph, as SVG or for Graphviz")
        ->type_name("FILE.svg|FILE.dot");
    command->add_flag("--all", request_.all, "List every layer, input, output and metadata entry");
    add_json(command);
    add_pack_options(command);

    command =
        add("bench", bench, "Time a model; inputs that are not given are made up", "model.pith --threads 2 --profile");
    add_model_and_inputs(command);
    command->add_option("--seconds", request_.seconds, "How long to keep running (default: 2)")
        ->type_name("S")
        ->check(CLI::Range(0.0, 86400.0).description(""));
    command->add_flag("--profile", request_.profile, "Also give the slowest layers, and the total for each op");
    command->add_flag("--all", request_.all, "With --profile, list every layer");
    command->add_option("--trace", request_.trace, "Write one run's layers as a trace that Perfetto opens")
        ->type_name("FILE.json");
    add_json(command);
    add_pack_options(command);

    command = add("check", check, "Check and time built-in layers on this machine, and print a report to paste",
                  "--seconds 10");
    command->add_option("--seconds", request_.seconds, "How long to time them, in all (default: 2)")
        ->type_name("S")
        ->check(CLI::Range(0.0, 86400.0).description(""));
    add_json(command);

    command = add("select", select_ops,
                  "Write C++ that links only the ops of these models; CMake's pith_link_models() calls this",
                  "a.pith b.pith -o ops.cc");
    command->add_option("model", request_.paths, "A .pith or .onnx file")->required();
    command->add_option("-o,--output", request_.output, "The file to write")->type_name("FILE")->required();
  }

  int execute(std::vector<std::string> arguments) {
    try {
      std::ranges::reverse(arguments);
      app_.parse(arguments);
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const CLI::ParseError& error) {
      throw UsageError(io::text(error.what(), hint(), " (see pith ",
                                command_ != nullptr ? app_.get_subcommands()[0]->get_name() + " " : "", "--help)"));
    }
    if (command_ != nullptr) return command_(request_);
    std::cerr << app_.help();
    return 2;
  }

 private:
  using Command = int (*)(const Request&);

  // For the first word that was not understood.
  std::string hint() {
    CLI::App& command = command_ != nullptr ? *app_.get_subcommands()[0] : app_;
    std::vector<std::string> known;
    for (const CLI::App* other : command.get_subcommands({})) known.push_back(other->get_name());
    for (const CLI::Option* option : command.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    const std::vector<std::string> words = command.remaining();
    return words.empty() ? "" : suggestion(words[0].substr(0, words[0].find('=')), known);
  }

  CLI::App* add(const std::string& name, Command function, const char* summary, const char* example) {
    CLI::App* command = app_.add_subcommand(name, summary);
    command->footer(io::text("Example:\n  pith ", name, " ", example));
    return command->preparse_callback([this, function](size_t) { command_ = function; });
  }

  void add_model(CLI::App* command) {
    command->add_option("model", request_.model, "A .pith file, or an .onnx file to pack in memory first")->required();
    add_no_mmap(command);
  }
  void add_no_mmap(CLI::App* command) {
    command->add_flag("--no-mmap", request_.no_mmap, "Read a .pith file into memory, so that it may change meanwhile");
  }
  void add_fields(CLI::App* command) {
    command
        ->add_option("--fields", request_.fields,
                     "The columns to take of a PCD or PLY file: names, which may be divided, or numbers")
        ->type_name("x,y,z,intensity/255")
        ->delimiter(',')
        ->allow_extra_args(false);
  }
  void add_json(CLI::App* command) { command->add_flag("--json", request_.json, "Print JSON"); }
  void add_threads(CLI::App* command) {
    command->add_option("--threads", request_.threads, "The threads to use (default: 1)")
        ->type_name("N")
        ->check(CLI::Range(1U, 4096U).description(""));
  }

  // The first word is the model, unless it follows -i and a later one has a model's extension.
  void take_word(const std::string& word) {
    const auto is_model = [](const std::string& path) {
      return has_extension(path, ".pith") || has_extension(path, ".onnx");
    };
    if (request_.model.empty()) {
      request_.model = word;
      inputs_before_model_ = std::ssize(request_.inputs);
    } else if (is_model(word) && !is_model(request_.model) && inputs_before_model_ > 0) {
      request_.inputs.insert(request_.inputs.begin() + inputs_before_model_, std::exchange(request_.model, word));
    } else {
      request_.inputs.push_back(word);
    }
  }

  void add_model_and_inputs(CLI::App* command) {
    command
        ->add_option("model", CLI::callback_t(),
                     "A .pith file, or an .onnx file to pack in memory first. Further words are inputs")
        ->type_name("TEXT")
        ->required()
        ->expected(1, -1)
        ->allow_extra_args()
        ->trigger_on_parse()
        ->each([this](const std::string& word) { take_word(word); });
    add_no_mmap(command);
    command
        ->add_option("-i,--input", CLI::callback_t(),
                     "An .npy, .npz, .pb, PNG, JPEG or BMP file, a scan (.bin, .pcd or .ply), or numbers such as 16000 "
                     "or 1,2,3; "
                     "unnamed ones go by position")
        ->type_name("[NAME=]FILE...")
        ->expected(1)
        ->trigger_on_parse()
        ->each([this](const std::string& input) { request_.inputs.push_back(input); });
    command->add_option("--dim", request_.dims, "Make up the inputs that are not given, with this free size")
        ->type_name("NAME=SIZE")
        ->allow_extra_args(false);
    add_fields(command);
    add_threads(command);
    command->add_option("--activation-bytes", request_.activation_bytes, "The memory that a run should stay within")
        ->type_name("128MB");
    command->add_option("--cache", request_.cache, "Keep the packed weights in this file, for a quicker second start")
        ->type_name("FILE");
  }

  void add_pack_options(CLI::App* command, const char* group = "Packing (for an .onnx model)") {
    for (size_t i = 0; const pith_pack_option* option = pith_pack_option_at(i); ++i) {
      const std::string flag = std::string("--") + option->name;
      if (command->get_option_no_throw(flag) != nullptr) continue;
      command->add_option(flag, CLI::callback_t(), option->help)
          ->type_name(option->syntax)
          ->group(group)
          ->expected(1)
          ->multi_option_policy(option->repeatable != 0 ? CLI::MultiOptionPolicy::TakeAll
                                                        : CLI::MultiOptionPolicy::Throw)
          ->each([this, option](const std::string& value) { request_.pack_options.emplace_back(option->name, value); });
    }
  }

  CLI::App app_{"Pith packs ONNX models, and runs them on the CPU.", "pith"};
  Request request_;
  Command command_ = nullptr;
  ptrdiff_t inputs_before_model_ = 0;
};

int report(const std::exception& error, int status) {
  std::cout.flush();
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  std::cerr << "error: " << io::printable(no_memory ? "out of memory" : error.what(), true) << '\n';
  return status;
}

}  // namespace

}  // namespace pith::cli

int main(int argc, char** argv) {
  try {
    pith::io::prepare_process();
    const int status = pith::cli::CommandLine().execute(pith::io::arguments(argc, argv));
    if (!std::cout.flush()) pith::io::fail("cannot write to standard output");
    return status;
  } catch (const pith::cli::UsageError& error) {
    return pith::cli::report(error, 2);
  } catch (const std::exception& error) {
    return pith::cli::report(error, 1);
  }
}
