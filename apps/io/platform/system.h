// What the command needs from the operating system. Paths are UTF-8, of any length. Failures throw, naming the path.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "apps/io/text.h"

namespace pith::io {

// The command line, without the program's name.
std::vector<std::string> arguments(int argc, char** argv);

// Makes standard output and error take UTF-8, and makes a full disk or a file size limit an ordinary error.
// Ctrl-C still ends the process at once, but first removes a file that is half written.
void prepare_process();

bool errors_go_to_a_terminal();

// As much as one string can hold, or it throws.
inline size_t checked_file_size(const std::string& path, int64_t bytes) {
  if (static_cast<uint64_t>(bytes) >= std::string().max_size())
    fail("cannot read ", in_quotes(path), ": its ", bytes, " bytes do not fit the address space of this ",
         8 * sizeof(void*), "-bit process");
  return static_cast<size_t>(bytes);
}

std::string read_file(const std::string& path);
// Replaces the file in one step: after any failure the old one is still whole.
void write_file(const std::string& path, std::string_view bytes);

bool is_file(const std::string& path);
bool is_folder(const std::string& path);
bool is_same_file(const std::string& a, const std::string& b);
// With any that are missing above it.
void make_folder(const std::string& path);
std::vector<std::string> list_folder(const std::string& path);

}  // namespace pith::io
