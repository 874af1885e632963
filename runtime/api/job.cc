// A cancel that belongs to a piece of work, rather than to a session.
#include "runtime/api/session.h"

struct pith_job {
  std::atomic<bool> is_cancelled = false;
  std::atomic<int> owners = 1;  // The app, and each session that is on it.
};

using namespace pith::runtime;

pith_job* pith_job_create() { return create<pith_job>(system_allocator()); }

void pith_job_destroy(pith_job* job) {
  if (job != nullptr && job->owners.fetch_sub(1) == 1) destroy(system_allocator(), job);
}

void pith_job_cancel(pith_job* job) {
  if (job != nullptr) job->is_cancelled = true;
}

int pith_job_is_cancelled(const pith_job* job) { return job != nullptr && job->is_cancelled ? 1 : 0; }

void pith_session_set_job(pith_session* session, pith_job* job) {
  if (session == nullptr) return;
  if (job != nullptr) job->owners.fetch_add(1);
  session->stop.watch(job != nullptr ? &job->is_cancelled : nullptr);
  pith_job_destroy(session->job);
  session->job = job;
}
