#include <pith/pack.h>

#include <atomic>

#include "converter/api/doubts.h"
#include "converter/calibrate/calibrate.h"
#include "converter/import/model.h"
#include "converter/passes/passes.h"
#include "converter/write/file.h"

using namespace pith::converter;

struct pith_packer {
  Options options;
  std::string message;
  std::vector<std::byte> bytes;
  std::string graph_text;
  std::string report;
  std::vector<std::string> sources;
  Findings findings;
  pith_progress observer = nullptr;
  void* observer_context = nullptr;
  std::atomic<bool> is_cancelled = false;
};

namespace {

constexpr const char* kNoMemory =
    sizeof(void*) == 4 ? "out of memory in the address space of a 32-bit process: pack the model with a 64-bit Pith"
                       : "out of memory";

// No exception passes this.
template <typename Work>
pith_status guarded(std::string& message, const Work& work) noexcept {
  const auto report = [&](Status status, const char* reason) {
    try {
      message = reason;
    } catch (const std::bad_alloc&) {
      message.clear();
    }
    return static_cast<pith_status>(status);
  };
  try {
    work();
    return report(Status::kOk, "");
  } catch (const Failure& failure) {
    return report(failure.status(), failure.what());
  } catch (const std::bad_alloc&) {
    return report(Status::kOutOfMemory, kNoMemory);
  } catch (const std::length_error&) {  // A container that would outgrow the address space.
    return report(Status::kOutOfMemory, kNoMemory);
  } catch (const std::exception& other) {
    return report(Status::kBadModel, other.what());
  }
}

void pack(pith_packer& packer, std::string_view onnx_bytes, onnx::Files& files) {
  packer.options.check();
  packer.options.report_progress = [&packer](const char* stage, double share) {
    if (packer.observer != nullptr) packer.observer(packer.observer_context, stage, share);
    if (packer.is_cancelled.exchange(false)) throw Failure(Status::kCancelled, "the pack was cancelled");
  };
  const std::unique_ptr<ImportedModel> imported = import_model(onnx::parse_model(onnx_bytes), packer.options, files);
  optimize(imported->graph, [&](double share) { packer.options.report_progress("Optimizing", share); });
  if (packer.options.sparse != SparseMode::kOff) remove_channels(imported->graph);
  const Calibrated calibrated =
      packer.options.calibration.is_wanted() ? calibrate(*imported, packer.options) : Calibrated();
  ImportedModel& model = calibrated.model ? *calibrated.model : *imported;
  packer.report = calibrated.report;
  mark_exact(model.graph);
  fuse_elementwise(model.graph);
  mark_backgrounds(model.graph);
  packer.graph_text = print(model.graph);
  packer.sources = files.paths();
  if (!packer.options.encodings_path.empty()) packer.sources.push_back(packer.options.encodings_path);
  const std::vector<std::string>& samples = packer.options.calibration.samples.names;
  packer.sources.insert(packer.sources.end(), samples.begin(), samples.end());
  doubt_options(packer.options, model);
  packer.findings = model.findings;
  packer.findings.narrowest_bits = std::min(model.findings.narrowest_bits, bits_of(packer.options.weights));
  packer.bytes = write_file(model, packer.options);
}

std::string folder_of(const std::string& path) {
  const size_t separator = path.find_last_of(pith::runtime::kPathSeparators);
  return separator == std::string::npos ? "" : path.substr(0, std::max<size_t>(separator, 1));
}

void point_out_encodings(pith_packer& packer, const std::string& model_path) {
  const size_t dot = model_path.find_last_of("./\\");
  const std::string path =
      model_path.substr(0, dot != std::string::npos && model_path[dot] == '.' ? dot : model_path.size()) + ".encodings";
  pith::runtime::Error ignored(nullptr);
  if (packer.options.encodings_path.empty() && !packer.options.calibration.is_wanted() &&
      pith::runtime::MappedFile().open(path.c_str(), pith::runtime::system_allocator(), ignored) == Status::kOk)
    packer.findings.warnings.push_back(text(
        in_quotes(path), " lies beside the model, but is not used: give it with --encodings to quantize the model"));
}

struct OwnedTensor : pith_onnx_tensor {
  std::pair<std::string, Array> contents;
};

}  // namespace

pith_packer* pith_packer_create() { return new (std::nothrow) pith_packer; }
void pith_packer_destroy(pith_packer* packer) { delete packer; }

pith_status pith_packer_set(pith_packer* packer, const char* option, const char* value) {
  if (packer == nullptr) return PITH_BAD_ARGUMENT;
  return guarded(packer->message, [&] {
    if (option == nullptr || value == nullptr) bad_option("`option` or `value` is null");
    packer->options.set(option, value);
  });
}

