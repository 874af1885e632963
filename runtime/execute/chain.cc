#include "runtime/execute/chain.h"

#include "kernels/base/line_ring.h"
#include "runtime/execute/execution.h"

namespace pith::runtime {

// Computes some output lines of one image on one thread. Each layer asks the one before it for the lines that it lacks.
class Chain::Strip {
 public:
  Strip(const Chain& chain, int64_t image, std::byte* scratch)
      : layers_(chain.layers_.data()), machine_(chain.machine().with(alone_)), image_(image) {
    for (int i = 1; i < chain.count_; ++i) {
      rings_[i] = {scratch, kernels::LineRing(layers_[i].ring_lines)};
      scratch += layers_[i].ring_bytes();
    }
    scratch_ = scratch;
  }

  void compute(int index, int64_t begin, int64_t end, std::byte* output) {
    const Layer& layer = layers_[index];
    for (int64_t line = begin, lines = 0; line < end && !machine_.is_stopped(); line += lines) {
      // An odd line goes first, which keeps the pairs in step with the rings.
      lines = std::min(layer.band_lines - (layer.bands.pairs_lines ? (end - line) % 2 : 0), end - line);
      Band band = {machine_,
                   layer.bands.window,
                   nullptr,
                   output + (line - begin) * layer.output_line(),
                   (image_ * layer.bands.window.axes[1].output + line) * layer.call->output().shape.stride(1),
                   scratch_};
      const kernels::WindowAxis& down = layer.bands.window.axes[1];
      const kernels::WindowAxis::Part part = down.part(line, lines);
      band.window.batch = 1;
      band.window.axes[1] = part.axis;
      if (index == 0) {
        band.input = layer.call->input(0).as<std::byte>() + (image_ * down.input + part.top) * layer.input_line();
      } else {
        Ring& ring = rings_[index];
        ring.held.advance(part, [&](int64_t first, int64_t count, int64_t slot) {
          compute(index - 1, first, first + count, ring.lines + slot * layer.input_line());
        });
        band.input = ring.lines;
        band.window.ring = ring.held.from(part.top);
      }
      layer.call->environment->tracer.tell(*layer.call, Tracer::kStart);
      layer.op->run_band(*layer.call, band);
      layer.call->environment->tracer.tell(*layer.call, Tracer::kPause);
    }
  }

 private:
  struct Ring {
    std::byte* lines = nullptr;
    kernels::LineRing held;
  };

  const Layer* layers_;
  kernels::Threads alone_;
  kernels::Machine machine_;
  int64_t image_;
  std::array<Ring, kLongest> rings_;
  std::byte* scratch_;
};

bool Chain::is_worth_passing(const Call& call, const Tensor& tensor) {
  // Bytes are so much work for their size that the third-level cache keeps up, and bands make a
  // depthwise layer stage its lines again. On a Zen 3, chains of 1.2 MB tensors lost time.
  constexpr int64_t kMostUnchainedBytes = int64_t{4} << 20;
  return tensor.rank() == 4 &&
         tensor.bytes() > (tensor.element_bytes() == 1 ? kMostUnchainedBytes : call.machine->cpu.l2_bytes);
}

bool Chain::append(const Op& op, const Call& call) {
  constexpr int64_t kBandPixels = 96;  // Fewer would leave tiles part empty.
  const int64_t cache = call.machine->cpu.l2_bytes;
  Layer layer = {&op, &call};
  if (count_ == kLongest || op.bands == nullptr || call.input(0).rank() != 4 || call.input(0).count() == 0 ||
      call.outputs.size() != 1 || !op.bands(call, layer.bands) || layer.bands.weight_bytes > cache / 4)
    return false;
  const kernels::WindowAxis& down = layer.bands.window.axes[1];
  layer.band_lines = kernels::divide_up(kBandPixels, layer.bands.window.axes[2].output);
  // A layer gets to work on pairs of lines only if the later ones ask for pairs.
  const bool reads_pairs = count_ > 0 && layers_[count_ - 1].bands.pairs_lines;
  layer.bands.pairs_lines = layer.bands.pairs_lines || (reads_pairs && down.stride == 1);
  if (layer.bands.pairs_lines) layer.band_lines = kernels::round_up(layer.band_lines, 2);
  layer.ring_lines = std::min(down.input, kernels::round_up(down.reach(layer.band_lines), reads_pairs ? 2 : 1));
  if (count_ > 0 && (!is_worth_passing(call, call.input(0)) || 2 * layer.ring_lines > down.input)) return false;
  layers_[count_++] = layer;
  return true;
}

int Chain::shorten() {
  int64_t bytes = layers_[0].bands.weight_bytes;
  int narrowest = 1;  // The cheapest place to break, as its input then goes through memory.
  for (int i = 1; i < count_; ++i) {
    if (layers_[i].call->input(0).bytes() <= layers_[narrowest].call->input(0).bytes()) narrowest = i;
    bytes += layers_[i].bands.weight_bytes + layers_[i].ring_bytes();
    if (bytes > machine().cpu.l2_bytes * 3 / 2) count_ = narrowest;
  }
  return count_;
}

int64_t Chain::strip_bytes() const {
  int64_t rings = 0;
  int64_t scratch = layers_[0].call->scratch_bytes;
  for (int i = 1; i < count_; ++i) {
    rings += layers_[i].ring_bytes();
    scratch = std::max(scratch, layers_[i].call->scratch_bytes);
  }
  return rings + kernels::round_up(scratch, kernels::kAlignment);
}

int64_t Chain::scratch_bytes() const { return machine().threads->count() * strip_bytes(); }

void Chain::run(std::byte* scratch) const {
  const Layer& last = layers_[count_ - 1];
  const int64_t lines = last.bands.window.axes[1].output;
  const int64_t strips = machine().threads->count();
  machine().threads->for_tasks(last.bands.window.batch * strips, [&](int thread, int64_t task) {
    const int64_t image = task / strips;
    const int64_t begin = lines * (task % strips) / strips;
    Strip(*this, image, scratch + thread * strip_bytes())
        .compute(count_ - 1, begin, lines * (task % strips + 1) / strips,
                 last.call->output().as<std::byte>() + (image * lines + begin) * last.output_line());
  });
}

}  // namespace pith::runtime
