#include "apps/cli/samples.h"

#include <algorithm>
#include <cstdio>
#include <iostream>

#include "apps/cli/inputs.h"
#include "apps/cli/model.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::cli {

SampleFolder::SampleFolder(const std::string& folder, pith_packer* packer) {
  if (!io::is_folder(folder))
    io::fail("--calibrate takes a folder of samples, and ", io::in_quotes(folder),
             io::is_file(folder) ? " is a file" : " does not exist");
  std::vector<std::string> above;
  std::vector<std::string> others;
  search(folder, above, others);
  if (!others.empty()) {
    constexpr size_t kMostNamed = 5;
    std::cerr << "warning: left out, as not PNG, JPEG, BMP, .npy, .npz, .pb, .bin, PCD or PLY:";
    for (size_t i = 0; i < std::min(others.size(), kMostNamed); ++i)
      std::cerr << (i > 0 ? ", " : " ") << io::in_quotes(others[i]);
    std::cerr << (others.size() > kMostNamed ? io::text(" and ", others.size() - kMostNamed, " more\n") : "\n");
  }
  std::vector<const char*> names(paths_.size());
  std::ranges::transform(paths_, names.begin(), [](const std::string& path) { return path.c_str(); });
  if (pith_packer_set_samples(packer, names.data(), names.size(), feed, this) != PITH_OK)
    io::fail(pith_packer_message(packer));
}

void SampleFolder::search(const std::string& folder, std::vector<std::string>& above,
                          std::vector<std::string>& others) {
  constexpr std::string_view kExtensions[] = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".npy",
                                              ".npz", ".pb",  ".bin",  ".pcd",  ".ply"};
  const auto is_this = [&](const std::string& other) { return io::is_same_file(folder, other); };
  if (std::ranges::any_of(above, is_this)) return;  // A link leads back.
  above.push_back(folder);
  std::vector<std::string> names = io::list_folder(folder);
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (name.starts_with('.') || name == "Thumbs.db" || name == "desktop.ini") continue;
    const std::string path = io::text(folder, folder.ends_with('/') ? "" : "/", name);
    if (io::is_folder(path)) {
      search(path, above, others);
    } else if (std::ranges::any_of(kExtensions, [&](std::string_view end) { return has_extension(name, end); })) {
      if (!io::is_file(path)) io::fail("sample ", io::in_quotes(path), " is not a file that can be read");
      paths_.push_back(path);
    } else {
      others.push_back(path);
    }
  }
  above.pop_back();
}

pith_status SampleFolder::feed(void* context, size_t sample, const pith_model* model, pith_session* session,
                               pith_error* error) {
  auto& self = *static_cast<SampleFolder*>(context);
  try {
    self.lacked_recipe_ |= set_sample(model, session, self.paths_[sample]).lacks_recipe;
    return PITH_OK;
  } catch (const std::exception& failure) {
    std::snprintf(error->message, sizeof(error->message), "%s", failure.what());
    return PITH_BAD_INPUT;
  }
}

}  // namespace pith::cli
