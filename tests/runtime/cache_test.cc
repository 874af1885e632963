// Tied caches, and the app's own buffers.
#include "tests/support/counting_allocator.h"
#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

// Inputs: a past [2,N,1], and new rows [2,L,1]. Outputs: the mean of each head's cache by attention, and the cache.
std::string running_mean() {
  TestGraph g;
  Value* past = g.input({2, -1, 1});
  Value* present = g.concat({past, g.input({2, -1, 1})}, 1);
  g.output(g.add(format::AttentionT{{}, 1, true}, {g.floats({1, 1}, {0}), present, present}));
  g.output(present);
  return g.pack();
}

struct TiedCache : Loaded {
  explicit TiedCache(const pith_model_options* options = nullptr) : Loaded(running_mean(), 1, options) {
    require_ok(session.set_input<float>(0, {2, 0, 1}, nullptr));
    require_ok(session.tie(1, 0));
  }

  Status step(float value) {
    const float rows[] = {value, -value};
    require_ok(session.set_input(1, {2, 1, 1}, rows));
    return session.run();
  }
};

TEST_CASE("a tied cache grows in place, and allocates only when it outgrows its room") {
  CountingAllocator counter;
  TiedCache cache(&counter.options);
  int allocating_steps = 0;
  for (int i = 0; i < 2000; ++i) {
    const int64_t before = counter.allocations;
    require_ok(cache.step(static_cast<float>(i)));
    allocating_steps += counter.allocations > before ? 1 : 0;
    if (i >= 2 && i < 100) CHECK(counter.allocations == before);  // A new session has room for one row.
    CHECK(cache.floats()[1] == doctest::Approx(-i / 2.0));
  }
  CHECK(allocating_steps <= 12);
  const void* place = cache.session.output(1).data<float>();
  require_ok(cache.session.truncate(5));
  require_ok(cache.step(9));
  CHECK(cache.session.output(1).data<float>() == place);
  CHECK(cache.floats(1) == std::vector<float>{0, 1, 2, 3, 4, 9, 0, -1, -2, -3, -4, -9});
}

TEST_CASE("a cache's output outlasts a change of its input, and can be fed back") {
  TiedCache cache;
  for (const float value : {1.0F, 2.0F}) require_ok(cache.step(value));
  const std::vector<float> expected = {1, 2, -1, -2};
  const float other[] = {7, 8};
  SUBCASE("reset") { require_ok(cache.session.reset()); }
  SUBCASE("set") { require_ok(cache.session.set_input(0, {2, 1, 1}, other)); }
  SUBCASE("both") {
    require_ok(cache.session.reset());
    require_ok(cache.session.set_input(0, {2, 1, 1}, other));
  }
  CHECK(cache.floats(1) == expected);
  require_ok(cache.session.set_input(0, {2, 2, 1}, cache.session.output(1).data<float>()));
  require_ok(cache.step(3));
  CHECK(cache.floats(1) == std::vector<float>{1, 2, 3, -1, -2, -3});
}

TEST_CASE("a cache survives any refused allocation, a cancel, a prepare and a trim") {
  for (int refused = 0; refused < 8; ++refused) {
    CountingAllocator counter;
    TiedCache cache(&counter.options);
    const float first[] = {0, 0};
    require_ok(cache.session.set_input(1, {2, 1, 1}, first));
    counter.refused = counter.allocations + refused;
    for (int i = 0; i < 300; ++i) {
      if (i == 50) cache.session.cancel();
      if (i == 60) static_cast<void>(cache.session.prepare());
      if (i == 70) require_ok(cache.session.trim());
      if (!cache.step(static_cast<float>(i))) require_ok(cache.step(static_cast<float>(i)));
    }
    std::vector<float> expected(600);
    for (int i = 0; i < 300; ++i) expected[300 + i] = -(expected[i] = static_cast<float>(i));
    CHECK(cache.floats(1) == expected);
  }
}

