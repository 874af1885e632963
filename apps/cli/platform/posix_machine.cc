#include <sys/utsname.h>

#include <fstream>
#include <set>

#include "apps/cli/machine.h"
#include "apps/io/text.h"

namespace pith::cli {

std::string operating_system_text() {
  utsname names = {};
  uname(&names);
  return io::text(names.sysname, " ", names.release, " ", names.machine);
}

// Arm's kernels often give no name, but always each core's maker and part number.
std::string processor_text() {
  std::ifstream file("/proc/cpuinfo");
  std::set<std::string> seen;
  std::string description;
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos || !seen.insert(line).second) continue;
    const std::string key = line.substr(0, line.find_first_of("\t:"));
    const bool is_name = key == "model name" || key == "Hardware" || key == "Model";
    if (is_name || key == "cpu family" || key == "model" || key == "CPU implementer" || key == "CPU part")
      description += io::text(description.empty() ? "" : ", ", is_name ? "" : key + " ", line.substr(colon + 2));
  }
  return description.empty() ? "unknown" : description;
}

}  // namespace pith::cli
