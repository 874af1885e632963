#include "apps/cli/inputs.h"

#include <algorithm>
#include <iostream>

#include "apps/cli/model.h"
#include "apps/io/literal.h"
#include "apps/io/npy.h"
#include "apps/io/npz.h"
#include "apps/io/picture.h"
#include "apps/io/platform/system.h"
#include "apps/io/scan.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

io::Array read_array(const std::string& path, std::string_view contents) {
  if (contents.empty()) io::fail("the file is empty");
  if (io::is_npy(contents) || has_extension(path, ".npy")) return io::read_npy(contents);
  if (has_extension(path, ".pb")) return io::read_onnx_tensor(contents);
  if (!io::is_npz(contents)) io::fail("this is not an .npy, .npz, .pb, .bin, PCD, PLY, PNG, JPEG or BMP file");
  std::vector<io::Array> arrays = io::read_npz(contents);
  if (arrays.size() != 1) io::fail("it has ", arrays.size(), " arrays, which cannot be one input");
  return std::move(arrays[0]);
}

// A typed value need not spell out axes of size 1. One number fills an input whose shape is fixed.
io::Array shaped_for(const pith_port& port, io::Array array) {
  if (port.rank < 0) return array;
  const std::span<const int64_t> declared(port.shape, port.rank);
  double count = 1;
  for (const int64_t size : declared) count *= static_cast<double>(std::abs(size));
  const bool is_fixed = std::ranges::count(declared, -1) == 0;
  if (array.shape.empty() && is_fixed && count > 0) {
    const std::vector<char> element = array.bytes;
    while (static_cast<double>(array.view().count) < count)
      array.bytes.insert(array.bytes.end(), element.begin(), element.end());
  }
  if (array.shape.size() <= 1 && is_fixed && static_cast<double>(array.view().count) == count)
    array.shape.assign(declared.begin(), declared.end());
  while (array.shape.size() < declared.size()) array.shape.insert(array.shape.begin(), 1);
  return array;
}

class Feeder {
 public:
  Feeder(const pith_model* model, pith_session* session, std::vector<std::string> fields = {})
      : model_(model), session_(session), fields_(std::move(fields)) {}

  [[nodiscard]] const GivenInputs& given() const { return given_; }

  void set_arguments(std::vector<std::string> arguments) {
    const bool is_alone = arguments.size() == 1;
    std::erase_if(arguments, [&](const std::string& path) {
      const bool is_whole = (is_scan(path, is_alone) && (io::is_file(path) || path.find('=') == std::string::npos)) ||
                            (has_extension(path, ".npz") && io::is_file(path));
      if (is_whole) naming(path, [&](std::string_view contents) { set_whole(path, contents); });
      return is_whole;
    });
    const std::vector<std::string> files = match_files(arguments);
    for (size_t i = 0; i < files.size(); ++i) {
      if (files[i].empty()) continue;
      const std::optional<io::Array> literal = io::is_file(files[i]) ? std::nullopt : io::read_literal(files[i]);
      if (literal) set_literal(i, files[i], *literal);
      if (!literal) naming(files[i], [&](std::string_view contents) { set_file(i, files[i], contents); });
    }
  }

  void set_whole(const std::string& path, std::string_view contents) {
    if (is_scan(path, true)) return set_scan(path, contents);
    if (io::is_npz(contents) || has_extension(path, ".npz")) return set_arrays(io::read_npz(contents));
    if (const size_t count = pith_model_input_count(model_); count != 1)
      io::fail("the model takes ", count, " inputs, so a sample is an .npz with an array for each of ", input_names());
    set_file(0, path, contents);
  }

  void set_array(size_t index, const io::Array& array) {
    Status::of([&](pith_error* error) {
      return pith_session_set_input(session_, index, array.type, array.shape.data(), array.shape.size(),
                                    array.bytes.data(), error);
    }).or_throw();
  }

 private:
  template <typename Use>
  static void naming(const std::string& path, const Use& use) {
    const std::string contents = io::read_file(path);
    try {
      use(contents);
    } catch (const Error&) {
      throw;  // The runtime names the input.
    } catch (const std::runtime_error& error) {
      io::fail(io::in_quotes(path), ": ", error.what());
    }
  }

  [[nodiscard]] std::string input_names() const {
    std::string names;
    for (size_t i = 0; const pith_port* port = pith_model_input(model_, i); ++i)
      names += (i > 0 ? ", " : "") + io::in_quotes(port->name);
    return names.empty() ? "none" : names;
  }

  [[nodiscard]] int32_t find(const std::string& name) const { return pith_model_find_any_input(model_, name.c_str()); }

  [[noreturn]] void fail_for_name(const std::string& name) const {
    std::vector<std::string> known;
    for (size_t i = 0; const pith_port* port = pith_model_input(model_, i); ++i) known.emplace_back(port->name);
    io::fail("the model has no input ", io::in_quotes(name), "; it takes ", input_names(), suggestion(name, known));
  }

  // The file for each input, or "". Both a name and a path may contain "=".
  [[nodiscard]] std::vector<std::string> match_files(const std::vector<std::string>& arguments) const {
    std::vector<std::string> files;
    while (any_input(model_, files.size()) != nullptr) files.emplace_back();
    std::vector<std::string> unnamed;
    for (const std::string& argument : arguments) {
      size_t equals = argument.find('=');
      while (equals != std::string::npos && find(argument.substr(0, equals)) < 0)
        equals = argument.find('=', equals + 1);
      if (equals != std::string::npos) {
        std::string& file = files[find(argument.substr(0, equals))];
        if (!file.empty()) io::fail("input ", io::in_quotes(argument.substr(0, equals)), " is given twice");
        file = argument.substr(equals + 1);
      } else if (argument.find('=') == std::string::npos || io::is_file(argument)) {
        unnamed.push_back(argument);
      } else {
        fail_for_name(argument.substr(0, argument.find('=')));
      }
    }
    for (const std::string& file : unnamed) {
      size_t free = 0;
      while (free < files.size() && (!files[free].empty() || pith_session_has_input(session_, free) != 0)) ++free;
      if (free == files.size()) io::fail(arguments.size(), " inputs are too many: the model takes ", input_names());
      files[free] = file;
    }
    return files;
  }

