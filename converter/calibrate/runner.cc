#include "converter/calibrate/runner.h"

#include <utility>

#include "converter/calibrate/copy.h"
#include "converter/write/file.h"

namespace pith::converter {
namespace {

void throw_unless(const pith::Status& status) {
  if (!status) throw Failure(static_cast<Status>(status.code()), status.message());
}

std::unique_ptr<ImportedModel> mirror_of(const ImportedModel& model) {
  std::unique_ptr<ImportedModel> mirror = ModelCopy(model).finish(model.graph.inputs);
  mirror->inputs = model.inputs;
  return mirror;
}

}  // namespace

Runner::Runner(const ImportedModel& model, const Options& options) {
  Options quiet = options;
  quiet.report_progress = [](const char*, double) {};
  bytes_ = write_file(model, quiet);
  throw_unless(model_.open_memory(bytes_.data(), bytes_.size()));
  throw_unless(session_.create(model_));
}

SampleReader::SampleReader(const ImportedModel& model, const Options& options)
    : options_(options), samples_(options.calibration.samples), holder_(*mirror_of(model), options) {}

void SampleReader::read(size_t index) {
  Session& session = holder_.session_;
  throw_unless(session.create(holder_.model_));  // Nothing of the last sample may fill a gap in this one.
  throw_unless(pith::Status::of([&](pith_error* error) {
    return samples_.feed(samples_.context, index, holder_.model_.get(), session.get(), error);
  }));
  for (size_t i = 0; const pith_port* port = holder_.model_.input(i); ++i) {
    if (!session.has_input(i))
      throw Failure(Status::kBadInput, text("it has nothing for input ", in_quotes(port->name)));
  }
  throw_unless(session.run());
}

void SampleReader::for_each(const std::string& stage, const std::function<void()>& visit, size_t most) {
  stage_ = "Calibrating: " + stage;
  const size_t visits = std::min(most, count());
  for (size_t i = 0; i < visits; ++i) {
    const size_t index = i * count() / visits;
    share_ = static_cast<double>(i) / static_cast<double>(visits);
    report();
    try {
      read(index);
      visit();
    } catch (const Failure& failure) {
      if (failure.status() == Status::kCancelled) throw;
      throw Failure(failure.status() == Status::kBadArgument ? Status::kBadInput : failure.status(),
                    text("sample \"", samples_.names[index], "\": ", failure.what()));
    }
  }
}

void SampleReader::run(Runner& runner) {
  report();
  Session& session = runner.session_;
  for (size_t i = 0; i < holder_.output_count(); ++i) {
    const pith_tensor& input = holder_.output(i);
    throw_unless(session.set_input(i, input.type, input.shape, static_cast<size_t>(input.rank), input.data));
  }
  session.seed(0);
  running_ = &session;
  session.poll(
      [](void* context) {
        auto& self = *static_cast<SampleReader*>(context);
        try {
          self.report();
        } catch (...) {  // A cancel, which may not pass through the runtime.
          self.interruption_ = std::current_exception();
          self.running_->cancel();
        }
      },
      this);
  const pith::Status status = session.run();
  if (interruption_) std::rethrow_exception(std::exchange(interruption_, nullptr));
  throw_unless(status);
}

}  // namespace pith::converter
