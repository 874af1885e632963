#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

// Gives its input back.
Loaded mirror(const Shape& shape, const std::vector<std::pair<const char*, const char*>>& flags = {}) {
  TestGraph g;
  g.output(g.input(shape));
  converter::Options options;
  options.set("scale", "1");
  for (const auto& [name, value] : flags) options.set(name, value);
  return Loaded(g.pack(options));
}

void check_drawn(Loaded& loaded, const pith_picture& picture, const std::vector<double>& expected,
                 pith_placement* placement = nullptr) {
  require_ok(loaded.session.set_picture(0, picture, placement));
  require_ok(loaded.session.run());
  check_close(loaded.floats(), expected, 1e-4);
}

TEST_CASE("every pixel format and row stride gives the same planes") {
  Loaded loaded = mirror({1, 3, 2, 1});
  const std::vector<double> planes = {1, 4, 2, 5, 3, 6};
  const uint8_t rgb[] = {1, 2, 3, 4, 5, 6};
  const uint8_t bgr_with_gap[] = {3, 2, 1, 99, 99, 6, 5, 4};
  const uint8_t rgba[] = {1, 2, 3, 0, 4, 5, 6, 255};
  const uint8_t bottom_up_bgra[] = {6, 5, 4, 9, 3, 2, 1, 9};
  check_drawn(loaded, {rgb, 1, 2, 0, PITH_PIXELS_RGB}, planes);
  check_drawn(loaded, {bgr_with_gap, 1, 2, 5, PITH_PIXELS_BGR}, planes);
  check_drawn(loaded, {rgba, 1, 2, 4, PITH_PIXELS_RGBA}, planes);
  check_drawn(loaded, {bottom_up_bgra + 4, 1, 2, -4, PITH_PIXELS_BGRA}, planes);
  check_drawn(loaded, {rgb, 1, 2, 0, PITH_PIXELS_GREY}, {1, 2, 1, 2, 1, 2});
  check_fails(loaded.session.set_picture(0, {rgb, 1, 2, 2, PITH_PIXELS_RGB}), PITH_BAD_INPUT, "more than the stride");
}

TEST_CASE("stored settings order, scale and shift the channels") {
  const uint8_t rgb[] = {110, 60, 20, 30, 20, 10};
  Loaded wide = mirror({1, 2, 4, 3}, {{"channels", "bgr"}, {"scale", "1/10"}, {"mean", "1,2,3"}, {"std", "1,2,4"}});
  std::vector<double> expected;
  for (int i = 0; i < 8; ++i) expected.insert(expected.end(), {1, 2, 2});
  check_drawn(wide, {rgb, 1, 1, 0, PITH_PIXELS_RGB}, expected);
}

TEST_CASE("a crop takes the middle, and a letterbox adds margins") {
  const uint8_t row[] = {10, 20, 30, 40, 10, 20, 30, 40};
  pith_placement placement = {};
  Loaded cropped = mirror({1, 1, 2, 2}, {{"fit", "crop"}});
  check_drawn(cropped, {row, 4, 2, 0, PITH_PIXELS_GREY}, {20, 30, 20, 30}, &placement);
  CHECK(placement.left == 1);
  Loaded boxed = mirror({1, 1, 4, 4}, {{"fit", "letterbox"}, {"margin", "7"}});
  check_drawn(boxed, {row, 4, 2, 0, PITH_PIXELS_GREY}, {7, 7, 7, 7, 10, 20, 30, 40, 10, 20, 30, 40, 7, 7, 7, 7},
              &placement);
  CHECK(placement.top == -1);
  CHECK(placement.y_step == 1);
}

TEST_CASE("an input that is no picture says so") {
  const uint8_t pixel = 0;
  check_fails(mirror({1, 10}).session.set_picture(0, {&pixel, 1, 1, 0, PITH_PIXELS_GREY}), PITH_BAD_INPUT,
              "does not take one picture");
}

}  // namespace

}  // namespace pith::tests
