// Where a run's time goes.
#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <unordered_map>

#include "apps/cli/layers.h"

namespace pith::cli {

// Listens to a session's runs for as long as it lives. Reading the clock slows small models down.
class Profiler {
 public:
  Profiler(const Model& model, Session& session, bool keeps_turns);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler() { pith_session_trace(session_.get(), nullptr, nullptr); }

  // Adds "profile", with each layer, and "ops", with their totals, slowest first.
  void report(size_t runs, nlohmann::ordered_json& document) const;
  // The turns, in the Trace Event format that Perfetto opens.
  [[nodiscard]] std::string trace() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Totals {
    double milliseconds = 0;  // Without those of the layers that ran inside it.
    double flops = 0;
  };
  struct Turn {
    const pith_layer* layer;
    Clock::time_point start;
    Clock::time_point end;
  };

  void hear(const pith_trace_event& event);
  [[nodiscard]] nlohmann::ordered_json entries_of(const std::vector<LayerTree>& layers, double runs) const;

  Session& session_;
  std::vector<LayerTree> layers_;
  std::unordered_map<const pith_layer*, Totals> totals_;
  std::vector<Turn> open_;
  std::vector<Turn> turns_;
  Clock::time_point last_;
  bool keeps_turns_;
};

// `document` has what Profiler::report() adds, and "peak_gflops".
void print_profile(const nlohmann::ordered_json& document, bool lists_all);

}  // namespace pith::cli
