// Finds faces in a stream of BGRA frames, and prints their boxes in the frame's pixels.
//
//   pith pack version-RFB-320.onnx -o faces.pith --fit letterbox --scale 1/128 --mean 127/128
//   ffmpeg -i film.mp4 -f rawvideo -pix_fmt bgra - | faces faces.pith 1280 720
//
// The model gives scores [1,N,2] and boxes [1,N,4], with corners from 0 to 1, as UltraFace does.
#include <algorithm>
#include <cstdio>
#include <pith/pith.hpp>
#include <string>
#include <vector>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

namespace {

constexpr float kLeastScore = 0.7F;
constexpr float kMostOverlap = 0.3F;

struct Face {
  float score, left, top, right, bottom;
};

float area(const Face& face) { return std::max(face.right - face.left, 0.0F) * std::max(face.bottom - face.top, 0.0F); }

bool are_the_same(const Face& a, const Face& b) {
  const float shared = area(
      {0, std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right), std::min(a.bottom, b.bottom)});
  return shared > kMostOverlap * (area(a) + area(b) - shared);
}

std::vector<Face> find_faces(const pith::Tensor& scores, const pith::Tensor& boxes, const pith_placement& place) {
  const auto x = [&](float share) { return place.left + share * static_cast<float>(place.input_width) * place.x_step; };
  const auto y = [&](float share) { return place.top + share * static_cast<float>(place.input_height) * place.y_step; };
  std::vector<Face> candidates;
  for (size_t i = 0; i < scores.count() / 2; ++i) {
    const float score = scores.data<float>()[2 * i + 1];
    const float* box = boxes.data<float>() + 4 * i;
    if (score >= kLeastScore) candidates.push_back({score, x(box[0]), y(box[1]), x(box[2]), y(box[3])});
  }
  std::sort(candidates.begin(), candidates.end(), [](const Face& a, const Face& b) { return a.score > b.score; });
  std::vector<Face> faces;
  for (const Face& candidate : candidates) {
    if (std::none_of(faces.begin(), faces.end(), [&](const Face& face) { return are_the_same(face, candidate); }))
      faces.push_back(candidate);
  }
  return faces;
}

void watch(const pith::Model& model, int width, int height) {
  if (width < 1 || height < 1) throw std::invalid_argument("the width and the height must be positive");
  pith::Session session;
  session.create(model).or_throw();
  std::vector<unsigned char> frame(size_t{4} * width * height);
  for (int number = 0; const size_t bytes = std::fread(frame.data(), 1, frame.size(), stdin); ++number) {
    if (bytes < frame.size())
      throw std::runtime_error("the last frame is cut short: are the width and the height right?");
    pith_placement placement;
    session.set_picture(0, {frame.data(), width, height, 0, PITH_PIXELS_BGRA}, &placement).or_throw();
    session.run().or_throw();
    const pith::Tensor scores = session.output(0);
    const pith::Tensor boxes = session.output(1);
    if (scores.data<float>() == nullptr || boxes.data<float>() == nullptr || scores.size(2) != 2 ||
        boxes.count() != 2 * scores.count()) {
      throw std::runtime_error("the model does not give scores [1,N,2] and boxes [1,N,4]");
    }
    for (const Face& face : find_faces(scores, boxes, placement)) {
      std::printf("frame %d: %.2f at (%.0f, %.0f) to (%.0f, %.0f)\n", number, face.score, face.left, face.top,
                  face.right, face.bottom);
    }
  }
}

}  // namespace

#ifdef _WIN32
int wmain(int argc, wchar_t** argv) {
  _setmode(_fileno(stdin), _O_BINARY);
#else
int main(int argc, char** argv) {
#endif
  if (argc != 4) {
    std::fputs("usage: faces MODEL.pith WIDTH HEIGHT < FRAMES\n", stderr);
    return 2;
  }
  try {
    pith::Model model;
    model.open(argv[1]).or_throw();
    watch(model, std::stoi(argv[2]), std::stoi(argv[3]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
