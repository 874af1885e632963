#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "apps/cli/inputs.h"
#include "apps/cli/model.h"
#include "apps/cli/table.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Json = nlohmann::ordered_json;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Free sizes are 1. Floats are noise, and everything else is zero.
io::Array make_up(const pith_port& port) {
  if (port.rank < 0) io::fail("input ", io::in_quotes(port.name), " has no declared shape: give it with -i");
  io::Array array = {port.name, port.type, {}, {}};
  size_t count = 1;
  for (int axis = 0; axis < port.rank; ++axis)
    count *= static_cast<size_t>(array.shape.emplace_back(port.shape[axis] < 0 ? 1 : port.shape[axis]));
  array.bytes.resize(count * pith_type_size(port.type));
  if (port.type == PITH_FLOAT32) {
    std::generate_n(reinterpret_cast<float*>(array.bytes.data()), count,
                    [random = std::minstd_rand(), noise = std::uniform_real_distribution<float>(-1, 1)]() mutable {
                      return noise(random);
                    });
  }
  if (!std::ranges::equal(array.shape, std::span(port.shape, port.rank))) {
    std::cerr << "note: input " << io::in_quotes(port.name) << " has free sizes; timing it as "
              << io::shape_text(array.shape) << '\n';
  }
  return array;
}

// Milliseconds, in rising order.
std::vector<double> time_runs(Session& session, double seconds) {
  constexpr size_t kFewest = 5;
  constexpr size_t kMost = 1000000;
  std::vector<double> times;
  for (const auto start = Clock::now();
       times.size() < kFewest || (times.size() < kMost && milliseconds_since(start) < 1000 * seconds);) {
    const auto before = Clock::now();
    session.run().or_throw();
    times.push_back(milliseconds_since(before));
  }
  std::ranges::sort(times);
  return times;
}

double percentile(const std::vector<double>& sorted, double share) {
  return sorted[static_cast<size_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1];
}

// In runs of its own, because reading the clock slows small models down.
Json profile(const Model& model, Session& session, double seconds) {
  struct Watch {
    Clock::time_point start;
    std::vector<double> totals;
  } watch = {{}, std::vector<double>(pith_model_layer_count(model.get()))};
  const pith_observer observer = [](void* context, size_t layer, int finished) {
    auto& [start, totals] = *static_cast<Watch*>(context);
    if (finished != 0) totals[layer] += milliseconds_since(start);
    start = Clock::now();
  };
  pith_session_observe(session.get(), observer, &watch);
  const auto runs = static_cast<double>(time_runs(session, seconds).size());
  pith_session_observe(session.get(), nullptr, nullptr);
  Json nodes = Json::array();
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i) {
    nodes.push_back(
        {{"name", layer->name}, {"op", layer->op}, {"kernel", layer->kernel}, {"mean_ms", watch.totals[i] / runs}});
  }
  return nodes;
}

void print_profile(const Json& nodes) {
  std::map<std::pair<std::string, std::string>, double> by_kind;
  double total = 1e-12;
  for (const Json& node : nodes) {
    by_kind[{node["op"], node["kernel"]}] += node["mean_ms"].get<double>();
    total += node["mean_ms"].get<double>();
  }
  const auto row = [&](double time, const std::string& op, const std::string& kernel, const std::string& name) {
    return Row{fixed(time, 3), fixed(100 * time / total, 1) + "%", op, kernel, name};
  };
  std::vector<Row> rows = {{"ms", "share", "op", "kernel", "node"}};
  for (const Json& node : nodes) {
    if (node["mean_ms"] > 0) rows.push_back(row(node["mean_ms"], node["op"], node["kernel"], node["name"]));
  }
  rows.emplace_back();
  for (const auto& [kind, time] : by_kind) {
    if (time > 0) rows.push_back(row(time, kind.first, kind.second, "(all)"));
  }
  print_table(rows, "rrlll");
}

}  // namespace

int bench(const Request& request) {
  const OpenModel opened(request.model, request, named_inputs(request.inputs));
  const Model& model = opened.model;
  Session session;
  session.create(model, request.threads).or_throw();
  set_inputs(model, session, request.inputs);
  for (size_t i = 0; i < model.input_count(); ++i) {
    if (!session.has_input(i)) set_array(session, i, make_up(*model.input(i)));
  }
  const auto start = Clock::now();
  session.run().or_throw();
  const double first = milliseconds_since(start);
  const std::vector<double> times = time_runs(session, request.seconds);

  Json report = {{"isa", pith_model_isa(model.get())},
                 {"threads", pith_session_threads(session.get())},
                 {"runs", times.size()},
                 {"first_ms", first},
                 {"min_ms", times.front()},
                 {"median_ms", percentile(times, 0.5)},
                 {"p99_ms", percentile(times, 0.99)},
                 {"max_ms", times.back()}};
  if (request.profile) report["profile"] = profile(model, session, request.seconds / 2);
  if (request.json) {
    print_json(report);
    return 0;
  }
  if (request.profile) print_profile(report["profile"]);
  std::cout << "median " << fixed(report["median_ms"], 3) << " ms, p99 " << fixed(report["p99_ms"], 3) << " ms, max "
            << fixed(times.back(), 3) << " ms (" << times.size() << " runs, " << report["threads"]
            << (report["threads"] == 1 ? " thread, " : " threads, ") << pith_model_isa(model.get()) << ")\n";
  return 0;
}

}  // namespace pith::cli