TEST_CASE("cutting back says why it cannot be done, and changes nothing then") {
  TiedCache cache;
  require_ok(cache.step(1));
  check_fails(cache.session.truncate(2), PITH_BAD_ARGUMENT, "has length 1, so it cannot be cut back to 2");
  check_fails(cache.session.truncate(-1), PITH_BAD_ARGUMENT, "cannot be cut back to -1");
  require_ok(cache.step(3));
  CHECK(cache.floats()[0] == 2);

  TestGraph g;
  g.output(g.unary(UnaryKind::Exp, g.input({3})));
  Loaded other(g.pack());
  check_fails(other.session.truncate(0), PITH_BAD_ARGUMENT, "no input is tied");
  require_ok(other.session.tie(0, 0));
  check_fails(other.session.truncate(0), PITH_BAD_ARGUMENT, "does not grow");
}

TEST_CASE("bound buffers are read and written in place, anew at each run") {
  constexpr int64_t kLength = 50000;
  Loaded loaded(running_mean());
  Session& session = loaded.session;
  std::vector<float> past(2 * kLength, 1);
  std::vector<float> present(2 * kLength + 2);
  const float rows[] = {5, 6};
  require_ok(session.bind_input(0, {2, kLength, 1}, past.data(), past.size()));
  require_ok(session.set_input(1, {2, 1, 1}, rows));
  require_ok(session.bind_output(1, present.data(), present.size()));
  const size_t idle = session.memory();
  for (const float value : {2.0F, 3.0F}) {
    past.back() = value;
    require_ok(session.run());
    CHECK(session.output(1).data<float>() == present.data());
    CHECK(std::vector(present.end() - 3, present.end()) == std::vector<float>{1, value, 6});
  }
  CHECK(session.memory() - idle < past.size() * sizeof(float));  // There is only the scores of one head.

  require_ok(session.bind_output(1, present.data(), present.size() - 1));
  check_fails(session.run(), PITH_BAD_ARGUMENT, "output \"y1\" of shape [2,50001,1] needs 400008 bytes");
  require_ok(session.bind_output(1, present.data(), present.size() - 1, PITH_OVERFLOW_SPILLS));
  require_ok(session.run());
  CHECK(session.output(1).data<float>() != present.data());
  CHECK(loaded.floats(1).back() == 6);
  check_fails(session.bind_input(0, {2, kLength, 1}, past.data(), 3), PITH_BAD_ARGUMENT, "its buffer has 12");
  check_fails(session.run(), PITH_BAD_ARGUMENT, "has not been set");
  check_fails(session.bind_output(2, present.data(), 1), PITH_BAD_ARGUMENT, "there is no output 2");
}

TEST_CASE("one buffer may be bound as both the past and the present") {
  Loaded loaded(running_mean());
  std::vector<float> cache(8);
  require_ok(loaded.session.bind_output(1, cache.data(), cache.size()));
  for (int64_t length = 0; length < 4; ++length) {
    const float rows[] = {static_cast<float>(length), static_cast<float>(4 + length)};
    require_ok(loaded.session.bind_input(0, {2, length, 1}, cache.data(), cache.size()));
    require_ok(loaded.session.set_input(1, {2, 1, 1}, rows));
    require_ok(loaded.session.run());
  }
  CHECK(cache == std::vector<float>{0, 1, 2, 3, 4, 5, 6, 7});
}

TEST_CASE("a buffer without slack is copied, and a bound output may repeat an input or be tied") {
  TestGraph g;
  Value* x = g.input({3});
  g.output(g.binary(BinaryKind::Add, x, g.input({3})));
  g.output(x);
  Loaded loaded(g.pack());
  std::vector<float> given = {1, 2, 3};
  std::vector<float> sums(3);
  std::vector<float> repeated(3);
  require_ok(loaded.session.tie(0, 1));
  check_fails(loaded.session.bind_input(1, {3}, given.data(), 3), PITH_BAD_ARGUMENT, "is tied");
  require_ok(loaded.session.bind_input(0, {3}, given.data(), 3));
  require_ok(loaded.session.bind_output(0, sums.data(), 3));
  require_ok(loaded.session.bind_output(1, repeated.data(), 3));
  require_ok(loaded.session.run());
  given[0] = 10;
  require_ok(loaded.session.run());
  CHECK(sums == std::vector<float>{11, 4, 6});
  CHECK(repeated == given);
}

}  // namespace
}  // namespace pith::tests
