#include "kernels/tensor/picture.h"
#include <cmath>

#include "runtime/api/session.h"
#include "runtime/platform/float_mode.h"

namespace pith::runtime {
namespace {

// Where red, green and blue are within a pixel, by pith_pixel_format.
struct PixelLayout {
  int bytes;
  int colour[3];
};
constexpr PixelLayout kPixelLayouts[] = {
    {4, {2, 1, 0}}, {4, {0, 1, 2}}, {3, {0, 1, 2}}, {3, {2, 1, 0}}, {1, {0, 0, 0}}};

Status read_pixels(const pith_picture* picture, kernels::Pixels& pixels, Error& error) {
  PITH_TRY(require_pointer(picture, "picture", error));
  PITH_TRY(require_pointer(picture->top_row, "top_row", error));
  const int format = raw_value(picture->format);
  if (format < 0 || format >= std::ssize(kPixelLayouts))
    return error.fail(Status::kBadArgument, "pixel format {} is unknown", {format});
  if (picture->width < 1 || picture->height < 1)
    return error.fail(Status::kBadInput, "a picture cannot be {}x{}", {picture->width, picture->height});
  const int64_t packed = int64_t{picture->width} * kPixelLayouts[format].bytes;
  const int64_t stride = picture->row_stride != 0 ? picture->row_stride : packed;
  if (stride > -packed && stride < packed)
    return error.fail(Status::kBadInput, "a row has {} bytes, more than the stride of {}", {packed, stride});
  pixels = {static_cast<const uint8_t*>(picture->top_row), picture->width, picture->height, stride,
            kPixelLayouts[format].bytes};
  return Status::kOk;
}

Status complete(pith_picture_options& options, Error& error) {
  if (options.scale == 0) options.scale = 1.0F / 255;
  if (options.crop_fraction == 0) options.crop_fraction = 1;
  std::ranges::replace(options.deviation, 0.0F, 1.0F);
  const int fit = raw_value(options.fit);
  const bool valid = fit >= PITH_FIT_STRETCH && fit <= PITH_FIT_LETTERBOX && options.crop_fraction > 0 &&
                     options.crop_fraction <= 1 && options.width >= 0 && options.height >= 0 && options.margin >= 0 &&
                     options.margin <= 255 && std::isfinite(options.scale) &&
                     std::ranges::all_of(options.mean, [](float x) { return std::isfinite(x); }) &&
                     std::ranges::all_of(options.deviation, [](float x) { return std::isfinite(x); });
  return valid ? Status::kOk : error.fail(Status::kBadArgument, "a picture option is out of range");
}

// Finds which axes of the input are which, and gives the free ones their sizes.
Status lay_out(const pith_port& port, int64_t width, int64_t height, Shape& shape, kernels::PictureTarget& target,
               Error& error) {
  const int first = port.rank - 3;
  const auto is_colour = [&](int axis) { return port.shape[axis] == 1 || port.shape[axis] == 3; };
  const bool fits = (port.type == PITH_FLOAT32 || port.type == PITH_UINT8 || port.type == PITH_FLOAT16) &&
                    (first == 0 || (first == 1 && port.shape[0] <= 1)) &&
                    (is_colour(first) || is_colour(first + 2) || port.shape[first] < 0) &&
                    std::count(port.shape, port.shape + port.rank, 0) == 0;
  if (!fits) {
    const Status status = error.fail(Status::kBadInput, "input \"{}\" does not take one picture: it is {} ",
                                     {port.name, static_cast<Element>(port.type)});
    append_declared_shape(port, error);
    return status;
  }
  const bool channels_last = !is_colour(first) && is_colour(first + 2);
  const int channel_axis = channels_last ? first + 2 : first;
  const int y_axis = channels_last ? first : first + 1;
  shape = Shape(std::span(port.shape, port.rank));
  if (first == 1) shape[0] = 1;
  if (shape[channel_axis] < 0) shape[channel_axis] = 3;
  if (shape[y_axis] < 0) shape[y_axis] = height;
  if (shape[y_axis + 1] < 0) shape[y_axis + 1] = width;
  if (!shape.is_possible())
    return error.fail(Status::kBadInput, "input \"{}\" cannot have shape {}", {port.name, shape});
  target.y = {shape[y_axis], shape.stride(y_axis), 0, shape[y_axis], 0, 1};
  target.x = {shape[y_axis + 1], shape.stride(y_axis + 1), 0, shape[y_axis + 1], 0, 1};
  target.channel_count = static_cast<int>(shape[channel_axis]);
  target.channel_stride = shape.stride(channel_axis);
  target.element = static_cast<Element>(port.type);
  return Status::kOk;
}

void fit_picture(const pith_picture_options& options, const kernels::Pixels& pixels, kernels::PictureTarget& target) {
  const double x_step = static_cast<double>(pixels.width) / static_cast<double>(target.x.size);
  const double y_step = static_cast<double>(pixels.height) / static_cast<double>(target.y.size);
  const auto fit_axis = [&](kernels::PictureAxis& axis, int64_t count) {
    const auto length = static_cast<double>(count);
    if (options.fit == PITH_FIT_CROP) {
      axis.step = std::min(x_step, y_step) * options.crop_fraction;
      axis.origin = (length - axis.step * static_cast<double>(axis.size)) / 2;
      return;
    }
    const int64_t shown = options.fit == PITH_FIT_STRETCH
                              ? axis.size
                              : std::clamp<int64_t>(std::llround(length / std::max(x_step, y_step)), 1, axis.size);
    axis.begin = (axis.size - shown) / 2;
    axis.end = axis.begin + shown;
    axis.step = length / static_cast<double>(shown);
    axis.origin = -static_cast<double>(axis.begin) * axis.step;
  };
  fit_axis(target.x, pixels.width);
  fit_axis(target.y, pixels.height);
}

void mix_channels(const pith_picture_options& options, const PixelLayout& layout, kernels::PictureTarget& target) {
  constexpr float kLuma[] = {0.299F, 0.587F, 0.114F};
  const bool raw = target.element == Element::kUint8;
  for (int c = 0; c < target.channel_count; ++c) {
    const float factor = raw ? 1 : options.scale / options.deviation[c];
    const float bias = raw ? 0 : -options.mean[c] / options.deviation[c];
    kernels::PictureChannel& channel = target.channels[c] = {{}, bias, options.margin * factor + bias};
    if (target.channel_count == 3 || layout.bytes == 1) {
      channel.weights[layout.colour[options.bgr != 0 ? 2 - c : c]] = factor;
    } else {
      for (int colour = 0; colour < 3; ++colour) channel.weights[layout.colour[colour]] = kLuma[colour] * factor;
    }
  }
}

Status set_picture(pith_session& session, size_t index, const pith_picture* picture, const pith_picture_options* given,
                   pith_placement* placement) {
  Error& error = session.environment.error;
  const pith_port* port = nullptr;
  kernels::Pixels pixels = {};
  pith_picture_options options;
  PITH_TRY(session.find_input(index, port));
  PITH_TRY(read_pixels(picture, pixels, error));
  PITH_TRY(read_options(given != nullptr ? given : pith_model_picture_options(&session.model), options, error));
  PITH_TRY(complete(options, error));

  Shape shape;
  kernels::PictureTarget target = {};
  PITH_TRY(lay_out(*port, options.width > 0 ? options.width : pixels.width,
                   options.height > 0 ? options.height : pixels.height, shape, target, error));
  PITH_TRY(session.make_input(index, target.element, shape));
  fit_picture(options, pixels, target);
  mix_channels(options, kPixelLayouts[picture->format], target);
  kernels::draw_picture(pixels, target, session.execution.input(index).data);
  if (placement != nullptr) {
    *placement = {static_cast<float>(target.x.origin), static_cast<float>(target.y.origin),
                  static_cast<float>(target.x.step),   static_cast<float>(target.y.step),
                  static_cast<int32_t>(target.x.size), static_cast<int32_t>(target.y.size)};
  }
  return Status::kOk;
}

}  // namespace

}  // namespace pith::runtime

pith_status pith_session_set_picture(pith_session* session, size_t index, const pith_picture* picture,
                                     const pith_picture_options* options, pith_placement* placement,
                                     pith_error* error) {
  const pith::runtime::FloatMode float_mode;
  return pith::runtime::with_session(
      session, error, [&] { return pith::runtime::set_picture(*session, index, picture, options, placement); });
}
