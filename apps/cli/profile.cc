#include "apps/cli/profile.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "apps/cli/table.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostTurns = 500000;  // About 50 MB of trace.

double gflops_of(double flops, double milliseconds) { return milliseconds > 0 ? flops / milliseconds / 1e6 : 0; }

void list_entries(const Json& entries, std::vector<const Json*>& list) {
  for (const Json& entry : entries) {
    if (entry["own_ms"] > 0) list.push_back(&entry);
    for (const Json& body : entry["bodies"]) list_entries(body, list);
  }
}

void sort_by_time(std::vector<const Json*>& list) {
  std::ranges::stable_sort(list, std::greater(), [](const Json* entry) { return (*entry)["own_ms"].get<double>(); });
}

}  // namespace

Profiler::Profiler(const Model& model, Session& session, bool keeps_turns)
    : session_(session), layers_(layers_of(model)), keeps_turns_(keeps_turns) {
  // So that nothing allocates, and so throws, inside a run.
  for_each_layer(layers_, [&](const pith_layer& layer, const std::string&) { totals_[&layer] = {}; });
  open_.reserve(totals_.size() + 1);
  turns_.reserve(keeps_turns ? kMostTurns : 0);
  pith_session_trace(
      session.get(), [](void* self, const pith_trace_event* event) { static_cast<Profiler*>(self)->hear(*event); },
      this);
}

// The time since the last event belongs to the innermost layer that was running.
void Profiler::hear(const pith_trace_event& event) {
  const Clock::time_point now = Clock::now();
  if (!open_.empty()) {
    Totals& totals = totals_[open_.back().layer];
    totals.milliseconds += std::chrono::duration<double, std::milli>(now - last_).count();
    totals.flops += event.flops;
  }
  last_ = now;
  if (event.finished == 0) return open_.push_back({event.layer, now, {}});
  if (keeps_turns_ && turns_.size() < kMostTurns) turns_.push_back({event.layer, open_.back().start, now});
  open_.pop_back();
}

Json Profiler::entries_of(const std::vector<LayerTree>& layers, double runs) const {
  Json entries = Json::array();
  for (const auto& [layer, bodies] : layers) {
    const Totals& totals = totals_.at(layer);
    double with_bodies = totals.milliseconds / runs;
    Json inner = Json::array();
    for (const std::vector<LayerTree>& body : bodies) {
      for (const Json& entry : inner.emplace_back(entries_of(body, runs)))
        with_bodies += entry["mean_ms"].get<double>();
    }
    entries.push_back({{"name", layer->name},
                       {"op", layer->op},
                       {"onnx_op", onnx_op_of(*layer)},
                       {"kernel", layer->kernel},
                       {"mean_ms", with_bodies},
                       {"own_ms", totals.milliseconds / runs},
                       {"gflops", gflops_of(totals.flops, totals.milliseconds)},
                       {"bodies", inner}});
  }
  return entries;
}

void Profiler::report(size_t runs, Json& document) const {
  document["profile"] = entries_of(layers_, static_cast<double>(runs));
  std::map<std::pair<std::string, std::string>, std::pair<size_t, Totals>> by_op;
  for_each_layer(layers_, [&](const pith_layer& layer, const std::string&) {
    const Totals& own = totals_.at(&layer);
    if (own.milliseconds == 0) return;
    auto& [count, totals] = by_op[{onnx_op_of(layer), layer.kernel}];
    ++count;
    totals = {totals.milliseconds + own.milliseconds, totals.flops + own.flops};
  });
  std::vector<Json> ops;
  ops.reserve(by_op.size());
  for (const auto& [op, sum] : by_op) {
    ops.push_back({{"onnx_op", op.first},
                   {"kernel", op.second},
                   {"layers", sum.first},
                   {"own_ms", sum.second.milliseconds / static_cast<double>(runs)},
                   {"gflops", gflops_of(sum.second.flops, sum.second.milliseconds)}});
  }
  std::vector<const Json*> order(ops.size());
  std::ranges::transform(ops, order.begin(), [](const Json& op) { return &op; });
  sort_by_time(order);
  document["ops"] = Json::array();
  for (const Json* op : order) document["ops"].push_back(*op);
}

std::string Profiler::trace() const {
  std::vector<Turn> turns(turns_.rbegin(), turns_.rend());  // A turn then comes before those inside it.
  std::ranges::stable_sort(turns, {}, &Turn::start);
  const auto microseconds = [](Clock::duration span) {
    return std::chrono::duration<double, std::micro>(span).count();
  };
  std::string events;
  for (const auto& [layer, start, end] : turns) {
    const Json event = {{"name", *layer->name != '\0' ? layer->name : layer->op},
                        {"cat", onnx_op_of(*layer)},
                        {"ph", "X"},
                        {"ts", microseconds(start - turns[0].start)},
                        {"dur", microseconds(end - start)},
                        {"pid", 1},
                        {"tid", 1},
                        {"args", {{"kernel", layer->kernel}}}};
    events += (events.empty() ? "\n" : ",\n") + event.dump(-1, ' ', true, Json::error_handler_t::replace);
  }
  return "{\"traceEvents\": [" + events + "\n]}\n";
}

void print_profile(const Json& document, bool lists_all) {
  constexpr size_t kShown = 10;
  const double peak = document["peak_gflops"].is_null() ? 0 : document["peak_gflops"].get<double>();
  double total = 1e-12;
  for (const Json& op : document["ops"]) total += op["own_ms"].get<double>();
  const auto print = [&](const std::string& title, const char* last_column, std::span<const Json* const> entries) {
    std::vector<Row> rows = {{"ms", "share", "GFLOP/s", "of peak", "op", "kernel", last_column}};
    for (const Json* entry : entries) {
      const double time = (*entry)["own_ms"];
      const double speed = (*entry)["gflops"];
      rows.push_back({fixed(time, 3), fixed(100 * time / total, 1) + "%", speed > 0 ? fixed(speed, 1) : "",
                      speed > 0 && peak > 0 ? fixed(100 * speed / peak, 0) + "%" : "", (*entry)["onnx_op"],
                      (*entry)["kernel"],
                      entry->contains("name") ? (*entry)["name"].get<std::string>() : (*entry)["layers"].dump()});
    }
    std::cout << title << '\n';
    print_table(rows, "rrrrlll");
  };
  std::vector<const Json*> in_order;
  list_entries(document["profile"], in_order);
  std::vector<const Json*> slowest = in_order;
  sort_by_time(slowest);
  slowest.resize(std::min(slowest.size(), kShown));
  const bool hides_some = !lists_all && slowest.size() < in_order.size();
  print(io::text("Slowest layers", hides_some ? io::text(", of ", in_order.size(), " (--all lists each)") : ""), "node",
        slowest);
  std::vector<const Json*> ops;
  for (const Json& op : document["ops"]) ops.push_back(&op);
  print("Total for each op", "layers", ops);
  if (lists_all) print("Layers in order", "node", in_order);
  if (peak > 0)
    std::cout << "This machine's float32 peak is " << fixed(peak, 0)
              << " GFLOP/s. Winograd, int8 and pruning can pass it.\n";
}

}  // namespace pith::cli
