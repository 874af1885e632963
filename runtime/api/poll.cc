#include "runtime/api/poll.h"

#include "runtime/api/session.h"

namespace pith::runtime {
namespace {

// Short enough that Ctrl-C feels immediate, and long beside the 5 ms that Python may take to hand over its lock.
constexpr int64_t kPollPeriodMs = 100;

void poll_if_due(kernels::Poll& base) {
  auto& poll = static_cast<CallerPoll&>(base);
  if (this_thread() != poll.thread || coarse_milliseconds() < poll.due_ms) return;
  if (poll.due_ms != 0) poll.call(poll.context);
  poll.due_ms = coarse_milliseconds() + kPollPeriodMs;
}

}  // namespace
}  // namespace pith::runtime

void pith_session_poll(pith_session* session, pith_poll poll, void* context) {
  if (session == nullptr) return;
  session->poll = {{pith::runtime::poll_if_due}, poll, context, pith::runtime::this_thread()};
  session->environment.machine.poll = poll != nullptr ? &session->poll : nullptr;
}
