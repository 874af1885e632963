// The C++ wrapper's everyday calls, jobs, and size errors in the caller's terms.
#include <doctest/doctest.h>

#include <list>

#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

std::string adder(const std::vector<std::string>& names = {}) {
  TestGraph g;
  Value* a = g.input({-1, -1});
  Value* b = g.input({-1, -1});
  for (converter::Port& port : g.inputs) port.dimension_names = names;
  g.output(g.binary(BinaryKind::Add, a, b));
  return g.pack();
}

TEST_CASE("inputs and outputs go by name, and shapes come from any integers") {
  Loaded loaded(adder());
  Session& session = loaded.session;
  const std::vector<float> values = {1, 2, 3};
  CHECK(!session.has_input("x0"));
  require_ok(session.set_input("x0", {1, values.size()}, values.data()));
  CHECK(session.has_input(std::string("x0")));
  float* place = nullptr;
  require_ok(session.map_input(std::string("x1"), std::list<uint16_t>{2, 1}, place));
  place[0] = 10;
  place[1] = 20;
  require_ok(session.run());
  const Tensor sum = session.output("y0");
  CHECK(sum.type() == PITH_FLOAT32);
  CHECK((sum.shape() == Sizes{2, 3}));
  CHECK((sum.shape() != Sizes{2, 3, 0}));
  CHECK(loaded.floats() == std::vector<float>{11, 12, 13, 21, 22, 23});
  require_ok(session.set_input(1, sum.shape(), sum.data<float>()));
  const std::initializer_list<int64_t> released = {1, 3};
  require_ok(session.set_input(0, released, values.data()));

  CHECK(!session.output("y1"));
  check_fails(session.set_input("x", {3}, values.data()), PITH_BAD_ARGUMENT, R"(no input "x"; it has "x0", "x1")");
  check_fails(session.tie("x0", "x0"), PITH_BAD_ARGUMENT, R"(no output "x0"; it has "y0")");
  check_fails(session.set_input(0, std::vector<int>(30, 1), values.data()), PITH_BAD_INPUT, "the limit is 8");
  int32_t* integers = nullptr;
  check_fails(session.map_input(0, {1, 1}, integers), PITH_BAD_INPUT, "is int32");
  CHECK(integers == nullptr);
}

TEST_CASE("a cancelled job stops all its sessions, and leaves nothing for the next job") {
  Loaded first(adder());
  Loaded idle(adder());
  const float one = 1;
  {
    const Job job;
    for (Loaded* loaded : {&first, &idle}) {
      for (const int input : {0, 1}) require_ok(loaded->session.set_input(input, {1, 1}, &one));
      require_ok(loaded->session.set_job(job));
    }
    require_ok(first.session.run());
    CHECK(!job.is_cancelled());
    job.cancel();
    CHECK(job.is_cancelled());
  }
  for (int turn = 0; turn < 2; ++turn) check_fails(first.session.run(), PITH_CANCELLED, "cancelled");
  require_ok(idle.session.set_job(Job()));
  require_ok(idle.session.run());
  first.session.leave_job();
  require_ok(first.session.run());
}

TEST_CASE("a size error names the inputs that disagree") {
  const std::vector<float> values(7);
  for (const bool has_names : {true, false}) {
    Loaded loaded(has_names ? adder({"batch", "sequence_length"}) : adder());
    require_ok(loaded.session.set_input(0, {1, 5}, values.data()));
    require_ok(loaded.session.set_input(1, {1, 7}, values.data()));
    check_fails(
        loaded.session.run(), PITH_BAD_INPUT,
        has_names
            ? R"(input "x0" has shape [1,5], "x1" [1,7]: "x0" and "x1" disagree on sequence_length, which is 5 and 7)"
            : R"(axis 1 of "x0" must equal axis 1 of "x1")");
  }
}

}  // namespace
}  // namespace pith::tests