pith_status pith_packer_set_samples(pith_packer* packer, const char* const* names, size_t count, pith_feed feed,
                                    void* context) {
  if (packer == nullptr) return PITH_BAD_ARGUMENT;
  return guarded(packer->message, [&] {
    if (feed == nullptr || (count > 0 && (names == nullptr || std::count(names, names + count, nullptr) > 0)))
      bad_option("`feed`, `names` or a name is null");
    packer->options.calibration.samples = {{names, names + count}, feed, context};
  });
}

pith_status pith_packer_add_operator(pith_packer* packer, const pith_operator* custom) {
  if (packer == nullptr) return PITH_BAD_ARGUMENT;
  return guarded(packer->message, [&] { packer->options.custom_operators.add(custom); });
}

void pith_packer_observe(pith_packer* packer, pith_progress progress, void* context) {
  if (packer == nullptr) return;
  packer->observer = progress;
  packer->observer_context = context;
}

void pith_packer_cancel(pith_packer* packer) {
  if (packer != nullptr) packer->is_cancelled = true;
}

pith_status pith_packer_pack_file(pith_packer* packer, const char* path) {
  if (packer == nullptr) return PITH_BAD_ARGUMENT;
  return guarded(packer->message, [&] {
    packer->bytes = {};
    if (path == nullptr) bad_option("`path` is null");
    onnx::Files files(folder_of(path));
    pack(*packer, files.read(path), files);
    point_out_encodings(*packer, path);
  });
}

pith_status pith_packer_pack_memory(pith_packer* packer, const void* onnx, size_t bytes, const char* folder) {
  if (packer == nullptr) return PITH_BAD_ARGUMENT;
  return guarded(packer->message, [&] {
    packer->bytes = {};
    if (onnx == nullptr && bytes > 0) bad_option("`onnx` is null");
    onnx::Files files(folder != nullptr ? std::optional<std::string>(folder) : std::nullopt);
    pack(*packer, {static_cast<const char*>(onnx), bytes}, files);
  });
}

const char* pith_packer_message(const pith_packer* packer) {
  return packer != nullptr ? packer->message.c_str() : "`packer` is null";
}

const void* pith_packer_bytes(const pith_packer* packer, size_t* bytes) {
  const size_t size = packer != nullptr ? packer->bytes.size() : 0;
  if (bytes != nullptr) *bytes = size;
  return size > 0 ? packer->bytes.data() : nullptr;
}

const char* pith_packer_graph_text(const pith_packer* packer) {
  return pith_packer_bytes(packer, nullptr) != nullptr ? packer->graph_text.c_str() : nullptr;
}

const char* pith_packer_report(const pith_packer* packer) {
  return pith_packer_bytes(packer, nullptr) != nullptr ? packer->report.c_str() : "";
}

const char* pith_packer_warning(const pith_packer* packer, size_t index) {
  return packer != nullptr && index < packer->findings.warnings.size() ? packer->findings.warnings[index].c_str()
                                                                       : nullptr;
}

const char* pith_packer_source(const pith_packer* packer, size_t index) {
  return packer != nullptr && index < packer->sources.size() ? packer->sources[index].c_str() : nullptr;
}

int32_t pith_packer_is_map(const pith_packer* packer, const char* output) {
  return packer != nullptr && output != nullptr && std::ranges::count(packer->findings.map_outputs, output) > 0 ? 1 : 0;
}

double pith_packer_tolerance(const pith_packer* packer) {
  const int bits = packer != nullptr ? packer->findings.narrowest_bits : 32;
  return bits >= 32 ? 2e-4 : bits >= 16 ? 1e-2 : 8e-2;
}

pith_status pith_replace_file(const char* from, const char* to, pith_error* error) {
  pith::runtime::Error report(error);
  return static_cast<pith_status>(from == nullptr || to == nullptr
                                      ? report.fail(Status::kBadArgument, "`from` or `to` is null")
                                      : rename_over(from, to, pith::runtime::system_allocator(), report));
}

pith_status pith_onnx_tensor_read(const void* data, size_t bytes, pith_onnx_tensor** tensor, pith_error* error) {
  std::string message;
  const pith_status status = guarded(message, [&] {
    if (tensor == nullptr || (data == nullptr && bytes > 0)) bad_option("`data` or `tensor` is null");
    *tensor = nullptr;
    auto* owned = new OwnedTensor{{}, onnx::decode_tensor_file({static_cast<const char*>(data), bytes})};
    const Array& array = owned->contents.second;
    owned->name = owned->contents.first.c_str();
    owned->tensor = {static_cast<pith_type>(array.type()), array.shape().rank, array.shape().begin(),
                     array.bytes().data(), array.count()};
    *tensor = owned;
  });
  pith::runtime::Error(error).append("{}", {message.c_str()});
  return status;
}

void pith_onnx_tensor_destroy(pith_onnx_tensor* tensor) { delete static_cast<OwnedTensor*>(tensor); }
