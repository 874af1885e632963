#include "apps/onnxruntime/options.h"

#include <algorithm>

#include "apps/onnxruntime/platform/system.h"

struct OrtThreadingOptions {
  int threads = 0;
};

// Pith plans its own memory, and needs none of these. They exist to be passed around.
struct OrtArenaCfg {};
struct OrtPrepackedWeightsContainer {};

std::string OrtSessionOptions::entry(std::string_view key) const {
  const auto place = entries.find(key);
  return place != entries.end() ? place->second : "";
}

void OrtRunOptions::set_terminate(bool terminate) {
  const std::scoped_lock lock(mutex_);
  terminates_ = terminate;
  for (pith_session* session : running_) (terminate ? pith_session_cancel : pith_session_withdraw_cancel)(session);
}

OrtRunOptions::Watch::Watch(const OrtRunOptions* options, pith_session* session)
    : options_(options), session_(session) {
  if (options == nullptr) return;
  const std::scoped_lock lock(options->mutex_);
  options->running_.push_back(session);
  if (options->terminates_) pith_session_cancel(session);
}

OrtRunOptions::Watch::~Watch() {
  if (options_ == nullptr) return;
  const std::scoped_lock lock(options_->mutex_);
  std::erase(options_->running_, session_);
  pith_session_withdraw_cancel(session_);
}

