#include "apps/onnxruntime/session.h"

#include <cstring>
#include <thread>

#include "apps/onnxruntime/platform/system.h"

namespace pith::ort {
namespace {

using Names = const char* const*;
using Values = const OrtValue* const*;

uint32_t thread_count(const OrtEnv& environment, const OrtSessionOptions& options) {
  const int asked = options.uses_global_threads ? environment.global_threads : options.threads;
  return asked > 0 ? static_cast<uint32_t>(asked) : pith_core_count();
}

OrtLogger logger_for(const OrtEnv& environment, const OrtSessionOptions& options) {
  if (options.logging_function == nullptr) return environment.logger;
  return {environment.logger.level, options.logging_function, options.logging_context, environment.logger.id};
}

OrtSession* open_path(const OrtEnv& environment, Path path, const OrtSessionOptions* options) {
  if (path.empty()) fail(ORT_NO_SUCHFILE, "the model's path is empty");
  return new OrtSession{std::make_shared<SharedSession>(environment, options, Recipe{.path = to_utf8(path)})};
}

OrtSession* open_bytes(const OrtEnv& environment, const void* data, size_t size, const OrtSessionOptions* options) {
  const std::string_view bytes(static_cast<const char*>(elements(data, size, "model_data")), size);
  return new OrtSession{std::make_shared<SharedSession>(environment, options, Recipe{.bytes = bytes})};
}

// The arguments of Run and RunAsync.
struct Request {
  void run(SharedSession& session) const {
    std::vector<Feed> feeds;
    std::vector<Fetch> fetches;
    for (size_t i = 0; i < input_count; ++i) {
      if (elements(input_names, 1, "input_names")[i] == nullptr || elements(inputs, 1, "inputs")[i] == nullptr)
        fail(ORT_INVALID_ARGUMENT, "input ", i, " or its name is null");
      feeds.push_back({input_names[i], inputs[i]});
    }
    for (size_t i = 0; i < output_count; ++i) {
      if (elements(output_names, 1, "output_names")[i] == nullptr)
        fail(ORT_INVALID_ARGUMENT, "the name of output ", i, " is null");
      fetches.push_back({output_names[i]});
      if (elements(outputs, 1, "outputs")[i] != nullptr) fetches.back().value = *outputs[i];
    }
    session.run(options, feeds, fetches);
    std::vector<std::unique_ptr<OrtValue>> made(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      if (outputs[i] == nullptr) made[i] = std::make_unique<OrtValue>(std::move(*fetches[i].value));
    }
    for (size_t i = 0; i < output_count; ++i) {
      if (made[i] != nullptr) outputs[i] = made[i].release();
    }
  }

