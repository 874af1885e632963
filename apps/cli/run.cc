#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "apps/cli/boxes.h"
#include "apps/cli/inputs.h"
#include "apps/cli/made_up.h"
#include "apps/cli/model.h"
#include "apps/cli/table.h"
#include "apps/io/npy.h"
#include "apps/io/platform/system.h"
#include "apps/io/scan.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

std::vector<std::string> read_labels(const Request& request, const Model& model) {
  std::vector<std::string> labels;
  if (request.labels.empty()) {
    for (size_t i = 0; i < model.label_count(); ++i) labels.emplace_back(model.label(i));
    return labels;
  }
  const std::string contents = io::read_file(request.labels);
  try {
    labels = io::lines_of(contents);
    if (labels.empty()) io::fail("it has no labels");
  } catch (const std::runtime_error& error) {
    io::fail(io::in_quotes(request.labels), ": ", error.what());
  }
  if (const auto label = std::ranges::find_if_not(labels, io::is_utf8); label != labels.end()) {
    std::cerr << "warning: " << io::in_quotes(request.labels) << ": line " << label - labels.begin() + 1
              << " is not UTF-8: save the file as UTF-8\n";
  }
  return labels;
}

// The number of classes, if the tensor is [classes] or [batch, classes], give or take axes of size 1. Otherwise zero.
size_t class_count(const pith_tensor& tensor) {
  if (!io::is_float(tensor.type) || tensor.rank == 0 || tensor.count == 0) return 0;
  const auto sizes = io::shape_of(tensor).subspan(tensor.rank > 1 ? 1 : 0);
  const auto wide = std::ranges::count_if(sizes, [](int64_t size) { return size > 1; });
  return wide == 1 ? static_cast<size_t>(std::ranges::max(sizes)) : 0;
}

// Scores that are not all between 0 and 1 are taken as logits.
void to_probabilities(std::vector<double>& scores) {
  if (std::ranges::all_of(scores, [](double score) { return score >= 0 && score <= 1; })) return;
  const double top = std::ranges::max(scores);
  for (double& score : scores) score = std::exp(score - top);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
}

void print_top(const pith_tensor& tensor, size_t first, size_t top, const std::vector<std::string>& labels) {
  std::vector<double> scores(class_count(tensor));
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = io::element_at(tensor, first + i);
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return std::isnan(scores[i]) ? -HUGE_VAL : scores[i]; });
  to_probabilities(scores);
  std::vector<Row> rows;
  for (const size_t i : std::span(order).first(std::min(top, order.size()))) {
    rows.push_back({fixed(100 * scores[i], 1) + "%", i < labels.size() ? labels[i] : "", io::text("(class ", i, ")")});
  }
  print_table(rows, "rll");
}

void print_elements(const pith_tensor& tensor) {
  constexpr size_t kShown = 8;
  std::cout << ' ';
  for (size_t i = 0; i < std::min(kShown, tensor.count); ++i) {
    std::cout << ' '
              << (tensor.type == PITH_INT64 ? io::text(static_cast<const int64_t*>(tensor.data)[i])
                                            : io::text(io::element_at(tensor, i)));
  }
  std::cout << (tensor.count > kShown ? " ...\n" : "\n");
}

using NamedTensors = std::vector<std::pair<const char*, pith_tensor>>;

// Returns the paths.
std::vector<std::string> write_tensors(const NamedTensors& tensors, const std::string& folder) {
  io::make_folder(folder);
  std::set<std::string> taken;  // In lower case, because some file systems ignore it.
  const auto claim = [&](std::string name) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    return taken.insert(name).second;
  };
  std::vector<std::string> paths;
  for (const auto& [port, tensor] : tensors) {
    std::string name = io::safe_file_name(port);
    while (!claim(name)) name += io::text("_", paths.size());
    io::write_file(paths.emplace_back(io::text(folder, "/", name, ".npy")), io::write_npy(tensor));
  }
  return paths;
}

GivenInputs set_or_make_up(const Model& model, Session& session, const Request& request) {
  GivenInputs given = set_inputs(model, session, request);
  const std::string advice = request.dims.empty() ? "" : make_up_inputs(model, session, request.dims);
  if (!advice.empty()) std::cerr << "note: " << advice << '\n';
  return given;
}

// A recipe that leaves a photo's sizes as they come is the usual reason why the layers' sizes disagree.
void run_or_advise(const Model& model, Session& session, const GivenInputs& given) {
  const Status status = session.run();
  const pith_picture_sizes* sizes = pith_model_picture_sizes(model.get());
  const pith_port* port = model.input(0);
  if (status.code() == PITH_BAD_INPUT && given.has_picture && (sizes == nullptr || sizes->multiple == 0) &&
      port != nullptr && port->rank >= 3 && port->shape[port->rank - 2] < 0)
    io::fail(status.message(),
             "\nIf the picture's sizes must be multiples of a number, pack the model with --multiple, "
             "such as --multiple 32 --longest-side 960");
  status.or_throw();
}

}  // namespace