namespace pith::ort {
namespace {

using Options = OrtSessionOptions;
using Strings = const char* const*;

constexpr const char* kCpuProvider = "CPUExecutionProvider";

struct SharedEnvironment {
  std::mutex mutex;
  OrtEnv* environment = nullptr;
  int owners = 0;
};

SharedEnvironment& shared_environment() {
  static SharedEnvironment shared;
  return shared;
}

OrtEnv* share_environment(OrtLoggingFunction function, void* context, OrtLoggingLevel level, const char* id,
                          const OrtThreadingOptions* threading) {
  SharedEnvironment& shared = shared_environment();
  const std::scoped_lock lock(shared.mutex);
  if (shared.owners == 0) {
    shared.environment =
        new OrtEnv{{level, function, context, id != nullptr ? id : ""}, threading != nullptr ? threading->threads : 0};
  }
  ++shared.owners;
  return shared.environment;
}

void release_environment(const OrtEnv* environment) {
  SharedEnvironment& shared = shared_environment();
  const std::scoped_lock lock(shared.mutex);
  if (environment != nullptr && environment == shared.environment && --shared.owners == 0)
    delete std::exchange(shared.environment, nullptr);
}

template <typename Type>
struct Acceptance;
template <typename Object, typename... Arguments>
struct Acceptance<OrtStatus*(Object*, Arguments...)> {
  static OrtStatus* ORT_API_CALL call(Object* object, Arguments... /*arguments*/) noexcept {
    return object != nullptr ? nullptr : api().CreateStatus(ORT_INVALID_ARGUMENT, "the first argument is null");
  }
};

// For settings that cannot change a result.
template <typename... Slots>
void accept_and_ignore(Slots&... slots) {
  ((slots = Acceptance<typename Signature<Slots>::Type>::call), ...);
}

void serve_environment(OrtApi& table) {
  PITH_SERVE(CreateEnv, [](OrtLoggingLevel level, const char* id, OrtEnv*& environment) {
    environment = share_environment(nullptr, nullptr, level, id, nullptr);
  });
  PITH_SERVE(CreateEnvWithCustomLogger,
             [](OrtLoggingFunction function, void* context, OrtLoggingLevel level, const char* id,
                OrtEnv*& environment) { environment = share_environment(function, context, level, id, nullptr); });
  PITH_SERVE(CreateEnvWithGlobalThreadPools,
             [](OrtLoggingLevel level, const char* id, const OrtThreadingOptions* threading, OrtEnv*& environment) {
               environment = share_environment(nullptr, nullptr, level, id, threading);
             });
  PITH_SERVE(CreateEnvWithCustomLoggerAndGlobalThreadPools,
             [](OrtLoggingFunction function, void* context, OrtLoggingLevel level, const char* id,
                const OrtThreadingOptions* threading,
                OrtEnv*& environment) { environment = share_environment(function, context, level, id, threading); });
  PITH_SERVE(CreateEnvWithOptions, [](const OrtEnvCreationOptions& given, OrtEnv*& environment) {
    const auto level =
        static_cast<OrtLoggingLevel>(std::clamp<int>(given.logging_severity_level, 0, ORT_LOGGING_LEVEL_FATAL));
    environment = share_environment(given.custom_logging_function, given.custom_logging_param, level, given.log_id,
                                    given.threading_options);
  });
  PITH_SERVE(ReleaseEnv, [](OrtEnv* environment) { release_environment(environment); });
  PITH_SERVE(UpdateEnvWithCustomLogLevel,
             [](OrtEnv& environment, OrtLoggingLevel level) { environment.logger.level = level; });
  PITH_SERVE(RegisterAllocator,
             [](OrtEnv& environment, OrtAllocator& allocator) { environment.allocator = &allocator; });
  PITH_SERVE(UnregisterAllocator, [](OrtEnv& environment, const OrtMemoryInfo&) { environment.allocator = nullptr; });
  PITH_SERVE(GetSharedAllocator, [](OrtEnv& environment, const OrtMemoryInfo& memory, OrtAllocator*& allocator) {
    allocator = environment.allocator;
    if (allocator == nullptr) allocator = &default_allocator();
    if (memory.device != OrtMemoryInfoDeviceType_CPU) allocator = nullptr;
  });
  accept_and_ignore(table.EnableTelemetryEvents, table.DisableTelemetryEvents, table.SetLanguageProjection,
                    table.CreateAndRegisterAllocator, table.CreateAndRegisterAllocatorV2);
}

void serve_tuning(OrtApi& table) {
  PITH_SERVE(CreateThreadingOptions, [](OrtThreadingOptions*& options) { options = new OrtThreadingOptions; });
  PITH_SERVE_RELEASE(ThreadingOptions);
  PITH_SERVE(SetGlobalIntraOpNumThreads, [](OrtThreadingOptions& options, int threads) { options.threads = threads; });
  PITH_SERVE(CreateArenaCfg, [](size_t, int, int, int, OrtArenaCfg*& arena) { arena = new OrtArenaCfg; });
  PITH_SERVE(CreateArenaCfgV2, [](Strings, const size_t*, size_t, OrtArenaCfg*& arena) { arena = new OrtArenaCfg; });
  PITH_SERVE_RELEASE(ArenaCfg);
  PITH_SERVE(CreatePrepackedWeightsContainer,
             [](OrtPrepackedWeightsContainer*& container) { container = new OrtPrepackedWeightsContainer; });
  PITH_SERVE_RELEASE(PrepackedWeightsContainer);
  accept_and_ignore(table.SetGlobalInterOpNumThreads, table.SetGlobalSpinControl, table.SetGlobalDenormalAsZero,
                    table.SetGlobalIntraOpThreadAffinity, table.SetGlobalCustomCreateThreadFn,
                    table.SetGlobalCustomThreadCreationOptions, table.SetGlobalCustomJoinThreadFn);
  accept_and_ignore(table.SetSessionExecutionMode, table.EnableProfiling, table.DisableProfiling,
                    table.EnableMemPattern, table.DisableMemPattern, table.EnableCpuMemArena, table.DisableCpuMemArena,
                    table.SetSessionLogId, table.SetSessionLogVerbosityLevel, table.SetSessionLogSeverityLevel,
                    table.SetSessionGraphOptimizationLevel, table.SetInterOpNumThreads, table.SetDeterministicCompute,
                    table.AddFreeDimensionOverride, table.SessionOptionsSetCustomCreateThreadFn,
                    table.SessionOptionsSetCustomThreadCreationOptions, table.SessionOptionsSetCustomJoinThreadFn,
                    table.SessionOptionsSetEpSelectionPolicy, table.SetEpDynamicOptions);
}

void serve_session_options(OrtApi& table) {
  PITH_SERVE(CreateSessionOptions, [](Options*& options) { options = new Options; });
  PITH_SERVE(CloneSessionOptions, [](const Options& options, Options*& copy) { copy = new Options(options); });
  PITH_SERVE_RELEASE(SessionOptions);
  PITH_SERVE(SetIntraOpNumThreads, [](Options& options, int threads) { options.threads = threads; });
  PITH_SERVE(DisablePerSessionThreads, [](Options& options) { options.uses_global_threads = true; });
  PITH_SERVE(SetOptimizedModelFilePath, [](Options& options, Path path) { options.optimized_path = to_utf8(path); });
  PITH_SERVE(AddFreeDimensionOverrideByName, [](Options& options, std::string_view name, int64_t size) {
    options.free_sizes[std::string(name)] = size;
  });
  PITH_SERVE(SetUserLoggingFunction, [](Options& options, OrtLoggingFunction function, void* context) {
    options.logging_function = function;
    options.logging_context = context;
  });
  PITH_SERVE(AddSessionConfigEntry, [](Options& options, std::string_view key, std::string_view value) {
    options.entries[std::string(key)] = value;
  });
  PITH_SERVE(HasSessionConfigEntry, [](const Options& options, std::string_view key, int& answer) {
    answer = options.entries.contains(key) ? 1 : 0;
  });
  PITH_SERVE(GetSessionConfigEntry, [](const Options& options, std::string_view key, char* buffer, size_t& size) {
    if (!options.entries.contains(key)) fail(ORT_INVALID_ARGUMENT, "the options have no entry ", in_quotes(key));
    copy_to_buffer(options.entry(key), buffer, size);
  });
  PITH_SERVE(GetSessionOptionsConfigEntries,
             [](const Options& options, OrtKeyValuePairs*& pairs) { pairs = new OrtKeyValuePairs(options.entries); });
}

void serve_providers(OrtApi& table) {
  PITH_SERVE(GetAvailableProviders, [](char**& names, int& count) {
    static char* list[] = {const_cast<char*>(kCpuProvider)};
    names = list;
    count = 1;
  });
  PITH_SERVE(ReleaseAvailableProviders, [](char**, int) {});
  PITH_SERVE(SessionOptionsAppendExecutionProvider, [](Options&, std::string_view name, Strings, Strings, size_t) {
    if (name == "CPU" || name == kCpuProvider) return;
    fail(ORT_INVALID_ARGUMENT, "the execution provider ", in_quotes(name),
         " is not supported in this build, as Pith runs only on the CPU");
  });
  PITH_SERVE(GetEpDevices, [](const OrtEnv&, const OrtEpDevice* const*& devices, size_t& count) {
    devices = nullptr;
    count = 0;
  });
}

void serve_run_options(OrtApi& table) {
  PITH_SERVE(CreateRunOptions, [](OrtRunOptions*& options) { options = new OrtRunOptions; });
  PITH_SERVE_RELEASE(RunOptions);
  PITH_SERVE(RunOptionsSetTerminate, [](OrtRunOptions& options) { options.set_terminate(true); });
  PITH_SERVE(RunOptionsUnsetTerminate, [](OrtRunOptions& options) { options.set_terminate(false); });
  PITH_SERVE(RunOptionsSetRunLogVerbosityLevel, [](OrtRunOptions& options, int level) { options.verbosity = level; });
  PITH_SERVE(RunOptionsSetRunLogSeverityLevel, [](OrtRunOptions& options, int level) { options.severity = level; });
  PITH_SERVE(RunOptionsSetRunTag,
             [](OrtRunOptions& options, const char* tag) { options.tag = tag != nullptr ? tag : ""; });
  PITH_SERVE(RunOptionsGetRunLogVerbosityLevel,
             [](const OrtRunOptions& options, int& level) { level = options.verbosity; });
  PITH_SERVE(RunOptionsGetRunLogSeverityLevel,
             [](const OrtRunOptions& options, int& level) { level = options.severity; });
  PITH_SERVE(RunOptionsGetRunTag, [](const OrtRunOptions& options, const char*& tag) { tag = options.tag.c_str(); });
  PITH_SERVE(AddRunConfigEntry, [](OrtRunOptions& options, std::string_view key, std::string_view value) {
    options.entries[std::string(key)] = value;
  });
  PITH_SERVE(GetRunConfigEntry, [](const OrtRunOptions& options, std::string_view key) {
    const auto place = options.entries.find(key);
    return place != options.entries.end() ? place->second.c_str() : nullptr;
  });
}

}  // namespace

void serve_options(OrtApi& table) {
  serve_environment(table);
  serve_tuning(table);
  serve_session_options(table);
  serve_providers(table);
  serve_run_options(table);
}

}  // namespace pith::ort
