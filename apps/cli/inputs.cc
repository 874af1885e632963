#include "apps/cli/inputs.h"

#include <algorithm>
#include <iostream>

#include "apps/cli/model.h"
#include "apps/io/npy.h"
#include "apps/io/picture.h"
#include "apps/io/platform/system.h"
#include "apps/io/scan.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

std::string input_names(const Model& model) {
  std::string names;
  for (size_t i = 0; i < model.input_count(); ++i) names += (i > 0 ? ", " : "") + io::in_quotes(model.input(i)->name);
  return names.empty() ? "none" : names;
}

// The file for each input, or "". Both a name and a path may contain "=".
std::vector<std::string> match_files(const Model& model, const Session& session,
                                     const std::vector<std::string>& arguments) {
  std::vector<std::string> files(any_input_count(model));
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    size_t equals = argument.find('=');
    while (equals != std::string::npos && model.find_any_input(argument.substr(0, equals).c_str()) < 0)
      equals = argument.find('=', equals + 1);
    if (equals != std::string::npos) {
      std::string& file = files[model.find_any_input(argument.substr(0, equals).c_str())];
      if (!file.empty()) io::fail("input ", io::in_quotes(argument.substr(0, equals)), " is given twice");
      file = argument.substr(equals + 1);
    } else if (argument.find('=') == std::string::npos || io::is_file(argument)) {
      unnamed.push_back(argument);
    } else {
      const std::string name = argument.substr(0, argument.find('='));
      std::vector<std::string> known(model.input_count());
      for (size_t i = 0; i < known.size(); ++i) known[i] = model.input(i)->name;
      io::fail("the model has no input ", io::in_quotes(name), "; it takes ", input_names(model),
               suggestion(name, known));
    }
  }
  for (const std::string& file : unnamed) {
    size_t free = 0;
    while (free < files.size() && (!files[free].empty() || session.has_input(free))) ++free;
    if (free == files.size()) io::fail(arguments.size(), " inputs are too many: the model takes ", input_names(model));
    files[free] = file;
  }
  return files;
}

io::Array read_array(const std::string& path, std::string_view contents) {
  if (contents.empty()) io::fail("the file is empty");
  if (io::is_npy(contents) || path.ends_with(".npy")) return io::read_npy(contents);
  if (path.ends_with(".pb")) return io::read_onnx_tensor(contents);
  if (contents.starts_with("PK\x03\x04"))
    io::fail("this is a zip archive, such as an .npz: save each input as an .npy file");
  io::fail("this is not an .npy, .pb, .bin, PNG, JPEG or BMP file");
}

// A lone array cannot be the several inputs that voxels need.
bool is_scan(const Model& model, const std::vector<std::string>& arguments, const std::string& argument) {
  return argument.ends_with(".bin") || (pith_model_voxel_options(model.get()) != nullptr && arguments.size() == 1 &&
                                        argument.ends_with(".npy") && io::is_file(argument));
}

void set_scan(const Model& model, Session& session, const std::string& path) {
  const pith_voxel_options* options = pith_model_voxel_options(model.get());
  if (options == nullptr)
    io::fail(io::in_quotes(path), ": a scan needs a model that was packed with --voxel-size and --point-columns");
  const std::string contents = io::read_file(path);
  io::Array points;
  try {
    points = io::read_scan(contents, io::is_npy(contents) || path.ends_with(".npy"), std::max(options->columns, 1));
  } catch (const std::runtime_error& error) {
    io::fail(io::in_quotes(path), ": ", error.what());
  }
  session.set_points(reinterpret_cast<const float*>(points.bytes.data()), static_cast<size_t>(points.shape[0]))
      .or_throw();
}

void set_picture(const Model& model, Session& session, size_t index, const io::Picture& picture) {
  session.set_picture(index, picture.view()).or_throw();
  if (pith_model_picture_options(model.get()) != nullptr || any_input(model, index)->type == PITH_UINT8) return;
  std::cerr << "note: the model has no picture settings, so it gets RGB from 0 to 1; see --mean, --std and --fit in "
               "pith pack --help\n";
}

}  // namespace

std::vector<std::string> named_inputs(const std::vector<std::string>& arguments) {
  std::vector<std::string> names;
  for (const std::string& argument : arguments) {
    for (size_t equals = 0; (equals = argument.find('=', equals + 1)) != std::string::npos;)
      names.push_back(argument.substr(0, equals));
  }
  return names;
}

void set_array(Session& session, size_t index, const io::Array& array) {
  session.set_input(index, array.type, array.shape.data(), array.shape.size(), array.bytes.data()).or_throw();
}

GivenInputs set_inputs(const Model& model, Session& session, const std::vector<std::string>& arguments) {
  std::vector<std::string> others = arguments;
  const auto scan =
      std::ranges::find_if(others, [&](const std::string& argument) { return is_scan(model, arguments, argument); });
  if (scan != others.end()) {
    set_scan(model, session, *scan);
    others.erase(scan);
  }
  const std::vector<std::string> files = match_files(model, session, others);
  GivenInputs given;
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i].empty()) continue;
    const std::string contents = io::read_file(files[i]);
    try {
      if (io::is_picture(contents)) {
        set_picture(model, session, i, io::read_picture(contents));
        given.has_picture = true;
      } else {
        set_array(session, i, io::converted_to(any_input(model, i)->type, read_array(files[i], contents)));
      }
    } catch (const Error&) {
      throw;  // The runtime names the input.
    } catch (const std::runtime_error& error) {
      io::fail(io::in_quotes(files[i]), ": ", error.what());
    }
  }
  return given;
}

}  // namespace pith::cli
