// Checks a picture and its recipe, and has it drawn into an input.
#include <cmath>

#include "runtime/api/picture_geometry.h"
#include "runtime/api/session.h"
#include "runtime/platform/float_mode.h"

namespace pith::runtime {
namespace {

using kernels::PixelPacking;

// Where red, green and blue are within a pixel, by pith_pixel_format.
struct PixelLayout {
  int bytes;
  int colour[3];
  PixelPacking packing = PixelPacking::kWhole;
};
constexpr PixelLayout kPixelLayouts[] = {{4, {2, 1, 0}},
                                         {4, {0, 1, 2}},
                                         {3, {0, 1, 2}},
                                         {3, {2, 1, 0}},
                                         {1, {0, 0, 0}},
                                         {3, {0, 1, 2}, PixelPacking::kNv12},
                                         {3, {0, 1, 2}, PixelPacking::kYuyv}};

// From the shares of red and blue in Y that ITU-R BT.601 and BT.709 give.
kernels::ColourMatrix yuv_matrix(int standard) {
  const bool is_709 = standard == PITH_YUV_BT709 || standard == PITH_YUV_BT709_FULL;
  const bool is_full = standard >= PITH_YUV_BT601_FULL;
  const float red = is_709 ? 0.2126F : 0.299F;
  const float blue = is_709 ? 0.0722F : 0.114F;
  const float green = 1 - red - blue;
  const float y = is_full ? 1 : 255.0F / 219;
  const float u = (is_full ? 2 : 255.0F / 112) * (1 - blue);
  const float v = (is_full ? 2 : 255.0F / 112) * (1 - red);
  kernels::ColourMatrix matrix = {{{y, y, y}, {0, -u * blue / green, u}, {v, -v * red / green, 0}}, {}};
  for (int c = 0; c < 3; ++c) matrix.bias[c] = (is_full ? 0 : -16 * y) - 128 * (matrix.rows[1][c] + matrix.rows[2][c]);
  return matrix;
}

Status read_pixels(const pith_picture* picture, const pith_drawing& drawing, kernels::Pixels& pixels, Error& error) {
  PITH_TRY(require_pointer(picture, "picture", error));
  PITH_TRY(require_pointer(picture->top_row, "top_row", error));
  const int format = raw_value(picture->format);
  if (format < 0 || format >= std::ssize(kPixelLayouts))
    return error.fail(Status::kBadArgument, "pixel format {} is unknown", {format});
  const int yuv = raw_value(drawing.yuv);
  if (yuv < PITH_YUV_BT601 || yuv > PITH_YUV_BT709_FULL)
    return error.fail(Status::kBadArgument, "`yuv` cannot be {}", {yuv});
  if (picture->width < 1 || picture->height < 1)
    return error.fail(Status::kBadInput, "a picture cannot be {}x{}", {picture->width, picture->height});
  const PixelLayout& layout = kPixelLayouts[format];
  const bool is_nv12 = layout.packing == PixelPacking::kNv12;
  const int64_t packed = layout.packing == PixelPacking::kWhole
                             ? int64_t{picture->width} * layout.bytes
                             : kernels::round_up(picture->width, 2) * (is_nv12 ? 1 : 2);
  const int64_t stride = picture->row_stride != 0 ? picture->row_stride : packed;
  if (stride > -packed && stride < packed)
    return error.fail(Status::kBadInput, "a row has {} bytes, more than the stride of {}", {packed, stride});
  if (is_nv12 && stride < 0 && drawing.chroma == nullptr)
    return error.fail(Status::kBadArgument, "a bottom-up NV12 frame needs `chroma`");
  const auto* top_row = static_cast<const uint8_t*>(picture->top_row);
  const auto* chroma = static_cast<const uint8_t*>(drawing.chroma);
  if (is_nv12 && chroma == nullptr) chroma = top_row + picture->height * stride;
  pixels = {top_row, picture->width, picture->height, stride, layout.bytes, layout.packing, chroma, yuv_matrix(yuv)};
  return Status::kOk;
}

template <typename T>
void fill_in(T& field, T fallback) {
  if (field == T{}) field = fallback;
}

Status read_recipe(const pith_picture_options* given, const pith_picture_options* stored, pith_picture_options& options,
                   Error& error) {
  PITH_TRY(read_options(given, options, error));
  const auto is_zero = [](const float(&three)[3]) { return std::ranges::count(three, 0.0F) == 3; };
  const int fit = raw_value(options.fit);
  if (fit < PITH_FIT_STRETCH || fit > PITH_FIT_TOP_LEFT)
    return error.fail(Status::kBadArgument, "a picture option is out of range");
  if (stored != nullptr && (options.scale == 0 || is_zero(options.deviation))) {
    fill_in(options.fit, stored->fit);
    fill_in(options.bgr, stored->bgr);
    fill_in(options.scale, stored->scale);
    fill_in(options.margin, stored->margin);
    fill_in(options.crop_fraction, stored->crop_fraction);
    if (is_zero(options.mean)) std::ranges::copy(stored->mean, options.mean);
    if (is_zero(options.deviation)) std::ranges::copy(stored->deviation, options.deviation);
  }
  fill_in(options.scale, 1.0F / 255);
  fill_in(options.crop_fraction, 1.0F);
  std::ranges::replace(options.deviation, 0.0F, 1.0F);
  const bool valid = options.crop_fraction > 0 && options.crop_fraction <= 1 && options.width >= 0 &&
                     options.height >= 0 && options.margin >= 0 && options.margin <= 255 &&
                     std::isfinite(options.scale) &&
                     std::ranges::all_of(options.mean, [](float x) { return std::isfinite(x); }) &&
                     std::ranges::all_of(options.deviation, [](float x) { return std::isfinite(x); });
  return valid ? Status::kOk : error.fail(Status::kBadArgument, "a picture option is out of range");
}

Status read_sizes(const pith_picture_sizes* given, const pith_picture_sizes& stored, pith_picture_sizes& sizes,
                  Error& error) {
  using Sizes = pith_picture_sizes;
  PITH_TRY(read_options(given, sizes, error));
  for (const auto step : {&Sizes::width, &Sizes::height, &Sizes::shortest_side, &Sizes::longest_side, &Sizes::multiple,
                          &Sizes::least_width}) {
    if (sizes.*step < -1) return error.fail(Status::kBadArgument, "a picture's size cannot be {}", {sizes.*step});
    sizes.*step = sizes.*step == 0 ? stored.*step : std::max(sizes.*step, 0);
  }
  return Status::kOk;
}

// Which axes of an input are which.
struct PictureAxes {
  int channels = 0;
  int y = 0;  // x comes next.
};

Status find_axes(const pith_port& port, bool allows_batch, PictureAxes& axes, Error& error) {
  const int first = port.rank - 3;
  const auto is_colour = [&](int axis) { return port.shape[axis] == 1 || port.shape[axis] == 3; };
  const bool fits = (port.type == PITH_FLOAT32 || port.type == PITH_UINT8 || port.type == PITH_FLOAT16) &&
                    (first == 0 || (first == 1 && (allows_batch || port.shape[0] <= 1))) &&
                    (is_colour(first) || is_colour(first + 2) || port.shape[first] < 0) &&
                    std::count(port.shape, port.shape + port.rank, 0) == 0;
  if (!fits) {
    const Status status = error.fail(Status::kBadInput, "input \"{}\" does not take one picture: it is {} ",
                                     {port.name, static_cast<Element>(port.type)});
    append_declared_shape(port, error);
    return status;
  }
  axes = !is_colour(first) && is_colour(first + 2) ? PictureAxes{first + 2, first} : PictureAxes{first, first + 1};
  return Status::kOk;
}

void mix_channels(const pith_picture_options& options, const PixelLayout& layout, kernels::PictureTarget& target) {
  constexpr float kLuma[] = {0.299F, 0.587F, 0.114F};
  const bool raw = target.element == Element::kUint8;
  for (int c = 0; c < target.channel_count; ++c) {
    const float factor = raw ? 1 : options.scale / options.deviation[c];
    target.mix.bias[c] = raw ? 0 : -options.mean[c] / options.deviation[c];
    target.margins[c] = options.margin * factor + target.mix.bias[c];
    if (target.channel_count == 3 || layout.bytes == 1) {
      target.mix.rows[layout.colour[options.bgr != 0 ? 2 - c : c]][c] = factor;
    } else {
      for (int colour = 0; colour < 3; ++colour) target.mix.rows[layout.colour[colour]][c] = kLuma[colour] * factor;
    }
  }
}

// One call's work.
class Drawer {
 public:
  Drawer(pith_session& session, size_t index) : session_(session), error_(session.environment.error), index_(index) {}