  // A lone array cannot be the several inputs that voxels need.
  [[nodiscard]] bool is_scan(const std::string& path, bool is_alone) const {
    return has_extension(path, ".bin") || has_extension(path, ".pcd") || has_extension(path, ".ply") ||
           (pith_model_voxel_options(model_) != nullptr && is_alone && has_extension(path, ".npy") &&
            io::is_file(path));
  }

  void set_scan(const std::string& path, std::string_view contents) {
    const int32_t columns = pith_model_point_columns(model_);
    if (columns < 1)
      io::fail(
          "a scan needs a model that was packed with --voxel-size and --point-columns, or one that takes raw points");
    const io::Array& points = given_.scan =
        io::read_scan(contents, io::scan_format(contents, extension_of(path)), {fields_, columns});
    Status::of([&](pith_error* error) {
      return pith_session_set_points(session_, reinterpret_cast<const float*>(points.bytes.data()),
                                     static_cast<size_t>(points.shape[0]), nullptr, error);
    }).or_throw();
  }

  // By name, or by position if NumPy named them.
  void set_arrays(std::vector<io::Array> arrays) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      const std::string name = arrays[i].name;
      const bool goes_by_position =
          name == io::text("arr_", i) || (arrays.size() == 1 && pith_model_input_count(model_) == 1);
      if (find(name) < 0 && !(goes_by_position && i < pith_model_input_count(model_))) fail_for_name(name);
      const size_t index = find(name) >= 0 ? static_cast<size_t>(find(name)) : i;
      try {
        arrays[i] = io::converted_to(any_input(model_, index)->type, std::move(arrays[i]));
      } catch (const std::runtime_error& error) {
        io::fail("array ", io::in_quotes(name), ": ", error.what());
      }
      set_array(index, arrays[i]);
    }
  }

  void set_literal(size_t index, const std::string& literal, io::Array array) {
    const pith_port& port = *any_input(model_, index);
    try {
      array = io::converted_to(port.type, std::move(array));
    } catch (const std::runtime_error& error) {
      io::fail("the value ", io::in_quotes(literal), " for input ", io::in_quotes(port.name), ": ", error.what());
    }
    set_array(index, shaped_for(port, std::move(array)));
  }

  void set_file(size_t index, const std::string& path, std::string_view contents) {
    const pith_port& port = *any_input(model_, index);
    const pith_type type = port.type;
    if (is_scan(path, false)) {
      if (port.rank < 2 || port.shape[port.rank - 1] < 1)
        io::fail("input ", io::in_quotes(port.name), " does not take rows of points");
      given_.scan =
          io::read_scan(contents, io::scan_format(contents, extension_of(path)), {fields_, port.shape[port.rank - 1]});
      return set_array(index, shaped_for(port, io::converted_to(type, given_.scan)));
    }
    if (!io::is_picture(contents)) return set_array(index, io::converted_to(type, read_array(path, contents)));
    const io::Picture picture = io::read_picture(contents);
    const pith_picture view = picture.view();
    Status::of([&](pith_error* error) {
      return pith_session_set_picture(session_, index, &view, nullptr, nullptr, error);
    }).or_throw();
    given_.has_picture = true;
    given_.lacks_recipe |= pith_model_picture_options(model_) == nullptr && type != PITH_UINT8;
  }

  const pith_model* model_;
  pith_session* session_;
  std::vector<std::string> fields_;
  GivenInputs given_;
};

}  // namespace

std::vector<std::string> named_inputs(const std::vector<std::string>& arguments) {
  std::vector<std::string> names;
  for (const std::string& argument : arguments) {
    for (size_t equals = 0; (equals = argument.find('=', equals + 1)) != std::string::npos;)
      names.push_back(argument.substr(0, equals));
  }
  return names;
}

void note_missing_recipe() {
  std::cerr << "note: the model has no picture settings, so it gets RGB from 0 to 1; see --mean, --std and --fit in "
               "pith pack --help\n";
}

void set_array(Session& session, size_t index, const io::Array& array) {
  Feeder(nullptr, session.get()).set_array(index, array);
}

pith_tensor input_of(Session& session, size_t index) {
  pith_tensor tensor = {};
  Status::of([&](pith_error* error) {
    return pith_session_get_input(session.get(), index, &tensor, error);
  }).or_throw();
  return tensor;
}

GivenInputs set_inputs(const Model& model, Session& session, const Request& request) {
  Feeder feeder(model.get(), session.get(), request.fields);
  feeder.set_arguments(request.inputs);
  if (!request.fields.empty() && feeder.given().scan.shape.empty())
    throw UsageError("--fields is for a PCD or PLY file, and none is among the inputs");
  if (feeder.given().lacks_recipe) note_missing_recipe();
  return feeder.given();
}

GivenInputs set_sample(const pith_model* model, pith_session* session, const std::string& path) {
  Feeder feeder(model, session);
  feeder.set_whole(path, io::read_file(path));
  return feeder.given();
}

}  // namespace pith::cli
