#include <cfenv>
#include <thread>

#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

// y = x * [2,3,4], for x of shape [N,3].
std::string scaler() {
  TestGraph g;
  g.output(g.binary(BinaryKind::Mul, g.input({-1, 3}), g.floats({3}, {2, 3, 4})));
  g.inputs[0].dimension_names = {"N", ""};
  g.metadata = {{"author", "nobody"}};
  return g.pack({.labels = {"a", "b", "c"}});
}

constexpr float kRows[] = {1, 1, 1, 0.1F, -1, 10};

TEST_CASE("a model tells its ports, metadata and labels") {
  const Loaded loaded(scaler());
  const pith_port& input = *loaded.model.input(0);
  CHECK(std::string(input.name) == "x0");
  CHECK(std::vector(input.shape, input.shape + input.rank) == std::vector<int64_t>{-1, 3});
  CHECK(std::string(input.dimension_names[0]) == "N");
  CHECK(loaded.model.input(1) == nullptr);
  CHECK(loaded.model.find_output("y0") == 0);
  CHECK(loaded.model.find_output("x0") == -1);
  CHECK(std::string(loaded.model.metadata("author")) == "nobody");
  CHECK(std::string(loaded.model.label(2)) == "c");
}

TEST_CASE("a session follows its input's shape, down to empty") {
  Loaded loaded(scaler());
  const std::vector<float> expected = {2, 3, 4, 0.2F, -3, 40};
  for (const int64_t rows : {1, 2, 0, 2}) {
    require_ok(loaded.session.set_input(0, {rows, 3}, kRows));
    require_ok(loaded.session.run());
    CHECK(loaded.floats() == std::vector(expected.begin(), expected.begin() + 3 * rows));
  }
}

TEST_CASE("a wrong input says what was expected, and the session goes on") {
  Loaded loaded(scaler());
  Session& session = loaded.session;
  check_fails(session.run(), PITH_BAD_ARGUMENT, "input \"x0\" has not been set");
  check_fails(session.set_input(0, {3, 2}, kRows), PITH_BAD_INPUT, "has shape [3,2], but the model takes [N,3]");
  check_fails(session.set_input(0, {3}, kRows), PITH_BAD_INPUT, "is the batch axis missing?");
  check_fails(session.set_input(0, {-1, 3}, kRows), PITH_BAD_INPUT, "cannot have shape [-1,3]");
  check_fails(session.set_input(0, {1, 3}, std::vector<int32_t>(3).data()), PITH_BAD_INPUT,
              "is int32, but the model takes float32");
  check_fails(session.set_input(1, {1, 3}, kRows), PITH_BAD_ARGUMENT, "there is no input 1");
  check_fails(session.set_input<float>(0, {1, 3}, nullptr), PITH_BAD_ARGUMENT, "`data` is null");
  check_fails(Session().run(), PITH_BAD_ARGUMENT, "`session` is null");
  CHECK(!session.output(0));
  require_ok(session.set_input(0, {1, 3}, kRows));
  require_ok(session.run());
  CHECK(loaded.floats() == std::vector<float>{2, 3, 4});
}

TEST_CASE("a failure while running names the node and its shapes") {
  TestGraph g;
  Value* x = g.input({-1});
  g.set_origin("/head/Reshape", "Reshape");
  g.output(g.reshape(x, g.integers({1, 2})));
  Loaded loaded(g.pack());
  require_ok(loaded.session.set_input(0, {3}, kRows));
  check_fails(loaded.session.run(), PITH_BAD_INPUT,
              "node \"/head/Reshape\" (Reshape): cannot view [3] (3 elements) as [1,2] (2 elements)");
}

TEST_CASE("a session outlives its model's handle") {
  Loaded loaded(scaler());
  loaded.model = {};
  require_ok(loaded.session.set_input(0, {1, 3}, kRows));
  require_ok(loaded.session.run());
  CHECK(loaded.floats() == std::vector<float>{2, 3, 4});
}

TEST_CASE("threads share one model") {
  const Loaded loaded(scaler());
  std::array<float, 4> results = {};
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    threads.emplace_back([&, i] {
      Session session;
      const float row[] = {static_cast<float>(i), 0, 0};
      if (session.create(loaded.model) && session.set_input(0, {1, 3}, row) && session.run())
        results[i] = *session.output(0).data<float>();
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(results == std::array<float, 4>{0, 2, 4, 6});
}

TEST_CASE("the caller's floating-point state neither matters nor changes") {
  const std::string bytes = scaler();
  std::feclearexcept(FE_ALL_EXCEPT);
  std::fesetround(FE_DOWNWARD);
  Loaded loaded(bytes, 2);
  const float row[] = {3e38F, 0.1F, 0};
  const bool ran = loaded.session.set_input(0, {1, 3}, row) && loaded.session.run();
  const int raised = std::fetestexcept(FE_OVERFLOW);
  const int rounding = std::fegetround();
  std::fesetround(FE_TONEAREST);
  REQUIRE(ran);
  CHECK(raised == 0);
  CHECK(rounding == FE_DOWNWARD);
  CHECK(loaded.floats() == std::vector<float>{HUGE_VALF, 0.1F * 3, 0});
  const volatile float tiny = 1e-38F;
  CHECK(tiny / 8 > 0);
}

}  // namespace

}  // namespace pith::tests