  const OrtRunOptions* options;
  Names input_names;
  Values inputs;
  size_t input_count;
  Names output_names;
  size_t output_count;
  OrtValue** outputs;
};

void run_in_background(std::shared_ptr<SharedSession> session, const Request& request, RunAsyncCallbackFn finish,
                       void* context) {
  std::thread([session = std::move(session), request, finish, context]() mutable {
    OrtStatus* status = nullptr;
    try {
      request.run(*session);
    } catch (...) {
      status = current_status();
    }
    session.reset();  // Once it has been told, the app may destroy what the session uses.
    finish(context, request.outputs, status == nullptr ? request.output_count : 0, status);
  }).detach();
}

}  // namespace

SharedSession::SharedSession(const OrtEnv& environment, const OrtSessionOptions* options, Recipe source)
    : options_(options != nullptr ? *options : OrtSessionOptions()),
      logger_(logger_for(environment, options_)),
      operators_(options_, logger_),
      threads_(thread_count(environment, options_)),
      recipe_(std::move(source)) {
  recipe_.data_folder = options_.entry("session.model_external_initializers_file_folder_path");
  recipe_.cache_folder = options_.entry("pith.cache_folder");
  if (recipe_.cache_folder.empty()) recipe_.cache_folder = environment_variable("PITH_MODEL_CACHE");
  recipe_.operators = operators_.all();
  if (options_.entry("session.use_env_allocators") == "1") recipe_.allocator = environment.allocator;
  latest_ = first_ = std::make_shared<Engine>(recipe_, threads_, options_.optimized_path);
  if (first_->opened().is_from_onnx() && pith_model_fixed_input(model().get(), 0) != nullptr) onnx_ = recipe_.bytes;
  recipe_.bytes = onnx_;
}

bool SharedSession::is_fixed(const char* name) const {
  for (size_t i = 0; const char* fixed = pith_model_fixed_input(model().get(), i); ++i) {
    if (std::strcmp(fixed, name) == 0) return true;
  }
  return false;
}

// Weights that the model lists among its inputs are packed as constants, until a run turns out to feed them.
std::shared_ptr<Engine> SharedSession::engine_for(std::span<const Feed> feeds) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const Feed& feed : feeds) {
    if (latest_->model().find_any_input(feed.name) < 0 && is_fixed(feed.name)) names.emplace_back(feed.name);
  }
  if (names.empty()) return latest_;
  if (!first_->opened().is_from_onnx())
    fail(ORT_INVALID_ARGUMENT, "input ", in_quotes(names[0]), " was packed as a constant: pack the model with --feed");
  for (size_t i = 0; const pith_port* port = latest_->model().optional_input(i); ++i) names.emplace_back(port->name);
  recipe_.fed_inputs = names;
  return latest_ = std::make_shared<Engine>(recipe_, threads_);
}

void SharedSession::run(const OrtRunOptions* options, std::span<const Feed> feeds, std::span<Fetch> fetches) {
  engine_for(feeds)->run(options, feeds, fetches);
}

void serve_sessions(OrtApi& table) {
  using Settings = const OrtSessionOptions*;
  PITH_SERVE(CreateSession, [](const OrtEnv& environment, Path path, Settings options, OrtSession*& session) {
    session = nullptr;
    session = open_path(environment, path, options);
  });
  PITH_SERVE(CreateSessionFromArray,
             [](const OrtEnv& environment, const void* data, size_t size, Settings options, OrtSession*& session) {
               session = nullptr;
               session = open_bytes(environment, data, size, options);
             });
  PITH_SERVE(CreateSessionWithPrepackedWeightsContainer, [](const OrtEnv& environment, Path path, Settings options,
                                                            OrtPrepackedWeightsContainer*, OrtSession*& session) {
    session = nullptr;
    session = open_path(environment, path, options);
  });
  PITH_SERVE(CreateSessionFromArrayWithPrepackedWeightsContainer,
             [](const OrtEnv& environment, const void* data, size_t size, Settings options,
                OrtPrepackedWeightsContainer*, OrtSession*& session) {
               session = nullptr;
               session = open_bytes(environment, data, size, options);
             });
  PITH_SERVE_RELEASE(Session);
  PITH_SERVE(CreateAllocator, [](const OrtSession& session, const OrtMemoryInfo& memory, OrtAllocator*& allocator) {
    require_cpu(memory);
    allocator = &session.shared->allocator();
  });
  PITH_SERVE(Run, [](OrtSession& session, const OrtRunOptions* options, Names input_names, Values inputs,
                     size_t input_count, Names output_names, size_t output_count, OrtValue** outputs) {
    Request{options, input_names, inputs, input_count, output_names, output_count, outputs}.run(*session.shared);
  });
  PITH_SERVE(RunAsync, [](OrtSession& session, const OrtRunOptions* options, Names input_names, Values inputs,
                          size_t input_count, Names output_names, size_t output_count, OrtValue** outputs,
                          std::remove_pointer_t<RunAsyncCallbackFn>& finish, void* context) {
    run_in_background(session.shared, {options, input_names, inputs, input_count, output_names, output_count, outputs},
                      finish, context);
  });
}

}  // namespace pith::ort
