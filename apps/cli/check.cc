// Checks built-in layers on this machine, and times them.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "apps/cli/machine.h"
#include "apps/cli/model.h"
#include "apps/cli/peak.h"
#include "apps/cli/probes.h"
#include "apps/cli/table.h"
#include "apps/cli/timing.h"
#include "apps/io/text.h"

namespace pith::cli {
namespace {

using Json = nlohmann::ordered_json;

// A packed probe, opened for one instruction set.
Model open_probe(std::string_view packed, pith_isa limit) {
  pith_model_options options = {sizeof(options)};
  options.isa_limit = limit;
  Model model;
  model.open_memory(packed.data(), packed.size(), &options).or_throw();
  return model;
}

Session finished_run(const Model& model, const Probe& probe, uint32_t threads) {
  Session session;
  session.create(model, threads).or_throw();
  session.set_input(0, PITH_FLOAT32, probe.shape.data(), probe.shape.size(), probe.input.data()).or_throw();
  session.run().or_throw();
  return session;
}

// As a share of the tolerance, so more than 1 is wrong.
double worst_error(const Session& session, const Probe& probe) {
  const pith_tensor& output = *session.output(0).get();
  if (output.type != PITH_FLOAT32 || output.count != probe.expected.size()) io::fail("the output has the wrong size");
  double worst = 0;
  for (size_t i = 0; i < output.count; ++i) {
    const double error = std::abs(static_cast<const float*>(output.data)[i] - probe.expected[i]) / probe.tolerance;
    if (!std::isfinite(error)) io::fail("element ", i, " is not finite");
    worst = std::max(worst, error);
  }
  return worst;
}

std::string kernels_of(const Model& model) {
  std::string names;
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i) {
    if (*layer->kernel != '\0') names += io::text(names.empty() ? "" : ", ", layer->kernel);
  }
  return names;
}

// Its answers are checked with each instruction set, on one thread and on two. The best set is timed, on one.
void run_probe(const Probe& probe, double seconds, Json& report, Json& layer) {
  const std::unique_ptr<pith_packer, decltype(&pith_packer_destroy)> packer(pith_packer_create(), pith_packer_destroy);
  if (pith_packer_pack_memory(packer.get(), probe.onnx.data(), probe.onnx.size(), nullptr) != PITH_OK)
    io::fail(pith_packer_message(packer.get()));
  size_t size = 0;
  const auto* bytes = static_cast<const char*>(pith_packer_bytes(packer.get(), &size));
  Json sets = Json::array();
  double worst = 0;
  for (const pith_isa limit : {PITH_ISA_BEST, PITH_ISA_AVX2, PITH_ISA_BASELINE}) {
    const Model model = open_probe({bytes, size}, limit);
    const std::string isa = pith_model_isa(model.get());
    if (!sets.empty() && sets.back() == isa) continue;
    sets.push_back(isa);
    Session session = finished_run(model, probe, 1);
    const double error = std::max(worst_error(session, probe), worst_error(finished_run(model, probe, 2), probe));
    worst = std::max(worst, error);
    if (error > 1 && !layer.contains("failure")) layer["failure"] = "wrong with " + isa;
    if (limit != PITH_ISA_BEST) continue;
    const double median = percentile(time_runs(session, seconds), 0.5);
    layer["kernel"] = kernels_of(model);
    layer["median_ms"] = median;
    if (probe.operations > 0) layer["gops"] = probe.operations / median / 1e6;
  }
  layer["error"] = worst;
  report["isas"] = sets;
}

void print_check(const Json& report, size_t wrong) {
  const auto words = [&](const char* key) { return io::printable(report[key].get<std::string>()); };
  std::string sets;
  for (const Json& isa : report["isas"]) sets += (sets.empty() ? "" : ", ") + isa.get<std::string>();
  std::cout << "Pith " << words("version") << " for " << words("target") << ", built by " << words("compiler")
            << "\nSystem:    " << words("system") << "\nProcessor: " << words("processor")
            << "\nCores:     " << report["cores"] << "\nChecked:   " << sets << '\n';
  if (report.contains("peak_gflops")) std::cout << "Peak:      " << fixed(report["peak_gflops"], 1) << " GFLOP/s\n";
  std::vector<Row> rows = {{"Layer", "Kernel", "ms", "GOP/s", "Error/limit", "Answer"}};
  for (const Json& layer : report["layers"]) {
    const auto number = [&](const char* key, int decimals) {
      return layer.contains(key) ? fixed(layer[key], decimals) : "";
    };
    rows.push_back({layer.value("name", ""), layer.value("kernel", ""), number("median_ms", 3), number("gops", 1),
                    number("error", 2), layer.value("failure", "right")});
  }
  std::cout << '\n';
  print_table(rows, "llrrrl");
  const size_t count = report["layers"].size();
  std::cout << '\n'
            << (wrong == 0 ? io::text("All ", count, " layers are right.")
                           : io::text(wrong, " of ", count, " layers FAILED."))
            << '\n';
}

}  // namespace

int check(const Request& request) {
  Json report = {{"version", pith_version()},     {"target", PITH_TARGET},
                 {"compiler", PITH_COMPILER},     {"system", operating_system_text()},
                 {"processor", processor_text()}, {"cores", pith_core_count()},
                 {"isas", Json::array()}};
  const std::vector<Probe> probes = make_probes();
  Json layers;
  size_t wrong = 0;
  for (const Probe& probe : probes) {
    Json layer = {{"name", probe.name}};
    try {
      run_probe(probe, request.seconds / static_cast<double>(probes.size()), report, layer);
    } catch (const std::exception& error) {  // The other layers still tell something.
      layer["failure"] = error.what();
    }
    wrong += layer.count("failure");
    layers.push_back(layer);
  }
  if (const double peak = report["isas"].empty() ? 0 : peak_gflops(report["isas"][0].get<std::string>()); peak > 0)
    report["peak_gflops"] = peak;
  report["layers"] = layers;
  report["passed"] = wrong == 0;
  if (request.json) {
    print_json(report);
  } else {
    print_check(report, wrong);
  }
  return wrong == 0 ? 0 : 1;
}

}  // namespace pith::cli
