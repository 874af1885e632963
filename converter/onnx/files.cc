#include <algorithm>
#include <cctype>

#include "converter/onnx/tensor.h"

namespace pith::converter::onnx {
namespace {

// Windows opens a device for these in any folder, with any extension.
bool is_device_name(std::string_view part) {
  std::string stem(part.substr(0, part.find_first_of(". ")));
  std::ranges::transform(stem, stem.begin(), [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  const bool numbered =
      stem.size() == 4 && (stem.starts_with("COM") || stem.starts_with("LPT")) && stem[3] >= '0' && stem[3] <= '9';
  return numbered || stem == "CON" || stem == "PRN" || stem == "AUX" || stem == "NUL" || stem == "CONIN$" ||
         stem == "CONOUT$";
}

// Windows takes these for a drive, a stream or a device. Elsewhere they are ordinary names, such as TensorFlow's "w:0".
bool is_special_on_windows(std::string_view part) {
  return part.find(':') != std::string_view::npos || is_device_name(part);
}

// Windows ignores dots and spaces at the end.
bool names_the_parent(std::string_view part) {
  return part.starts_with("..") && part.find_first_not_of(". ") == std::string_view::npos;
}

bool has_part(std::string_view location, bool (*matches)(std::string_view)) {
  for (size_t start = 0; start <= location.size();) {
    const size_t end = std::min(location.find('/', start), location.size());
    if (matches(location.substr(start, end - start))) return true;
    start = end + 1;
  }
  return false;
}

// Judged by the text alone, because model caches keep their files as symbolic links to another folder.
bool stays_inside(std::string_view location) {
#ifdef _WIN32
  if (has_part(location, is_special_on_windows)) return false;
#endif
  return !location.empty() && !location.starts_with('/') && location.find('\0') == std::string_view::npos &&
         !has_part(location, names_the_parent);
}

}  // namespace

std::string_view Files::read(const std::string& path) {
  runtime::MappedFile& file = files_[path];
  if (file.bytes().empty())
    or_throw([&](runtime::Error& error) { return file.open(path.c_str(), runtime::system_allocator(), error); });
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

std::vector<std::string> Files::paths() const {
  std::vector<std::string> list;
  list.reserve(files_.size());
  for (const auto& [path, file] : files_) list.push_back(path);
  return list;
}

std::string_view Files::read_external(std::string_view location) {
  std::string relative(location);
  std::ranges::replace(relative, '\\', '/');
  if (!stays_inside(relative)) invalid("its data file ", in_quotes(location), " is not inside the model's folder");
  if (!folder_) invalid("its data is in the file ", in_quotes(location), ", so the model must be given by its path");
  try {
    return read(folder_->empty() ? relative : *folder_ + "/" + relative);
  } catch (const Failure& failure) {
    if (!has_part(relative, is_special_on_windows)) throw;
    // Such as C:/weights.bin, from a model that was saved on Windows.
    invalid("its data file ", in_quotes(location), " is not inside the model's folder: ", failure.what());
  }
}

}  // namespace pith::converter::onnx
