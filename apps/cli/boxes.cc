#include "apps/cli/boxes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "apps/cli/table.h"
#include "apps/io/picture.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

class ViewFromAbove {
 public:
  using Colour = std::array<uint8_t, 3>;
  static constexpr double kLongestSide = 1000;  // Pixels.

  ViewFromAbove(std::array<double, 2> low, std::array<double, 2> high)
      : left_(low[0]), top_(high[1]), scale_(kLongestSide / std::max({high[0] - low[0], high[1] - low[1], 1e-3})) {
    const auto pixels = [&](double extent) {
      return extent > 0 ? static_cast<int32_t>(std::fmin(extent * scale_, kLongestSide)) + 1 : 1;
    };
    picture.width = pixels(high[0] - low[0]);
    picture.height = pixels(high[1] - low[1]);
    picture.rgb.assign(size_t{3} * picture.width * picture.height, 255);
  }

  void plot(double x, double y, Colour colour) {
    const double column = (x - left_) * scale_;
    const double row = (top_ - y) * scale_;
    if (column >= 0 && column < picture.width && row >= 0 && row < picture.height)
      std::ranges::copy(colour,
                        &picture.rgb[3 * (static_cast<size_t>(row) * picture.width + static_cast<size_t>(column))]);
  }

  // Its outline, and a stroke from its middle to its front.
  void draw(const Detection& box, Colour colour) {
    const double cosine = std::cos(box.heading);
    const double sine = std::sin(box.heading);
    const auto plot_at = [&](double along, double across) {
      plot(box.x + along * box.length * cosine - across * box.width * sine,
           box.y + along * box.length * sine + across * box.width * cosine, colour);
    };
    const int steps =
        2 * static_cast<int>(std::fmin((std::abs(box.length) + std::abs(box.width)) * scale_, kLongestSide)) + 1;
    for (int step = 0; step <= steps; ++step) {
      const double place = static_cast<double>(step) / steps - 0.5;
      for (const double side : {-0.5, 0.5}) plot_at(place, side), plot_at(side, place);
      plot_at(std::abs(place), 0);
    }
  }

  io::Picture picture;

 private:
  double left_;
  double top_;
  double scale_;
};

}  // namespace

std::optional<std::vector<Detection>> find_boxes(const Session& session) {
  const Tensor numbers = session.output("boxes");
  const Tensor scores = session.output("scores");
  const Tensor labels = session.output("labels");
  if (numbers.rank() != 2 || numbers.size(1) < 7 || scores.shape() != Sizes{numbers.size(0)} ||
      labels.shape() != scores.shape())
    return {};
  std::vector<Detection> boxes;
  for (size_t i = 0; i < scores.count(); ++i) {
    const auto at = [&](size_t column) { return io::element_at(*numbers.get(), i * numbers.size(1) + column); };
    boxes.push_back({at(0), at(1), at(2), at(3), at(4), at(5), at(6), io::element_at(*scores.get(), i),
                     io::element_at(*labels.get(), i)});
  }
  return boxes;
}

void print_boxes(std::span<const Detection> boxes, size_t most, const std::vector<std::string>& labels) {
  std::vector<Row> rows = {{"score", "label", "x", "y", "z", "length", "width", "height", "heading"}};
  for (const Detection& box : boxes.first(std::min(most, boxes.size()))) {
    const bool is_named = box.label >= 0 && box.label < static_cast<double>(labels.size());
    Row& row = rows.emplace_back(
        Row{fixed(box.score, 2), is_named ? labels[static_cast<size_t>(box.label)] : io::text(box.label)});
    for (const double number : {box.x, box.y, box.z, box.length, box.width, box.height, box.heading})
      row.push_back(fixed(number, 2));
  }
  std::cout << boxes.size() << (boxes.size() == 1 ? " box\n" : " boxes\n");
  if (!boxes.empty()) print_table(rows, "rlrrrrrrr");
}

std::string draw_from_above(const io::Array& points, const pith_voxel_options* voxels,
                            std::span<const Detection> boxes) {
  constexpr ViewFromAbove::Colour kByLabel[] = {
      {224, 16, 16}, {16, 96, 224}, {16, 160, 48}, {224, 128, 0}, {160, 32, 192}};
  const pith_tensor values = points.view();
  const auto columns = static_cast<size_t>(points.shape[1]);
  if (columns < 2) io::fail("--view needs points with an x and a y");
  std::array<double, 2> low = {HUGE_VAL, HUGE_VAL};
  std::array<double, 2> high = {-HUGE_VAL, -HUGE_VAL};
  for (size_t axis = 0; axis < 2; ++axis) {
    for (size_t i = axis; i < values.count; i += columns) {
      if (const double value = io::element_at(values, i); std::isfinite(value))
        low[axis] = std::min(low[axis], value), high[axis] = std::max(high[axis], value);
    }
    if (voxels != nullptr) low[axis] = voxels->range[axis], high[axis] = voxels->range[axis + 3];
  }
  ViewFromAbove view(low, high);
  for (size_t i = 0; i < values.count; i += columns)
    view.plot(io::element_at(values, i), io::element_at(values, i + 1), {112, 120, 128});
  for (const Detection& box : boxes)
    view.draw(box, kByLabel[static_cast<size_t>(std::fmin(std::abs(box.label), 1e6)) % std::size(kByLabel)]);
  return io::write_png(view.picture);
}

}  // namespace pith::cli
