#include "apps/cli/noise.h"

#include <algorithm>
#include <span>

#include "apps/cli/inputs.h"

namespace pith::cli {
namespace {

// With these, untrained MobileNets and ResNets of up to 45 layers pass against ONNX Runtime on 99% of inputs.
constexpr size_t kNoiseTrials = 8;
constexpr size_t kNudgeStride = 997;  // Elements. A prime, so that it does not follow a row or a channel.
constexpr double kNoiseMargin = 1.5;

// Toward the middle of their range.
template <typename T>
void nudge_elements(io::Array& array, size_t trial) {
  const std::span<T> values(reinterpret_cast<T*>(array.bytes.data()), array.bytes.size() / sizeof(T));
  if (values.empty()) return;
  const auto [least, most] = std::ranges::minmax(values);
  if (least == most) return;
  const auto step = static_cast<T>(std::is_integral_v<T> ? 1 : (most - least) / 255);
  for (size_t i = trial * std::min(values.size(), kNudgeStride) / kNoiseTrials; i < values.size(); i += kNudgeStride)
    values[i] = static_cast<T>(values[i] - least > most - values[i] ? values[i] - step : values[i] + step);
}

// Wider integers are indices and masks, which have no nearby value.
io::Array nudged(io::Array array, size_t trial) {
  if (array.type == PITH_FLOAT32) nudge_elements<float>(array, trial);
  if (array.type == PITH_UINT8) nudge_elements<uint8_t>(array, trial);
  if (array.type == PITH_INT8) nudge_elements<int8_t>(array, trial);
  return array;
}

}  // namespace

std::vector<io::Errors> rounding_noise(const Model& model, const std::vector<io::Array>& inputs,
                                       const Session& finished) {
  std::vector<io::Errors> noise(model.output_count());
  Session session;
  session.create(model, pith_session_threads(finished.get())).or_throw();
  for (size_t trial = 0; trial < kNoiseTrials; ++trial) {
    for (size_t i = 0; i < inputs.size(); ++i) set_array(session, i, nudged(inputs[i], trial));
    session.seed(0);
    if (!session.run()) continue;
    for (size_t i = 0; i < noise.size(); ++i) {
      const io::Errors moved = io::compare(*session.output(i).get(), *finished.output(i).get(), {}).errors;
      noise[i] = {std::max(noise[i].worst, moved.worst), std::max(noise[i].mean, moved.mean),
                  std::max(noise[i].bias, moved.bias)};
    }
  }
  return noise;
}

io::Tolerance widened(io::Tolerance tolerance, const io::Errors& noise, const io::Errors& errors) {
  tolerance.of_largest = std::max(tolerance.of_largest, kNoiseMargin * noise.worst);
  tolerance.mean = std::max(tolerance.mean, kNoiseMargin * noise.mean);
  // Less noise has less bias too. So an error that is nearly all in one direction is not taken for noise.
  const double share = errors.mean < noise.mean ? errors.mean / noise.mean : 1;
  tolerance.bias = std::max(tolerance.bias, kNoiseMargin * noise.bias * share);
  return tolerance;
}

}  // namespace pith::cli
