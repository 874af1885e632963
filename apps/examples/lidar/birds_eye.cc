// Runs a detector on a scan, prints its boxes, and draws them over the points from above.
//
//   birds_eye lidar.pith scan.bin view.ppm
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <pith/pith.hpp>
#include <vector>

namespace {

constexpr int kSide = 512;

std::vector<float> read_scan(const char* path, size_t columns) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const auto bytes = static_cast<size_t>(file.tellg());
  if (!file || bytes % (columns * sizeof(float)) != 0)
    throw std::runtime_error("the scan is missing, or has other columns than the model's");
  std::vector<float> points(bytes / sizeof(float));
  file.seekg(0).read(reinterpret_cast<char*>(points.data()), static_cast<std::streamsize>(bytes));
  return points;
}

class View {
 public:
  explicit View(const pith_voxel_options& settings)
      : range_(settings.range), pixels_(size_t{3} * kSide * kSide, '\xFF') {}

  void plot(double x, double y, const char* colour) {
    const double column = (x - range_[0]) / (range_[3] - range_[0]) * kSide;
    const double row = (range_[4] - y) / (range_[4] - range_[1]) * kSide;
    if (column >= 0 && column < kSide && row >= 0 && row < kSide)
      std::copy_n(colour, 3, &pixels_[3 * (static_cast<size_t>(row) * kSide + static_cast<size_t>(column))]);
  }

  // x, y, z, length, width, height, heading
  void outline(const float* box) {
    constexpr int kSteps = 200;
    const auto plot_at = [&](double along, double across) {
      plot(box[0] + along * box[3] * std::cos(box[6]) - across * box[4] * std::sin(box[6]),
           box[1] + along * box[3] * std::sin(box[6]) + across * box[4] * std::cos(box[6]), "\xE0\x10\x10");
    };
    for (int step = 0; step <= kSteps; ++step) {
      const double place = static_cast<double>(step) / kSteps - 0.5;
      for (const double side : {-0.5, 0.5}) plot_at(place, side), plot_at(side, place);
    }
  }

  void save(const char* path) const {
    std::ofstream file(path, std::ios::binary);
    file << "P6 " << kSide << ' ' << kSide << " 255\n";
    if (!file.write(pixels_.data(), static_cast<std::streamsize>(pixels_.size())).flush())
      throw std::runtime_error("cannot write the picture");
  }

 private:
  const float* range_;
  std::vector<char> pixels_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: birds_eye MODEL.pith SCAN.bin PICTURE.ppm\n", stderr);
    return 2;
  }
  try {
    pith::Model model;
    pith::Session session;
    model.open(argv[1]).or_throw();
    session.create(model).or_throw();
    const pith_voxel_options* settings = pith_model_voxel_options(model.get());
    if (settings == nullptr || settings->columns < 3)
      throw std::runtime_error("the model was packed without voxel settings");

    const std::vector<float> points = read_scan(argv[2], settings->columns);
    session.set_points(points.data(), points.size() / settings->columns).or_throw();
    session.run().or_throw();
    const pith::Tensor boxes = session.output("boxes");
    const pith::Tensor scores = session.output("scores");
    if (boxes.data<float>() == nullptr || scores.data<float>() == nullptr || boxes.size(1) < 7 ||
        scores.shape() != pith::Sizes{boxes.size(0)})
      throw std::runtime_error("the model does not give boxes [N,7] and scores [N]");

    View view(*settings);
    for (size_t i = 0; i < points.size(); i += settings->columns) view.plot(points[i], points[i + 1], "\x80\x88\x90");
    for (size_t i = 0; i < scores.count(); ++i) {
      const float* box = boxes.data<float>() + i * boxes.size(1);
      std::printf("%.2f at %.1f %.1f heading %.2f\n", scores.data<float>()[i], box[0], box[1], box[6]);
      view.outline(box);
    }
    view.save(argv[3]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
