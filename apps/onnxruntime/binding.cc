// IoBinding: inputs and outputs that are named once, for many runs.
#include "apps/onnxruntime/session.h"

struct OrtIoBinding {
  struct Output {
    std::string name;
    std::optional<OrtValue> value;
    bool is_apps;  // Otherwise a run supplies the value.
  };

  std::shared_ptr<pith::ort::SharedSession> session;
  std::map<std::string, OrtValue> inputs;
  mutable std::vector<Output> outputs;  // In the order of their first binding.
};

namespace pith::ort {
namespace {

void bind_output(OrtIoBinding& binding, std::string_view name, std::optional<OrtValue> value) {
  const auto place = std::ranges::find(binding.outputs, name, &OrtIoBinding::Output::name);
  const bool is_apps = value.has_value();
  (place != binding.outputs.end() ? *place : binding.outputs.emplace_back()) = {std::string(name), std::move(value),
                                                                                is_apps};
}

void run_bound(SharedSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
  std::vector<Feed> feeds;
  std::vector<Fetch> fetches;
  feeds.reserve(binding.inputs.size());
  fetches.reserve(binding.outputs.size());
  for (const auto& [name, value] : binding.inputs) feeds.push_back({name.c_str(), &value});
  for (const auto& [name, value, is_apps] : binding.outputs) fetches.push_back({name.c_str(), value, !is_apps});
  session.run(options, feeds, fetches);
  for (size_t i = 0; i < fetches.size(); ++i) binding.outputs[i].value = std::move(fetches[i].value);
}

// The names follow each other without nulls.
void list_names(const OrtIoBinding& binding, OrtAllocator& allocator, char*& names, size_t*& lengths) {
  std::string joined;
  Allocated<size_t> list = allocate<size_t>(allocator, binding.outputs.size());
  for (size_t i = 0; i < binding.outputs.size(); ++i) {
    joined += binding.outputs[i].name;
    list.get()[i] = binding.outputs[i].name.size();
  }
  names = copy_string(joined, allocator).release();
  lengths = list.release();
}

OrtValue** list_values(const OrtIoBinding& binding, OrtAllocator& allocator) {
  std::vector<std::unique_ptr<OrtValue>> values;
  for (const OrtIoBinding::Output& output : binding.outputs) {
    if (!output.value) fail(ORT_FAIL, "output ", in_quotes(output.name), " has no value before a run");
    values.push_back(std::make_unique<OrtValue>(*output.value));
  }
  OrtValue** list = allocate<OrtValue*>(allocator, values.size()).release();
  for (size_t i = 0; i < values.size(); ++i) list[i] = values[i].release();
  return list;
}

}  // namespace

void serve_bindings(OrtApi& table) {
  PITH_SERVE(CreateIoBinding,
             [](OrtSession& session, OrtIoBinding*& binding) { binding = new OrtIoBinding{session.shared}; });
  PITH_SERVE_RELEASE(IoBinding);
  PITH_SERVE(BindInput, [](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    const std::string key(name);
    if (!binding.session->takes(key.c_str())) fail(ORT_FAIL, "the model has no input ", in_quotes(name));
    binding.inputs[key] = value;
  });
  PITH_SERVE(BindOutput, [](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    bind_output(binding, name, value);
  });
  PITH_SERVE(BindOutputToDevice, [](OrtIoBinding& binding, std::string_view name, const OrtMemoryInfo& memory) {
    require_cpu(memory);
    bind_output(binding, name, {});
  });
  PITH_SERVE(ClearBoundInputs, [](OrtIoBinding& binding) { binding.inputs.clear(); });
  PITH_SERVE(ClearBoundOutputs, [](OrtIoBinding& binding) { binding.outputs.clear(); });
  PITH_SERVE(SynchronizeBoundInputs, [](OrtIoBinding&) {});
  PITH_SERVE(SynchronizeBoundOutputs, [](OrtIoBinding&) {});
  PITH_SERVE(RunWithBinding, [](OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
    run_bound(*session.shared, options, binding);
  });
  PITH_SERVE(GetBoundOutputNames,
             [](const OrtIoBinding& binding, OrtAllocator& allocator, char*& names, size_t*& lengths, size_t& count) {
               names = nullptr;
               lengths = nullptr;
               count = binding.outputs.size();
               if (count > 0) list_names(binding, allocator, names, lengths);
             });
  PITH_SERVE(GetBoundOutputValues,
             [](const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& values, size_t& count) {
               values = binding.outputs.empty() ? nullptr : list_values(binding, allocator);
               count = binding.outputs.size();
             });
}

}  // namespace pith::ort