  Status draw(const pith_picture* picture, const pith_drawing* given, bool allows_batch) {
    PITH_TRY(session_.find_input(index_, port_));
    PITH_TRY(read_options(given, drawing_, error_));
    PITH_TRY(read_pixels(picture, drawing_, pixels_, error_));
    PITH_TRY(read_recipe(drawing_.options, pith_model_picture_options(&session_.model), options_, error_));
    PITH_TRY(read_sizes(drawing_.sizes, session_.model.picture_sizes, sizes_, error_));
    PITH_TRY(find_axes(*port_, allows_batch, axes_, error_));
    if (drawing_.corners != nullptr) {
      crop_ = straightened(drawing_.corners);
      if (!crop_) return error_.fail(Status::kBadInput, "a crop's corners must go round a convex shape, in order");
    }
    const Extent extent = crop_ ? crop_->extent : Extent{pixels_.width, pixels_.height};
    const Sizing sizing = size_for(extent);
    std::byte* slot = nullptr;
    PITH_TRY(bind(sizing.input, slot));
    fit_picture(options_, extent, sizing.shown, target_);
    mix_channels(options_, kPixelLayouts[picture->format], target_);
    mapping_ = mapping_of(target_, crop_);
    target_.warp = crop_ ? mapping_.data() : nullptr;
    session_.stop.start(nullptr, 0);
    session_.poll.due_ms = 0;
    if (kernels::draw_picture(session_.environment.machine, pixels_, target_, slot)) return Status::kOk;
    session_.input_is_set[index_] = false;
    return error_.fail(Status::kCancelled, "drawing the picture was cancelled");
  }

