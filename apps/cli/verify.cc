#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "apps/cli/inputs.h"
#include "apps/cli/model.h"
#include "apps/cli/noise.h"
#include "apps/cli/table.h"
#include "apps/io/compare.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

using Json = nlohmann::ordered_json;

// For a model that computes in 8 bits. The first bound is pith_packer_tolerance's; the others are set below the 7% that
// it would let every element be off by. Python's _compare.py has the same.
constexpr io::Tolerance kInt8 = {.of_largest = 8e-2, .mean = 5e-2, .bias = 5e-2};

// The paths in a folder that are PREFIX, a number and SUFFIX, by number.
std::vector<std::string> numbered(const std::string& folder, std::string_view prefix, std::string_view suffix) {
  std::vector<std::string> names = io::list_folder(folder);
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with(prefix) || !name.ends_with(suffix) || name.size() == prefix.size() + suffix.size() ||
           name.find_first_not_of("0123456789", prefix.size()) < name.size() - suffix.size();
  });
  std::ranges::sort(names, {}, [](const std::string& name) { return std::pair(name.size(), name); });
  for (std::string& name : names) name = io::text(folder, "/", name);
  return names;
}

std::vector<io::Array> read_tensors(const std::string& folder, const char* role) {
  std::vector<io::Array> arrays;
  for (const std::string& path : numbered(folder, io::text(role, "_"), ".pb")) {
    try {
      arrays.push_back(io::read_onnx_tensor(io::read_file(path)));
    } catch (const std::runtime_error& error) {
      io::fail(io::in_quotes(path), ": ", error.what());
    }
  }
  return arrays;
}

// Files go to the ports that their tensors name if all of them do so, and by position otherwise.
std::vector<io::Array> in_port_order(std::vector<io::Array> arrays, const char* role, size_t count,
                                     const auto& find_port) {
  if (arrays.size() != count)
    io::fail("it has ", arrays.size(), " ", role, " files, but the model has ", count, " ", role, "s");
  std::vector<io::Array> by_name(count);
  for (const io::Array& array : arrays) {
    const int32_t port = array.name.empty() ? -1 : find_port(array.name.c_str());
    if (port < 0 || !by_name[port].name.empty()) return arrays;
    by_name[port] = array;
  }
  return by_name;
}

// Sets the optional inputs that have a file, restores the others, and gives the files that are left.
std::vector<io::Array> set_optional_inputs(std::vector<io::Array> arrays, const Model& model, Session& session) {
  for (size_t i = model.input_count(); const pith_port* port = any_input(model, i); ++i) {
    const auto array = std::ranges::find(arrays, port->name, &io::Array::name);
    if (array == arrays.end()) {
      session.restore_input(i).or_throw();
    } else {
      set_array(session, i, *array);
      arrays.erase(array);
    }
  }
  return arrays;
}

io::Tolerance tolerance_of(const std::string& folder, const OpenModel& opened) {
  const double of_largest = pith_packer_tolerance(opened.packed ? opened.packed->packer() : nullptr);
  const io::Tolerance usual = of_largest >= kInt8.of_largest ? kInt8 : io::Tolerance{.of_largest = of_largest};
  const std::string path = folder + "/data.json";
  if (!io::is_file(path)) return usual;
  const Json stated = Json::parse(io::read_file(path), nullptr, false);
  if (!stated.is_object()) io::fail(io::in_quotes(path), " is not a JSON object");
  if (!stated.contains("rtol") && !stated.contains("atol")) return usual;
  const auto bound = [&](const char* key) {
    const Json value = stated.value(key, Json(0));
    if (!value.is_number() || value < 0)
      io::fail(io::in_quotes(path), ": ", key, " must be a number, and not negative");
    return value.get<double>();
  };
  return {bound("atol"), bound("rtol")};
}

// A file cannot hold maps, so a data set may leave such outputs out.
std::vector<size_t> compared_outputs(const OpenModel& opened, size_t files) {
  const Model& model = opened.model;
  std::vector<size_t> ports;
  for (size_t i = 0; i < model.output_count(); ++i) {
    const bool is_map = opened.packed && pith_packer_is_map(opened.packed->packer(), model.output(i)->name) != 0;
    if (!is_map || files == model.output_count()) ports.push_back(i);
  }
  return ports;
}

