// The environment, and the options of sessions and runs.
#pragma once

#include <pith/pith.h>

#include <atomic>
#include <mutex>

#include "apps/onnxruntime/memory.h"

struct OrtLogger {
  OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING;
  OrtLoggingFunction function = nullptr;  // Null means standard error.
  void* context = nullptr;
  std::string id;
};

// As in ONNX Runtime there is one at a time, which all who create it share.
struct OrtEnv {
  OrtLogger logger;
  int global_threads = 0;
  std::atomic<OrtAllocator*> allocator = nullptr;  // The app's own.
};

struct OrtCustomOpDomain {
  std::string name;
  std::shared_ptr<std::vector<const OrtCustomOp*>> ops;  // Shared with the options that it was added to.
};

struct OrtSessionOptions {
  // Empty if there is none.
  [[nodiscard]] std::string entry(std::string_view key) const;

  int threads = 0;  // Zero means one for each physical core.
  bool uses_global_threads = false;
  std::string optimized_path;
  std::map<std::string, std::string, std::less<>> entries;
  std::map<std::string, int64_t, std::less<>> free_sizes;
  std::vector<OrtCustomOpDomain> domains;
  OrtLoggingFunction logging_function = nullptr;
  void* logging_context = nullptr;
};

struct OrtRunOptions {
  // Any thread may call it, also during the runs that use these options.
  void set_terminate(bool terminate);

  // While it lives, set_terminate() stops that session.
  class Watch {
   public:
    Watch(const OrtRunOptions* options, pith_session* session);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    const OrtRunOptions* options_;
    pith_session* session_;
  };

  int verbosity = 0;
  int severity = -1;
  std::string tag;
  std::map<std::string, std::string, std::less<>> entries;

 private:
  mutable std::mutex mutex_;
  mutable std::vector<pith_session*> running_;
  bool terminates_ = false;
};
