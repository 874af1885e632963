// Runs a sparse model on a scan, and draws the points from above: red where the model's map is above one half.
//
//   birds_eye lidar.pith scan.bin view.ppm
#include <algorithm>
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

// Returns how many points are red.
int draw(const std::vector<float>& points, const pith_voxel_options& settings, const pith::Tensor& map,
         const char* path) {
  if (map.data<float>() == nullptr || map.rank() != 4 || map.count() == 0)
    throw std::runtime_error("the model does not give a map [1,1,H,W]");
  std::vector<char> pixels(size_t{3} * kSide * kSide, '\xFF');
  int marked = 0;
  for (size_t i = 0; i < points.size(); i += settings.columns) {
    const double x = (points[i] - settings.range[0]) / (settings.range[3] - settings.range[0]);
    const double y = (points[i + 1] - settings.range[1]) / (settings.range[4] - settings.range[1]);
    if (!(x >= 0 && x < 1 && y >= 0 && y < 1)) continue;
    const auto cell = [](double share, int64_t cells) {
      return static_cast<int64_t>(share * static_cast<double>(cells));
    };
    const bool is_marked = map.data<float>()[cell(y, map.size(2)) * map.size(3) + cell(x, map.size(3))] > 0.5F;
    std::copy_n(is_marked ? "\xE0\x10\x10" : "\x80\x88\x90", 3,
                &pixels[3 * ((kSide - 1 - cell(y, kSide)) * kSide + cell(x, kSide))]);
    marked += is_marked ? 1 : 0;
  }
  std::ofstream file(path, std::ios::binary);
  file << "P6 " << kSide << ' ' << kSide << " 255\n";
  if (!file.write(pixels.data(), static_cast<std::streamsize>(pixels.size())).flush())
    throw std::runtime_error("cannot write the picture");
  return marked;
}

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
    std::printf("%d points are marked\n", draw(points, *settings, session.output(0), argv[3]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
