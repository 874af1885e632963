// What the user asked for, and the commands that do it. Each returns the exit status, or throws.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace pith::cli {

using PackOptions = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string model;
  PackOptions pack_options;
  std::vector<std::string> inputs;  // Each is FILE, NAME=FILE or NAME=VALUE.
  std::vector<std::string> dims;
  std::vector<std::string> paths;  // For the commands that take several.
  std::string output;
  std::string labels;
  std::string graph;
  std::string trace;
  unsigned threads = 1;
  unsigned top = 0;
  double seconds = 2;
  bool json = false;
  bool profile = false;
  bool all = false;
  bool print_graph = false;
  bool no_mmap = false;
  std::string cache;
  std::vector<std::string> fields;  // Of a PCD or PLY file.
  std::string view;
  std::string activation_bytes;
};

// Gives exit status 2, where any other exception gives 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

int pack(const Request& request);
int run(const Request& request);
int save_inputs(const Request& request);
int save_points(const Request& request);
int verify(const Request& request);
int inspect(const Request& request);
int bench(const Request& request);
int check(const Request& request);
int select_ops(const Request& request);

}  // namespace pith::cli
