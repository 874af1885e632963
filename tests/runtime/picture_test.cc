#include "kernels/tensor/picture.h"

#include "tests/support/graphs.h"
#include "tests/support/machines.h"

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

std::vector<int64_t> drawn_shape(Loaded& loaded, int32_t width, int32_t height, const pith_drawing& drawing = {}) {
  const std::vector<uint8_t> pixels(static_cast<size_t>(width) * height);
  require_ok(loaded.session.draw_picture(0, {pixels.data(), width, height, 0, PITH_PIXELS_GREY}, drawing));
  pith_tensor input = {};
  REQUIRE(pith_session_get_input(loaded.session.get(), 0, &input, nullptr) == PITH_OK);
  return {input.shape + 2, input.shape + 4};
}

void check_near(const std::vector<float>& actual, const std::vector<double>& expected, double absolute) {
  check_close(actual, expected, absolute);
}

std::vector<float> input_floats(Loaded& loaded) {
  require_ok(loaded.session.run());
  return loaded.floats();
}

TEST_CASE("the recipe decides free sizes") {
  using Sizes = std::vector<int64_t>;
  Loaded detector = mirror({1, 1, -1, -1}, {{"longest-side", "960"}, {"multiple", "32"}});
  CHECK(drawn_shape(detector, 500, 375) == Sizes{384, 512});
  CHECK(drawn_shape(detector, 1000, 2000) == Sizes{960, 480});
  CHECK(drawn_shape(detector, 80, 3) == Sizes{32, 64});
  pith_picture_sizes sizes = {.size = sizeof(sizes), .longest_side = 100};
  CHECK(drawn_shape(detector, 500, 375, {.sizes = &sizes}) == Sizes{64, 96});
  sizes.multiple = -1;
  CHECK(drawn_shape(detector, 500, 375, {.sizes = &sizes}) == Sizes{75, 100});

  Loaded reader = mirror({1, 1, -1, -1}, {{"height", "48"}, {"least-width", "100"}});
  CHECK(drawn_shape(reader, 200, 24) == Sizes{48, 400});
  CHECK(drawn_shape(reader, 24, 24) == Sizes{48, 100});
  const pith_picture_options lower = {.size = sizeof(lower), .height = 24};
  CHECK(drawn_shape(reader, 400, 48, {.options = &lower}) == Sizes{24, 200});

  Loaded plain = mirror({1, 1, -1, -1});
  CHECK(drawn_shape(plain, 400, 48, {.options = &lower}) == Sizes{24, 400});
}

TEST_CASE("a top-left picture is padded to the next multiple, not stretched") {
  const uint8_t pixels[] = {1, 2, 3};
  Loaded loaded = mirror({1, 1, -1, -1}, {{"fit", "top-left"}, {"margin", "9"}, {"multiple", "2"}});
  check_drawn(loaded, {pixels, 3, 1, 0, PITH_PIXELS_GREY}, {1, 2, 3, 9, 9, 9, 9, 9});
}

TEST_CASE("options that change one setting keep the others, unless they are whole") {
  const uint8_t rgb[] = {110, 60, 20};
  Loaded loaded = mirror({1, 3, -1, -1}, {{"channels", "bgr"}, {"mean", "1,2,3"}, {"std", "1,2,4"}});
  const auto drawn = [&](const pith_picture_options& options) {
    require_ok(loaded.session.set_picture(0, {rgb, 1, 1, 0, PITH_PIXELS_RGB}, nullptr, &options));
    return input_floats(loaded);
  };
  constexpr size_t kSize = sizeof(pith_picture_options);
  check_near(drawn({.size = kSize, .width = 2}), {19, 19, 29, 29, 26.75, 26.75}, 1e-4);
  check_near(drawn({.size = kSize, .scale = 2}), {39, 59, 54.25}, 1e-4);
  pith_picture_options whole = *pith_model_picture_options(loaded.model.get());
  whole.bgr = 0;
  std::ranges::fill(whole.mean, 0.0F);
  check_near(drawn(whole), {110, 30, 5}, 1e-4);
}

TEST_CASE("a call fills one slot of a batch") {
  const uint8_t pixels[] = {10, 20, 30};
  const auto grey = [&](int first, int32_t width) {
    return pith_picture{pixels + first, width, 1, 0, PITH_PIXELS_GREY};
  };
  Loaded loaded = mirror({-1, 1, -1, -1}, {{"height", "1"}, {"fit", "top-left"}, {"margin", "7"}});
  require_ok(loaded.session.draw_picture(0, grey(0, 3), {.batch = 3}));
  require_ok(loaded.session.draw_picture(0, grey(1, 2), {.slot = 2}));
  check_near(input_floats(loaded), {10, 20, 30, 0, 0, 0, 20, 30, 7}, 1e-4);
  check_fails(loaded.session.draw_picture(0, grey(0, 1), {.slot = 3}), PITH_BAD_ARGUMENT, "no slot 3 of 3");

  Loaded fixed = mirror({2, 1, 1, 1});
  require_ok(fixed.session.draw_picture(0, grey(1, 1), {.slot = 1}));
  require_ok(fixed.session.draw_picture(0, grey(0, 1)));
  check_near(input_floats(fixed), {10, 20}, 1e-4);
  check_fails(fixed.session.draw_picture(0, grey(0, 1), {.batch = 3}), PITH_BAD_INPUT, "[2,1,1,1]");
  check_fails(fixed.session.set_picture(0, grey(0, 1)), PITH_BAD_INPUT, "does not take one picture");
}

