#include "converter/api/options.h"

#include <pith/pack.h>

#include <cmath>
#include <locale>
#include <sstream>

#include "converter/api/suggest.h"
#include "converter/onnx/tensor.h"

namespace pith::converter {
namespace {

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= list.size();) {
    const size_t end = std::min(list.find(separator, start), list.size());
    parts.emplace_back(list.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

template <typename T>
T parse(const std::string& digits) {
  std::istringstream stream(digits);
  stream.imbue(std::locale::classic());
  T number{};
  if (!(stream >> number) || !(stream >> std::ws).eof()) bad_option(in_quotes(digits), " is not a number");
  return number;
}

// Also takes a fraction, such as 1/255.
float parse_real(std::string_view value, float least = -HUGE_VALF, float most = HUGE_VALF) {
  const std::vector<std::string> parts = split(value, '/');
  const auto number = static_cast<float>(parts.size() == 2 ? parse<double>(parts[0]) / parse<double>(parts[1])
                                                           : parse<double>(std::string(value)));
  if (!std::isfinite(number) || number < least || number > most) bad_option(in_quotes(value), " is out of range");
  return number;
}

std::vector<float> parse_reals(std::string_view value, size_t count, float least) {
  std::vector<float> numbers;
  for (const std::string& part : split(value, ',')) numbers.push_back(parse_real(part, least));
  if (numbers.size() != count) bad_option("it takes ", count, " numbers");
  return numbers;
}

std::vector<float> parse_channels(std::string_view value, float least) {
  if (value.find(',') != std::string_view::npos) return parse_reals(value, 3, least);
  return std::vector<float>(3, parse_real(value, least));
}

size_t parse_choice(std::string_view value, std::initializer_list<std::string_view> choices) {
  const auto* place = std::ranges::find(choices, value);
  if (place == choices.end()) bad_option(in_quotes(value), " is not one of the choices", suggestion(value, choices));
  return static_cast<size_t>(place - choices.begin());
}

void set_shape(Options& options, std::string_view value) {
  const size_t equals = value.rfind('=');
  if (equals == std::string_view::npos) bad_option("the input's name is missing");
  Shape shape;
  const std::string_view sizes = value.substr(equals + 1);
  for (const std::string& size : sizes.empty() ? std::vector<std::string>() : split(sizes, ',')) {
    if (shape.rank == runtime::kMaxRank) bad_option("it has more than ", runtime::kMaxRank, " sizes");
    shape.push_back(size == "?" ? -1 : parse<int64_t>(size));
    if (shape.back() < -1 || !shape.is_possible()) bad_option(in_quotes(size), " is out of range");
  }
  options.shapes[std::string(value.substr(0, equals))] = shape;
}

void set_metadata(Options& options, std::string_view value) {
  const size_t equals = value.find('=');
  if (equals == std::string_view::npos || equals == 0) bad_option("the key is missing");
  options.metadata[std::string(value.substr(0, equals))] = value.substr(equals + 1);
}

void set_labels(Options& options, std::string_view path) {
  onnx::Files files;
  std::string_view lines = files.read(std::string(path));
  if (lines.find('\0') != std::string_view::npos) bad_option(in_quotes(path), " is not UTF-8 text: save it as UTF-8");
  if (lines.starts_with("\xEF\xBB\xBF")) lines.remove_prefix(3);
  options.labels = split(lines, lines.find('\n') != std::string_view::npos ? '\n' : '\r');
  for (std::string& label : options.labels) label.erase(label.find_last_not_of(" \t\r") + 1);
  while (!options.labels.empty() && options.labels.back().empty()) options.labels.pop_back();
  if (options.labels.empty()) bad_option(in_quotes(path), " has no labels");
}

void set_encodings(Options& options, std::string_view path) {
  onnx::Files files;
  const std::string_view json = files.read(options.encodings_path = path);
  try {
    options.encodings = onnx::parse_encodings(json);
  } catch (const Failure& failure) {
    throw Failure(failure.status(), text(in_quotes(path), ": ", failure.what()));
  }
}

format::PictureT& picture(Options& options) {
  if (!options.picture)
    options.picture = {.scale = 1.0F / 255, .mean = {0, 0, 0}, .deviation = {1, 1, 1}, .crop_fraction = 1};
  return *options.picture;
}

format::VoxelsT& voxels(Options& options) { return options.voxels ? *options.voxels : options.voxels.emplace(); }

int32_t parse_count(std::string_view value, int32_t least = 1) {
  const auto count = parse<int32_t>(std::string(value));
  if (count < least) bad_option("it must be at least ", least);
  return count;
}

uint64_t parse_bytes(std::string_view value) {
  uint64_t bytes = 0;
  if (pith_parse_bytes(std::string(value).c_str(), &bytes) == 0)
    bad_option(in_quotes(value), " is not a number of bytes, kB, MB or GB");
  return bytes;
}

void set_grid(Options& options, std::string_view value) {
  const std::vector<std::string> sizes = split(value, ',');
  if (sizes.size() != 3) bad_option("it takes 3 numbers");
  options.grid = {parse_count(sizes[0]), parse_count(sizes[1]), parse_count(sizes[2])};
}

void set_block(Options& options, std::string_view value) {
  const std::vector<std::string> sizes = split(value, 'x');
  if (sizes.size() != 2) bad_option("it takes two numbers with an x between them");
  options.block = {parse_count(sizes[0]), parse_count(sizes[1])};
  if (std::max(options.block->rows, options.block->columns) > 128) bad_option("a side can be at most 128");
}

void set_point_range(Options& options, std::string_view value) {
  const std::vector<float>& range = voxels(options).range = parse_reals(value, 6, -HUGE_VALF);
  if (range[0] >= range[3] || range[1] >= range[4] || range[2] >= range[5])
    bad_option("the three lowest come first, then the three highest");
}

void set_calibration(Options& options, std::string_view folder) {
  if (folder.empty()) bad_option("the folder's name is empty");
  options.calibration.source = folder;
}

void set_ranges(Options& options, std::string_view value) {
  const size_t choice = parse_choice(value, {"minmax", "mse", "auto"});
  options.calibration.method = choice < 2 ? std::optional(static_cast<RangeMethod>(choice)) : std::nullopt;
}

void set_max_error(Options& options, std::string_view value) {
  const bool is_percent = value.ends_with('%');
  const float number = parse_real(value.substr(0, value.size() - (is_percent ? 1 : 0)), 0);
  if (!is_percent && number > 1) bad_option("it is a share, from 0 to 1: write ", value, "% for a percentage");
  options.calibration.max_error = is_percent ? number / 100 : number;
}

constexpr float kAboveZero = 1e-30F;

struct Option {
  pith_pack_option description;
  void (*set)(Options&, std::string_view);
};

constexpr Option kOptions[] = {
    {{"shape", "NAME=1,3,224,224", "Fix an input's sizes; ? leaves one free", 1}, set_shape},
    {{"outputs", "A,B", "Cut the graph at these tensors", 0},
     [](Options& o, std::string_view v) { o.outputs = split(v, ','); }},
    {{"feed", "NAME", "Keep an input that has a default value, though it is among the weights", 1},
     [](Options& o, std::string_view v) { o.fed_inputs.emplace_back(v); }},
    {{"custom", "DOMAIN.NAME", "Keep this operator's nodes, for the app to run", 1},
     [](Options& o, std::string_view v) { o.custom_operators.add(v); }},
    {{"meta", "KEY=VALUE", "Add to the metadata that an app can read", 1}, set_metadata},
    {{"labels", "FILE", "Store class names, one on each line", 0}, set_labels},
    {{"fit", "stretch|crop|letterbox|top-left", "How a picture of another size fills the input (default: stretch)", 0},
     [](Options& o, std::string_view v) {
       picture(o).fit = static_cast<format::Fit>(parse_choice(v, {"stretch", "crop", "letterbox", "top-left"}));
     }},
    {{"width", "N", "A picture's width, if the model leaves it free; alone, it keeps the proportions", 0},
     [](Options& o, std::string_view v) { picture(o).width = parse_count(v); }},
    {{"height", "N", "A picture's height, likewise", 0},
     [](Options& o, std::string_view v) { picture(o).height = parse_count(v); }},
    {{"shortest-side", "N", "Enlarge a picture that has a shorter side", 0},
     [](Options& o, std::string_view v) { picture(o).shortest_side = parse_count(v); }},
    {{"longest-side", "N", "Shrink a picture that has a longer side", 0},
     [](Options& o, std::string_view v) { picture(o).longest_side = parse_count(v); }},
    {{"multiple", "32", "Round a picture's free sizes to a multiple of this", 0},
     [](Options& o, std::string_view v) { picture(o).multiple = parse_count(v); }},
    {{"least-width", "N", "Widen the input to this, for a narrower picture", 0},
     [](Options& o, std::string_view v) { picture(o).least_width = parse_count(v); }},
    {{"channels", "rgb|bgr", "The order of colours that the model takes (default: rgb)", 0},
     [](Options& o, std::string_view v) { picture(o).bgr = parse_choice(v, {"rgb", "bgr"}) == 1; }},
    {{"scale", "1/255", "What a pixel is multiplied by first (default: 1/255)", 0},
     [](Options& o, std::string_view v) { picture(o).scale = parse_real(v, kAboveZero); }},
    {{"mean", "0.485,0.456,0.406", "What is then subtracted from each channel (default: 0)", 0},
     [](Options& o, std::string_view v) { picture(o).mean = parse_channels(v, -HUGE_VALF); }},
    {{"std", "0.229,0.224,0.225", "The deviation that each channel is then divided by (default: 1)", 0},
     [](Options& o, std::string_view v) { picture(o).deviation = parse_channels(v, kAboveZero); }},
    {{"margin", "0..255", "The grey level of a letterbox's margins (default: 0)", 0},
     [](Options& o, std::string_view v) { picture(o).margin = parse_real(v, 0, 255); }},
    {{"crop-fraction", "0.875", "How much of the shorter side a crop keeps (default: 1)", 0},
     [](Options& o, std::string_view v) { picture(o).crop_fraction = parse_real(v, kAboveZero, 1); }},
    {{"sparse", "auto|on|off", "Whether pruned layers get the sparse kernel (default: where it is quicker)", 0},
     [](Options& o, std::string_view v) {
       o.sparse = static_cast<SparseMode>(parse_choice(v, {"auto", "on", "off"}));
     }},
    {{"sparsity-threshold", "0.8",
      "Store weights as blocks if this share is zero (default: if that makes them smaller)", 0},
     [](Options& o, std::string_view v) { o.sparsity_threshold = parse_real(v, 0, 1); }},
    {{"block", "4x1", "The block's outputs by inputs (default: found for each layer)", 0}, set_block},
    {{"encodings", "FILE", "Quantize the model as this file of AIMET's says", 0}, set_encodings},
    {{"calibrate", "FOLDER", "Make the model int8, from these samples: pictures, .npy, .npz or point clouds", 0},
     set_calibration},
    {{"ranges", "auto|minmax|mse", "How --calibrate chooses ranges (default: both are tried)", 0}, set_ranges},
    {{"max-error", "5%", "--calibrate keeps layers in float until the error is at most this (default: 5%)", 0},
     set_max_error},
    {{"weights", "fp32|fp16|int8|int4", "Keep float weights in fewer bits, in the file and in memory (default: fp32)",
      0},
     [](Options& o, std::string_view v) {
       o.weights = static_cast<WeightFormat>(parse_choice(v, {"fp32", "fp16", "int8", "int4"}));
     }},
    {{"winograd", "auto|off", "off keeps 3x3 layers direct: slower, but in less memory (default: auto)", 0},
     [](Options& o, std::string_view v) { o.winograd = parse_choice(v, {"auto", "off", "on"}) != 1; }},
    {{"activation-bytes", "128MB",
      "The memory that a run should stay within, unless the app says otherwise; 0 is no limit", 0},
     [](Options& o, std::string_view v) { o.activation_bytes = parse_bytes(v); }},
    {{"grid", "41,1440,1440", "Replace the grid of a sparse model's first layer", 0}, set_grid},
    {{"voxel-size", "X,Y,Z", "The size of a voxel, for feeding points to a sparse model", 0},
     [](Options& o, std::string_view v) { voxels(o).size = parse_reals(v, 3, kAboveZero); }},
    {{"point-range", "X0,Y0,Z0,X1,Y1,Z1", "The box whose points are kept", 0}, set_point_range},
    {{"max-points", "N", "The points that a voxel keeps", 0},
     [](Options& o, std::string_view v) { voxels(o).max_points = parse_count(v); }},
    {{"max-voxels", "N", "The voxels that a scan keeps", 0},
     [](Options& o, std::string_view v) { voxels(o).max_voxels = parse_count(v); }},
    {{"point-columns", "N", "The floats of each point in a scan: 4 for KITTI, 5 for nuScenes", 0},
     [](Options& o, std::string_view v) { voxels(o).columns = parse_count(v, 3); }},
    {{"voxel-order", "zyx|xyz", "The order of the coordinates that the model takes (default: zyx)", 0},
     [](Options& o, std::string_view v) { voxels(o).xyz = parse_choice(v, {"zyx", "xyz"}) == 1; }},
};

}  // namespace

void Options::check() const {
  if (!calibration.is_wanted() && (calibration.method || calibration.max_error))
    bad_option(calibration.method ? "--ranges" : "--max-error", " needs --calibrate");
  if (calibration.is_wanted() && !encodings_path.empty())
    bad_option("--calibrate and --encodings both say how to quantize the model: give one");
  if (calibration.is_wanted() && calibration.samples.feed == nullptr)
    bad_option("the library reads no folder: give it the samples with pith_packer_set_samples");
  if (!voxels) return;
  const std::pair<const char*, bool> needed[] = {{"voxel-size", voxels->size.empty()},
                                                 {"point-range", voxels->range.empty()},
                                                 {"max-points", voxels->max_points == 0},
                                                 {"max-voxels", voxels->max_voxels == 0},
                                                 {"point-columns", voxels->columns == 0}};
  std::string missing;
  for (const auto& [name, is_missing] : needed)
    missing += is_missing ? text(missing.empty() ? "--" : ", --", name) : "";
  if (!missing.empty()) bad_option("the voxel settings also need ", missing);
}

void Options::set(std::string_view name, std::string_view value) {
  const Option* option =
      std::ranges::find_if(kOptions, [&](const Option& known) { return name == known.description.name; });
  if (option == std::end(kOptions)) {
    std::vector<std::string_view> known(std::size(kOptions));
    std::ranges::transform(kOptions, known.begin(), [](const Option& other) { return other.description.name; });
    bad_option("there is no option ", in_quotes(name), suggestion(name, known));
  }
  try {
    option->set(*this, value);
  } catch (const Failure& failure) {
    throw Failure(failure.status(), text("--", name, " ", option->description.syntax, ": ", failure.what()));
  }
}

}  // namespace pith::converter

const pith_pack_option* pith_pack_option_at(size_t index) {
  return index < std::size(pith::converter::kOptions) ? &pith::converter::kOptions[index].description : nullptr;
}

int32_t pith_parse_bytes(const char* text, uint64_t* bytes) {
  const std::map<std::string, double> units = {{"", 1},         {"B", 1},        {"K", 1e3},     {"KB", 1e3},
                                               {"M", 1e6},      {"MB", 1e6},     {"G", 1e9},     {"GB", 1e9},
                                               {"KIB", 0x1p10}, {"MIB", 0x1p20}, {"GIB", 0x1p30}};
  if (text == nullptr || bytes == nullptr) return 0;
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double number = -1;
  std::string unit;
  if (!(stream >> number)) return 0;
  for (char letter = 0; stream >> letter;) unit += std::toupper(letter, std::locale::classic());
  if (!units.contains(unit) || !(number >= 0 && number * units.at(unit) < 0x1p62)) return 0;
  *bytes = static_cast<uint64_t>(std::ceil(number * units.at(unit)));
  return 1;
}