  [[nodiscard]] pith_mapping mapping() const {
    pith_mapping result = {{}, static_cast<int32_t>(target_.x.size), static_cast<int32_t>(target_.y.size)};
    std::ranges::transform(mapping_, result.matrix, [](double entry) { return static_cast<float>(entry); });
    return result;
  }

 private:
  // The options' own sizes come first. Without a recipe for sizes, the picture keeps any that they leave free.
  Sizing size_for(Extent picture) {
    const auto fixed = [&](int axis, int32_t asked) { return port_->shape[axis] > 0 ? port_->shape[axis] : asked; };
    const Extent given = {fixed(axes_.y + 1, options_.width), fixed(axes_.y, options_.height)};
    if ((sizes_.width | sizes_.height | sizes_.shortest_side | sizes_.longest_side | sizes_.multiple |
         sizes_.least_width) == 0)
      return {{given.width > 0 ? given.width : picture.width, given.height > 0 ? given.height : picture.height}, {}};
    if (options_.width > 0) sizes_.width = options_.width;
    if (options_.height > 0) sizes_.height = options_.height;
    return size_input(sizes_, options_.fit, picture, given);
  }

  Status choose_shape(Extent extent, const Shape* present, Shape& shape) const {
    shape = Shape(std::span(port_->shape, port_->rank));
    if (shape[axes_.channels] < 0) shape[axes_.channels] = 3;
    shape[axes_.y] = extent.height;
    shape[axes_.y + 1] = extent.width;
    const bool has_batch = shape.rank == 4;
    if (has_batch && (drawing_.batch != 0 || shape[0] < 0)) shape[0] = drawing_.batch != 0 ? drawing_.batch : 1;
    if (has_batch && drawing_.slot > 0 && present != nullptr && (*present)[axes_.channels] == shape[axes_.channels] &&
        (drawing_.batch == 0 || drawing_.batch == (*present)[0]))
      shape = *present;
    const int64_t batch = has_batch ? shape[0] : 1;
    if (drawing_.slot < 0 || drawing_.slot >= batch || (!has_batch && drawing_.batch > 1))
      return error_.fail(Status::kBadArgument, "input \"{}\" has no slot {} of {}",
                         {port_->name, drawing_.slot, drawing_.batch != 0 ? drawing_.batch : batch});
    if (std::ranges::count(shape, 0) > 0 || !shape.is_possible())
      return error_.fail(Status::kBadInput, "input \"{}\" cannot have shape {}", {port_->name, shape});
    return Status::kOk;
  }

