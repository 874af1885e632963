// Prints the lines of text in a photo, with PaddleOCR's detector and reader. docs/pictures.md has the commands.
//
//   read_text det.pith rec.pith photo.jpg
#include <cstdio>
#include <memory>
#include <pith/pith.hpp>

#include "paddle.h"

#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: read_text DETECTOR.pith READER.pith PHOTO");
  pith_picture photo = {nullptr, 0, 0, 0, PITH_PIXELS_RGB};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(stbi_load(argv[3], &photo.width, &photo.height, nullptr, 3),
                                                         stbi_image_free);
  if (!pixels) throw std::runtime_error(std::string("cannot read the photo: ") + stbi_failure_reason());
  photo.top_row = pixels.get();

  pith::Model detector_model;
  pith::Model reader_model;
  pith::Session detector;
  pith::Session reader;
  detector_model.open(argv[1]).or_throw();
  reader_model.open(argv[2]).or_throw();
  detector.create(detector_model).or_throw();
  reader.create(reader_model).or_throw();
  const std::vector<std::string> alphabet = paddle::alphabet_of(reader_model);

  pith_mapping to_photo;
  detector.draw_picture(0, photo, {}, &to_photo).or_throw();
  detector.run().or_throw();
  for (paddle::Corners corners : paddle::find_lines(detector.output(0))) {
    for (pith_point& corner : corners) corner = pith_map_point(&to_photo, corner);
    pith_drawing line = {};
    line.corners = corners.data();
    reader.draw_picture(0, photo, line).or_throw();
    reader.run().or_throw();
    const std::string text = paddle::spell(reader.output(0), alphabet);
    if (!text.empty()) std::printf("(%.0f, %.0f) %s\n", corners[0].x, corners[0].y, text.c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
