// What the command needs from the operating system. Paths are UTF-8, of any length. Failures throw, naming the path.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pith::io {

// The command line, without the program's name.
std::vector<std::string> arguments(int argc, char** argv);

// Makes standard output and error take UTF-8, and makes a full disk or a file size limit an ordinary error.
// Ctrl-C still ends the process at once, but first removes a file that is half written.
void prepare_process();

bool errors_go_to_a_terminal();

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
