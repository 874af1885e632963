#include <nlohmann/json.hpp>

#include "apps/cli/inputs.h"
#include "apps/cli/made_up.h"
#include "apps/cli/model.h"
#include "apps/cli/peak.h"
#include "apps/cli/profile.h"
#include "apps/cli/table.h"
#include "apps/cli/timing.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

using Json = nlohmann::ordered_json;

void add_profile(const Model& model, Session& session, double seconds, Json& report) {
  const double peak = peak_gflops(pith_model_isa(model.get())) * pith_session_threads(session.get());
  report["peak_gflops"] = peak > 0 ? Json(peak) : Json();
  Profiler profiler(model, session, false);
  profiler.report(time_runs(session, seconds).size(), report);
}

void write_trace(const Model& model, Session& session, const std::string& path) {
  Profiler profiler(model, session, true);
  session.run().or_throw();
  io::write_file(path, profiler.trace());
}

}  // namespace

int bench(const Request& request) {
  if (!request.trace.empty() && io::is_same_file(request.trace, request.model))
    throw UsageError("--trace would replace the model: name another file");
  const OpenModel opened(request.model, request, named_inputs(request.inputs));
  const Model& model = opened.model;
  Session session = session_for(model, request);
  set_inputs(model, session, request);
  const std::string advice = make_up_inputs(model, session, request.dims);
  if (!advice.empty()) std::cerr << "note: " << advice << '\n';
  const auto start = Clock::now();
  session.run().or_throw();
  const double first = milliseconds_since(start);
  note_missed_budget(session, request);
  const std::vector<double> times = time_runs(session, request.seconds);

  Json report = {{"isa", pith_model_isa(model.get())},
                 {"threads", pith_session_threads(session.get())},
                 {"runs", times.size()},
                 {"first_ms", first},
                 {"min_ms", times.front()},
                 {"median_ms", percentile(times, 0.5)},
                 {"p99_ms", percentile(times, 0.99)},
                 {"max_ms", times.back()},
                 {"activation_bytes", session.activation_bytes()}};
  if (request.profile) add_profile(model, session, request.seconds / 2, report);
  if (!request.trace.empty()) write_trace(model, session, request.trace);
  if (request.json) {
    print_json(report);
    return 0;
  }
  if (request.profile) print_profile(report, request.all);
  std::cout << "median " << fixed(report["median_ms"], 3) << " ms, p99 " << fixed(report["p99_ms"], 3) << " ms, max "
            << fixed(times.back(), 3) << " ms (" << times.size() << " runs, " << report["threads"]
            << (report["threads"] == 1 ? " thread, " : " threads, ") << pith_model_isa(model.get()) << ")\n";
  return 0;
}

}  // namespace pith::cli