int save_inputs(const Request& request) {
  const std::vector<std::string> named = named_inputs(request.inputs);
  const OpenModel opened(request.model, request, named);
  const Model& model = opened.model;
  Session session;
  session.create(model).or_throw();
  set_or_make_up(model, session, request);
  NamedTensors inputs;
  for (size_t i = 0; const pith_port* port = any_input(model.get(), i); ++i) {
    if (i < model.input_count() ? session.has_input(i) : std::ranges::count(named, port->name) > 0)
      inputs.emplace_back(port->name, input_of(session, i));
  }
  const std::vector<std::string> paths = write_tensors(inputs, request.output);
  nlohmann::ordered_json files = nlohmann::ordered_json::object();
  for (size_t i = 0; const auto& [name, tensor] : inputs) {
    files[name] = paths[i++].substr(request.output.size() + 1);
    if (!request.json)
      std::cout << io::printable(name) << ": " << pith_type_name(tensor.type) << ' '
                << io::shape_text(io::shape_of(tensor)) << '\n';
  }
  if (request.json) print_json(files);
  return 0;
}

int run(const Request& request) {
  const OpenModel opened(request.model, request, named_inputs(request.inputs));
  const Model& model = opened.model;
  const std::vector<std::string> labels = read_labels(request, model);
  Session session = session_for(model, request);
  const GivenInputs given = set_or_make_up(model, session, request);
  if (!request.view.empty() && (given.scan.shape.empty() || !has_extension(request.view, ".png")))
    throw UsageError("--view takes a .png file to write, and a scan among the inputs");
  for (size_t i = 0; i < model.input_count(); ++i) {
    if (!session.has_input(i))
      io::fail("input ", io::in_quotes(model.input(i)->name), " (", describe(*model.input(i)),
               ") is missing: give it with -i");
  }
  run_or_advise(model, session, given);
  note_missed_budget(session, request);
  NamedTensors outputs;
  for (size_t i = 0; i < model.output_count(); ++i)
    outputs.emplace_back(model.output(i)->name, *session.output(i).get());
  if (!request.output.empty()) write_tensors(outputs, request.output);

  const std::optional<std::vector<Detection>> boxes = given.scan.shape.empty() ? std::nullopt : find_boxes(session);
  if (!request.view.empty())
    io::write_file(request.view, draw_from_above(given.scan, pith_model_voxel_options(model.get()),
                                                 boxes.value_or(std::vector<Detection>())));

  const bool classifies = !boxes && (given.has_picture || request.top > 0 || !labels.empty());
  for (size_t i = 0; i < model.output_count(); ++i) {
    const pith_tensor& tensor = *session.output(i).get();
    std::cout << io::printable(model.output(i)->name) << ": " << pith_type_name(tensor.type) << ' '
              << io::shape_text(io::shape_of(tensor)) << '\n';
    const size_t classes = classifies ? class_count(tensor) : 0;
    if (classes == 0) print_elements(tensor);
    const bool labels_fit = labels.size() == classes;
    if (classes > 0 && !labels.empty() && !labels_fit)
      std::cerr << "warning: " << labels.size() << " labels do not fit " << classes << " classes, so none is shown\n";
    for (size_t first = 0; classes > 0 && first < tensor.count; first += classes) {
      if (first > 0) std::cout << '\n';
      print_top(tensor, first, request.top > 0 ? request.top : 5, labels_fit ? labels : std::vector<std::string>());
    }
  }
  if (boxes) print_boxes(*boxes, request.top > 0 ? request.top : boxes->size(), labels);
  return 0;
}

int save_points(const Request& request) {
  const bool is_array = has_extension(request.output, ".npy");
  if (!is_array && !has_extension(request.output, ".bin")) throw UsageError("-o takes a .bin or an .npy file");
  if (io::is_same_file(request.output, request.model)) throw UsageError("-o would replace the scan: name another file");
  const std::string contents = io::read_file(request.model);
  io::Array points;
  try {
    points = io::read_scan(contents, io::scan_format(contents, extension_of(request.model)), {request.fields});
  } catch (const std::runtime_error& error) {
    io::fail(io::in_quotes(request.model), ": ", error.what());
  }
  io::write_file(request.output,
                 is_array ? io::write_npy(points.view()) : std::string(points.bytes.begin(), points.bytes.end()));
  std::cout << points.shape[0] << " points of " << points.shape[1] << " columns\n";
  return 0;
}

}  // namespace pith::cli
