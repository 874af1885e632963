// Proves that a prepared session is fit for an audio thread. The kernel kills it at any system call.
//
//   pith_realtime_check MODEL.pith OUTPUT=INPUT... FOLDER...
//
// Each folder has an .npy file for each input. All are prepared for, and then run in turn.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <pith/pith.hpp>

#include "apps/io/npy.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"
#include "tests/support/counting_allocator.h"

namespace {

using Feed = std::vector<pith::io::Array>;

void forbid_system_calls() {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program = {std::size(rules), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    pith::io::fail("cannot filter system calls");
}

int64_t page_faults() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

void set(pith::Session& session, const Feed& feed, const std::vector<bool>& skipped) {
  for (size_t i = 0; i < feed.size(); ++i) {
    if (!skipped[i])
      session.set_input(i, feed[i].type, feed[i].shape.data(), feed[i].shape.size(), feed[i].bytes.data()).or_throw();
  }
}

[[noreturn]] void check(const std::vector<std::string>& arguments) {
  pith::Model model;
  pith::Session session;
  model.open(arguments.at(0)).or_throw();
  session.create(model).or_throw();
  std::vector<Feed> feeds;
  std::vector<std::pair<int32_t, int32_t>> ties;
  for (const std::string& argument : std::span(arguments).subspan(1)) {
    if (!pith::io::is_folder(argument)) {
      const size_t equals = argument.find('=');
      ties.emplace_back(model.find_output(argument.substr(0, equals).c_str()),
                        model.find_input(argument.substr(equals + 1).c_str()));
      continue;
    }
    Feed& feed = feeds.emplace_back();
    for (size_t i = 0; i < model.input_count(); ++i)
      feed.push_back(pith::io::read_npy(pith::io::read_file(argument + "/" + model.input(i)->name + ".npy")));
  }
  std::vector<bool> is_tied(model.input_count());
  set(session, feeds.at(0), is_tied);
  for (const auto& [output, input] : ties) {
    session.tie(output, input).or_throw();
    is_tied[input] = true;
  }
  for (const Feed& feed : feeds) {
    // Feeds that differ only in their values must need no prepare of their own.
    if (&feed != feeds.data() &&
        std::ranges::equal(feed, feeds[0], {}, &pith::io::Array::shape, &pith::io::Array::shape))
      continue;
    set(session, feed, is_tied);
    session.prepare().or_throw();
  }

  forbid_system_calls();
  const int64_t calls = pith::tests::system_allocations();
  const int64_t faults = page_faults();
  for (size_t round = 0; round < 60; ++round) {
    set(session, feeds[round / 3 % feeds.size()], is_tied);
    session.run().or_throw();
    if (round % 7 == 6) session.reset().or_throw();
  }
  const int64_t new_faults = page_faults() - faults;
  char report[80];  // Streams would set up a locale, which is a system call.
  const int length =
      std::snprintf(report, sizeof(report), "%d allocations and locks, %d page faults\n",
                    static_cast<int>(pith::tests::system_allocations() - calls), static_cast<int>(new_faults));
  _exit(write(STDOUT_FILENO, report, length) > 0 ? 0 : 1);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    check(pith::io::arguments(argc, argv));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
