// Runs variants of a model on the samples.
#pragma once

#include <exception>
#include <pith/pith.hpp>

#include "converter/import/model.h"

namespace pith::converter {

// A model, packed in memory and ready to run.
class Runner {
 public:
  Runner(const ImportedModel& model, const Options& options);

  [[nodiscard]] const pith_tensor& output(size_t index) const { return *session_.output(index).get(); }
  [[nodiscard]] std::span<const float> floats(size_t index) const {
    return {static_cast<const float*>(output(index).data), output(index).count};
  }
  [[nodiscard]] size_t output_count() const { return model_.output_count(); }
  [[nodiscard]] Session& session() { return session_; }

 private:
  friend class SampleReader;

  std::vector<std::byte> bytes_;
  Model model_;
  Session session_;
};

// Holds one sample at a time, as the outputs of a model that has the real one's inputs and recipes, and no nodes. So a
// file is decoded once however many variants run on it.
class SampleReader {
 public:
  SampleReader(const ImportedModel& model, const Options& options);

  [[nodiscard]] size_t count() const { return samples_.names.size(); }

  // Reads each sample in turn and calls visit(), or does so for `most` that are evenly spread. A failure meanwhile gets
  // the sample's name.
  void for_each(const std::string& stage, const std::function<void()>& visit, size_t most = SIZE_MAX);
  // On the present sample.
  void run(Runner& runner);

 private:
  void read(size_t index);
  void report() const { options_.report_progress(stage_.c_str(), share_); }

  const Options& options_;
  const Samples& samples_;
  Runner holder_;
  std::string stage_;
  double share_ = 0;
  Session* running_ = nullptr;
  std::exception_ptr interruption_;
};

}  // namespace pith::converter