// Returns the largest error, or throws at a mismatch.
double check_data_set(const std::string& folder, const OpenModel& opened, Session& session,
                      const io::Tolerance& tolerance) {
  const Model& model = opened.model;
  const auto inputs = in_port_order(set_optional_inputs(read_tensors(folder, "input"), model, session), "input",
                                    model.input_count(), [&](const char* name) { return model.find_input(name); });
  std::vector<io::Array> expected = read_tensors(folder, "output");
  const std::vector<size_t> ports = compared_outputs(opened, expected.size());
  expected = in_port_order(std::move(expected), "output", ports.size(), [&](const char* name) {
    const auto port = std::ranges::find(ports, static_cast<size_t>(model.find_output(name)));
    return port != ports.end() ? static_cast<int32_t>(port - ports.begin()) : -1;
  });
  for (size_t i = 0; i < inputs.size(); ++i) set_array(session, i, inputs[i]);
  session.run().or_throw();
  double error = 0;
  std::vector<io::Errors> noise;
  for (size_t file = 0; file < expected.size(); ++file) {
    const size_t i = ports[file];
    const pith_tensor& actual = *session.output(i).get();
    io::Comparison comparison = io::compare(actual, expected[file].view(), tolerance);
    if (!comparison.mismatch.empty() && std::isfinite(tolerance.mean)) {
      if (noise.empty()) noise = rounding_noise(model, inputs, session);
      comparison = io::compare(actual, expected[file].view(), widened(tolerance, noise[i], comparison.errors));
      if (comparison.mismatch.empty()) {
        std::cerr << "note: " << io::printable(folder) << ": output " << io::in_quotes(model.output(i)->name)
                  << " passes only because a few roundings move it by " << fixed(noise[i].worst, 3)
                  << " of its largest value\n";
      }
    }
    if (!comparison.mismatch.empty())
      io::fail("output ", io::in_quotes(model.output(i)->name), ": ", comparison.mismatch);
    error = std::max(error, comparison.errors.worst);
  }
  return error;
}

Json check_case(const std::string& folder, const Request& request) {
  Json result = {{"case", folder}, {"passed", false}};
  std::string place;
  try {
    const bool is_packed = !io::is_file(folder + "/model.onnx");
    if (is_packed && !io::is_file(folder + "/model.pith"))
      io::fail(io::is_folder(folder) ? "the folder has no model.onnx" : "there is no such folder");
    const std::vector<std::string> data_sets = numbered(folder, "test_data_set_", "");
    if (data_sets.empty()) io::fail("the folder has no test_data_set_N");
    Request own = request;
    PackOptions& options = own.pack_options;
    if (!is_packed && io::is_file(folder + "/model.encodings") &&
        std::ranges::count(options, "encodings", &PackOptions::value_type::first) == 0)
      options.emplace_back("encodings", folder + "/model.encodings");
    std::vector<std::string> fed;
    for (const std::string& data_set : data_sets) {
      for (const io::Array& array : read_tensors(data_set, "input")) fed.push_back(array.name);
    }
    const OpenModel opened(folder + (is_packed ? "/model.pith" : "/model.onnx"), own, fed);
    const io::Tolerance tolerance = tolerance_of(folder, opened);
    Session session;
    session.create(opened.model, request.threads).or_throw();
    double error = 0;
    for (const std::string& data_set : data_sets) {
      place = data_set.substr(folder.size() + 1) + ": ";
      error = std::max(error, check_data_set(data_set, opened, session, tolerance));
    }
    result.update({{"passed", true}, {"data_sets", data_sets.size()}, {"error", error}});
  } catch (const UsageError&) {
    throw;
  } catch (const std::runtime_error& failure) {
    result["reason"] = place + failure.what();
  }
  return result;
}

}  // namespace

int verify(const Request& request) {
  if (io::is_file(request.paths[0])) {
    throw UsageError(io::text(
        io::in_quotes(request.paths[0]),
        " is not a case folder. To compare a model with ONNX Runtime, use the pith command of the Python package"));
  }
  Json results = Json::array();
  size_t passed = 0;
  for (const std::string& folder : request.paths) {
    const Json& result = results.emplace_back(check_case(folder, request));
    const bool is_right = result["passed"];
    passed += is_right ? 1 : 0;
    if (!request.json) {
      std::cout << (is_right ? "ok    " : "FAIL  ") << io::printable(folder);
      std::cout << (is_right ? io::text("  (off by at most ", std::setprecision(2), result["error"].get<double>(), ")")
                             : "")
                << '\n'
                << std::flush;
    }
    if (!is_right)
      std::cerr << "error: " << io::printable(folder + ": " + result["reason"].get<std::string>(), true) << '\n';
  }
  if (request.json) {
    print_json({{"passed", passed}, {"failed", results.size() - passed}, {"cases", results}});
  } else {
    std::cout << passed << " passed, " << results.size() - passed << " failed\n";
  }
  return passed == results.size() ? 0 : 1;
}

}  // namespace pith::cli