  // Slots that held nothing of this shape start as zeros.
  Status bind(Extent extent, std::byte*& slot) {
    const Tensor& tensor = session_.execution.input(index_);
    const Shape old_shape = tensor.shape;
    const void* old_data = session_.input_is_set[index_] ? tensor.data : nullptr;
    Shape shape;
    PITH_TRY(choose_shape(extent, old_data != nullptr ? &old_shape : nullptr, shape));
    target_.element = static_cast<Element>(port_->type);
    PITH_TRY(session_.make_input(index_, target_.element, shape));
    const int64_t batch = shape.rank == 4 ? shape[0] : 1;
    if (batch > 1 && (tensor.data != old_data || shape != old_shape))
      std::memset(tensor.data, 0, static_cast<size_t>(tensor.bytes()));
    slot = static_cast<std::byte*>(tensor.data) + tensor.bytes() / batch * drawing_.slot;
    target_.y = {shape[axes_.y], shape.stride(axes_.y), 0, shape[axes_.y], 0, 1};
    target_.x = {shape[axes_.y + 1], shape.stride(axes_.y + 1), 0, shape[axes_.y + 1], 0, 1};
    target_.channel_count = static_cast<int>(shape[axes_.channels]);
    target_.channel_stride = shape.stride(axes_.channels);
    return Status::kOk;
  }

  pith_session& session_;
  Error& error_;
  size_t index_;
  const pith_port* port_ = nullptr;
  pith_drawing drawing_ = {};
  pith_picture_options options_ = {};
  pith_picture_sizes sizes_ = {};
  kernels::Pixels pixels_ = {};
  PictureAxes axes_;
  std::optional<Crop> crop_;
  kernels::PictureTarget target_ = {};
  Homography mapping_ = {};
};

pith_status draw(pith_session* session, size_t index, const pith_picture* picture, const pith_drawing* drawing,
                 bool allows_batch, pith_mapping* mapping, pith_error* error) {
  const FloatMode float_mode;
  return with_session(session, error, [&] {
    Drawer drawer(*session, index);
    PITH_TRY(drawer.draw(picture, drawing, allows_batch));
    if (mapping != nullptr) *mapping = drawer.mapping();
    return Status::kOk;
  });
}

}  // namespace
}  // namespace pith::runtime

pith_status pith_session_draw_picture(pith_session* session, size_t index, const pith_picture* picture,
                                      const pith_drawing* drawing, pith_mapping* mapping, pith_error* error) {
  return pith::runtime::draw(session, index, picture, drawing, drawing != nullptr, mapping, error);
}

pith_status pith_session_set_picture(pith_session* session, size_t index, const pith_picture* picture,
                                     const pith_picture_options* options, pith_placement* placement,
                                     pith_error* error) {
  const pith_drawing drawing = {.size = sizeof(drawing), .options = options};
  pith_mapping mapping = {};
  const pith_status status = pith::runtime::draw(session, index, picture, &drawing, false, &mapping, error);
  if (const float* m = mapping.matrix; status == PITH_OK && placement != nullptr)
    *placement = {m[2], m[5], m[0], m[4], mapping.input_width, mapping.input_height};
  return status;
}

const pith_picture_sizes* pith_model_picture_sizes(const pith_model* model) {
  return model != nullptr && model->picture ? &model->picture_sizes : nullptr;
}

pith_status pith_session_get_input(pith_session* session, size_t index, pith_tensor* tensor, pith_error* error) {
  using namespace pith::runtime;
  return with_session(session, error, [&] {
    const pith_port* port = nullptr;
    PITH_TRY(require_pointer(tensor, "tensor", session->environment.error));
    PITH_TRY(session->find_input(index, port));
    if (!session->input_is_set[index])
      return session->environment.error.fail(Status::kBadArgument, "input \"{}\" has not been set", {port->name});
    const Tensor& input = session->execution.input(index);
    *tensor = {port->type, input.rank(), input.shape.begin(), input.data, static_cast<size_t>(input.count())};
    return Status::kOk;
  });
}