TEST_CASE("a rotated crop is turned upright") {
  const uint8_t pixels[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  const pith_picture picture = {pixels, 4, 3, 0, PITH_PIXELS_GREY};
  Loaded loaded = mirror({1, 1, -1, -1});
  pith_point corners[4];
  pith_rotated_corners({2, 1.5F}, 3, 2, 90, corners);
  require_ok(loaded.session.draw_picture(0, picture, {.corners = corners}));
  check_near(input_floats(loaded), {3, 7, 11, 2, 6, 10}, 1e-3);
  std::swap(corners[0], corners[1]);
  check_fails(loaded.session.draw_picture(0, picture, {.corners = corners}), PITH_BAD_INPUT, "convex");
  corners[0].x = NAN;
  check_fails(loaded.session.draw_picture(0, picture, {.corners = corners}), PITH_BAD_INPUT, "convex");
}

// Red and green say where a pixel is, so the input itself says where it was taken from.
TEST_CASE("a four-cornered crop is seen in perspective, and maps back") {
  std::vector<uint8_t> ramp;
  for (int i = 0; i < 200 * 200; ++i)
    ramp.insert(ramp.end(), {static_cast<uint8_t>(i % 200), static_cast<uint8_t>(i / 200), 0});
  const pith_point corners[] = {{40, 20}, {160, 50}, {180, 150}, {20, 180}};
  Loaded loaded = mirror({1, 61, 61, 3});
  pith_mapping mapping = {};
  require_ok(
      loaded.session.draw_picture(0, {ramp.data(), 200, 200, 0, PITH_PIXELS_RGB}, {.corners = corners}, &mapping));
  const auto check_maps = [&](pith_point from, pith_point to, double tolerance) {
    const pith_point mapped = pith_map_point(&mapping, from);
    CHECK(std::hypot(mapped.x - to.x, mapped.y - to.y) < tolerance);
  };
  const pith_point own[] = {{0, 0}, {61, 0}, {61, 61}, {0, 61}};
  for (int i = 0; i < 4; ++i) check_maps(own[i], corners[i], 1e-2);
  check_maps({30.5F, 30.5F}, {40 + 140 * 99.0F / 182, 20 + 130 * 99.0F / 182}, 1e-2);  // Where the diagonals cross.
  const std::vector<float> input = input_floats(loaded);
  for (int y = 0; y < 61; y += 6) {
    for (int x = 0; x < 61; x += 6) {
      const float* pixel = &input[3 * (61 * y + x)];
      check_maps({x + 0.5F, y + 0.5F}, {pixel[0] + 0.5F, pixel[1] + 0.5F}, 0.15);
    }
  }
}

TEST_CASE("camera frames give the colours of ITU-R's bars") {
  const uint8_t nv12[] = {41, 41, 235, 235, 41, 41, 235, 235, 240, 110, 128, 128};
  const uint8_t yuyv[] = {41, 240, 41, 110, 235, 128, 235, 128};
  const uint8_t red_full[] = {76, 85, 76, 255};
  const uint8_t green_709[] = {173, 42, 173, 26};
  const pith_point corners[] = {{0, 0}, {4, 0}, {4, 1}, {0, 1}};
  Loaded loaded = mirror({-1, -1, 3});
  const auto check = [&](const pith_picture& picture, const pith_drawing& drawing, const std::vector<double>& rgb) {
    require_ok(loaded.session.draw_picture(0, picture, drawing));
    const std::vector<float> actual = input_floats(loaded);
    REQUIRE(actual.size() >= rgb.size());
    for (size_t i = 0; i < actual.size(); ++i) CHECK(std::abs(actual[i] - rgb[i % rgb.size()]) < 1.5);
  };
  const std::vector<double> blue_and_white = {0, 0, 255, 0, 0, 255, 255, 255, 255, 255, 255, 255};
  for (const pith_point* crop : {static_cast<const pith_point*>(nullptr), &corners[0]}) {
    check({nv12, 4, 2, 0, PITH_PIXELS_NV12}, {.corners = crop}, blue_and_white);
    check({yuyv, 4, 1, 0, PITH_PIXELS_YUYV}, {.corners = crop}, blue_and_white);
  }
  check({nv12, 3, 1, 0, PITH_PIXELS_NV12}, {.chroma = nv12 + 8}, {0, 0, 255, 0, 0, 255, 255, 255, 255});
  check({red_full, 2, 1, 0, PITH_PIXELS_YUYV}, {.yuv = PITH_YUV_BT601_FULL}, {255, 0, 0});
  check({green_709, 2, 1, 0, PITH_PIXELS_YUYV}, {.yuv = PITH_YUV_BT709}, {0, 255, 0});
}

TEST_CASE("a large picture hears a cancel, and a small one leaves it to the run") {
  const std::vector<uint8_t> pixels(size_t{3000} * 2000);
  Loaded loaded = mirror({1, 1, 64, 64});
  loaded.session.cancel();
  require_ok(loaded.session.set_picture(0, {pixels.data(), 300, 200, 0, PITH_PIXELS_GREY}));
  check_fails(loaded.session.set_picture(0, {pixels.data(), 3000, 2000, 0, PITH_PIXELS_GREY}), PITH_CANCELLED,
              "cancelled");
  CHECK(!loaded.session.has_input(0));
  require_ok(loaded.session.set_picture(0, {pixels.data(), 3000, 2000, 0, PITH_PIXELS_GREY}));
  require_ok(loaded.session.run());
}

// Byte `channel` of a pixel, where a camera frame's are Y, U and V.
double byte_at(const kernels::Pixels& p, int64_t x, int64_t y, int channel) {
  const uint8_t* row = p.top_row + y * p.row_bytes;
  if (p.packing == kernels::PixelPacking::kWhole) return row[x * p.pixel_bytes + channel];
  if (p.packing == kernels::PixelPacking::kYuyv) return row[channel == 0 ? 2 * x : x / 2 * 4 + 2 * channel - 1];
  return channel == 0 ? row[x] : p.chroma[y / 2 * p.row_bytes + x / 2 * 2 + channel - 1];
}

std::vector<double> resampled_plainly(const kernels::Pixels& pixels, const kernels::PictureTarget& target) {
  const auto weight = [](const kernels::PictureAxis& axis, int64_t output, int64_t pixel) {
    const double distance = (static_cast<double>(output) + 0.5) * axis.step - (static_cast<double>(pixel) + 0.5);
    return std::max(0.0, 1 - std::abs(distance) / std::max(axis.step, 1.0));
  };
  std::vector<double> result;
  for (int64_t i = 0; i < target.y.size * target.x.size; ++i) {
    double sums[4] = {};
    for (int64_t y = 0; y < pixels.height; ++y) {
      const double down = weight(target.y, i / target.x.size, y);
      for (int64_t x = 0; x < pixels.width && down > 0; ++x) {
        const double both = down * weight(target.x, i % target.x.size, x);
        for (int c = 0; c < 4 && both > 0; ++c) sums[c] += both * (c < 3 ? byte_at(pixels, x, y, c) : 1);
      }
    }
    result.insert(result.end(), {sums[0] / sums[3], sums[1] / sums[3], sums[2] / sums[3]});
  }
  return result;
}

TEST_CASE("pictures are resampled as by a plain loop") {
  using enum kernels::PixelPacking;
  constexpr kernels::ColourMatrix kSame = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, {}};
  constexpr int64_t kSizes[][4] = {{37, 11, 5, 2}, {9, 3, 300, 4}, {1601, 2, 270, 1}, {1600, 3, 3, 2}};
  for (const auto& [width, height, columns, rows] : kSizes) {
    for (const auto& [packing, bytes] : {std::pair(kWhole, 3), {kWhole, 4}, {kNv12, 3}, {kYuyv, 3}}) {
      const int64_t stride = packing == kWhole ? width * bytes : (width + width % 2) * (packing == kNv12 ? 1 : 2);
      std::vector<uint8_t> memory(stride * (height + (packing == kNv12 ? (height + 1) / 2 : 0)));
      std::ranges::generate(memory, [random = std::minstd_rand()]() mutable { return static_cast<uint8_t>(random()); });
      const kernels::Pixels pixels = {
          memory.data(), width, height, stride, bytes, packing, memory.data() + stride * height, kSame};
      const auto axis = [](int64_t size, int64_t step, int64_t length) {
        return kernels::PictureAxis{size, step, 0, size, 0, static_cast<double>(length) / static_cast<double>(size)};
      };
      const kernels::PictureTarget target = {
          axis(columns, 3, width), axis(rows, 3 * columns, height), 3, 1, kSame, {}, Element::kFloat32, nullptr};
      const std::vector<double> expected = resampled_plainly(pixels, target);
      const auto draw = [&](const kernels::Machine& machine) {
        Floats actual(expected.size());
        REQUIRE(kernels::draw_picture(machine, pixels, target, actual.data()));
        return actual;
      };
      check_on_every_machine(expected, draw, 1e-3);
    }
  }
}

TEST_CASE("an input that is no picture says so") {
  const uint8_t pixel = 0;
  check_fails(mirror({1, 10}).session.set_picture(0, {&pixel, 1, 1, 0, PITH_PIXELS_GREY}), PITH_BAD_INPUT,
              "does not take one picture");
}

}  // namespace

}  // namespace pith::tests
