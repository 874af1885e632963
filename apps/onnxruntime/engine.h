// A model that any number of threads can run at once, as a session of ONNX Runtime's can be.
//
// A session of Pith's serves one run at a time, so each run borrows an idle one, or makes another; they share the
// weights. Only the first has worker threads. That keeps the threads at work to the callers plus one pool, as in ONNX
// Runtime.
#pragma once

#include <deque>
#include <optional>

#include "apps/onnxruntime/model.h"
#include "apps/onnxruntime/options.h"
#include "apps/onnxruntime/value.h"

namespace pith::ort {

struct Feed {
  const char* name;
  const OrtValue* value;
};

struct Fetch {
  const char* name;
  std::optional<OrtValue> value;  // The result is written into it, or else becomes it.
  bool is_replaceable = false;    // A value of another shape is dropped, where it would be an error.
};

class Engine {
 public:
  Engine(const Recipe& recipe, uint32_t threads, const std::string& copy_path = "");

  [[nodiscard]] const OpenModel& opened() const { return opened_; }
  [[nodiscard]] const Model& model() const { return opened_.model(); }

  // After a failure, no fetch has changed.
  void run(const OrtRunOptions* options, std::span<const Feed> feeds, std::span<Fetch> fetches);

 private:
  struct Lane {
    Session session;
    std::atomic<bool> is_busy = false;
  };

  Lane& borrow_lane();
  void feed(Session& session, std::span<const Feed> feeds) const;

  OpenModel opened_;
  OrtAllocator& allocator_;
  uint32_t threads_;
  std::mutex mutex_;
  std::deque<Lane> lanes_;
};

}  // namespace pith::ort
