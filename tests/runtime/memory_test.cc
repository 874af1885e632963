#include <algorithm>

#include "runtime/plan/arena.h"
#include "tests/support/counting_allocator.h"
#include "tests/support/exercise.h"
#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

const std::vector<float> kPixels(size_t{2} * 3 * 20 * 20, 0.5F);

TEST_CASE("once shapes are bound, nothing allocates") {
  for (const uint32_t threads : {1, 2}) {
    CountingAllocator counter;
    Loaded loaded(small_network(), threads, &counter.options);
    require_ok(loaded.session.set_input(0, {2, 3, 20, 20}, kPixels.data()));
    require_ok(loaded.session.prepare());
    const std::pair before(counter.allocations, system_allocations());
    bool ok = true;
    for (const int64_t side : {20, 20, 7, 20}) {
      const pith_picture picture = {kPixels.data(), 9, 9, 0, PITH_PIXELS_BGRA};
      ok = ok && loaded.session.set_input(0, {2, 3, side, side}, kPixels.data()) && loaded.session.run();
      ok = ok && loaded.session.set_picture(0, picture) && loaded.session.run();
    }
    const std::pair after(counter.allocations, system_allocations());
    CHECK(ok);
    CHECK(before.first > 0);
    CHECK(after.first == before.first);
    if (threads == 1) CHECK(after.second == before.second);  // Workers are woken under a lock.
  }
}

TEST_CASE("any allocation may fail: an error comes back, and nothing leaks") {
  for (const std::string& path : stored_models()) {
    CAPTURE(path);
    std::string expected;
    for (int64_t refused = -1, total = 0; refused < total; ++refused) {
      CAPTURE(refused);
      CountingAllocator counter;
      counter.refused = refused;
      {
        Model model;
        Session session;
        const auto compute = [&] {
          Status status = make_up_inputs(model, session, 1);
          if (status) status = session.prepare();
          return status ? session.run() : status;
        };
        Status status = model.open(path, &counter.options);
        if (status) status = session.create(model);
        if (status) status = compute();
        if (refused < 0) std::tie(expected, total) = std::pair(outputs_of(model, session), counter.allocations);
        // A buffer that cannot have room to spare tries again without.
        if (!status) check_fails(status, PITH_OUT_OF_MEMORY, "out of memory");
        if (!status && session.get() != nullptr) require_ok(compute());
        if (session.get() != nullptr) CHECK(outputs_of(model, session) == expected);
      }
      CHECK(counter.live_bytes == 0);
    }
  }
}

TEST_CASE("the estimate is what a session takes, and a limit just below it is refused") {
  CountingAllocator counter;
  Loaded loaded(small_network(), 1, &counter.options);
  const int64_t sizes[] = {2, 3, 20, 20};
  const pith_shape shape = {sizes, 4};
  pith_memory_estimate estimate = {};
  require_ok(loaded.model.estimate_memory(&shape, 1, estimate));
  CHECK(estimate.is_complete == 1);
  const auto run_within = [&](size_t limit) {
    require_ok(loaded.session.create(loaded.model, {sizeof(pith_session_options), 1, limit}));
    require_ok(loaded.session.set_input(0, {2, 3, 20, 20}, kPixels.data()));
    return loaded.session.run();
  };
  check_fails(run_within(estimate.bytes - 1), PITH_OUT_OF_MEMORY, "the limit is");
  require_ok(run_within(estimate.bytes));
  CHECK(loaded.session.memory() == estimate.bytes);
  const int64_t unmetered = counter.live_bytes - static_cast<int64_t>(loaded.model.memory() + loaded.session.memory());
  CHECK((unmetered >= 0 && unmetered < 2000));

  const pith_model_options tight = {sizeof(tight), nullptr, PITH_ISA_BEST, loaded.model.memory() / 2};
  check_fails(Model().open_memory(loaded.bytes.data(), loaded.bytes.size(), &tight), PITH_OUT_OF_MEMORY,
              "the limit is");
}

TEST_CASE("a size past 32 bits is refused, and never wraps to a small one") {
  constexpr int64_t kFloats = (int64_t{1} << 30) + 4;
  TestGraph g;
  g.output(g.expand(g.input({-1}), g.integers({kFloats})));
  Loaded loaded(g.pack());
  const int64_t one = 1;
  const pith_shape shape = {&one, 1};
  pith_memory_estimate estimate = {};
  REQUIRE(pith_model_estimate_memory(loaded.model.get(), nullptr, &shape, 1, &estimate, nullptr) == PITH_OK);
  CHECK(estimate.bytes >= std::min<uint64_t>(4 * kFloats, SIZE_MAX));

  Session session;
  require_ok(session.create(loaded.model, {sizeof(pith_session_options), 1, size_t{1} << 20}));
  const char* cause = sizeof(void*) == 4 ? "address space of a 32-bit process" : "the limit is";
  const float value = 1;
  check_fails(session.set_input(0, {kFloats}, &value), PITH_OUT_OF_MEMORY, cause);
  require_ok(session.set_input(0, {1}, &value));
  check_fails(session.run(), PITH_OUT_OF_MEMORY, cause);
}

TEST_CASE("a second session shares the weights") {
  TestGraph g;
  g.output(g.add(format::LinearT{}, {g.input({1, 500}), g.noise({500, 500})}));
  Loaded loaded(g.pack());
  require_ok(make_up_inputs(loaded.model, loaded.session, 1));
  require_ok(loaded.session.run());
  CHECK(loaded.model.memory() < 500 * 500 * 4 * 1.1);
  CHECK(loaded.session.memory() < 10000);
}

TEST_CASE("trimming gives memory back, and the next run is the same") {
  for (const std::string& path : stored_models()) {
    CAPTURE(path);
    Model model;
    Session session;
    require_ok(model.open(path));
    require_ok(session.create(model));
    require_ok(make_up_inputs(model, session, 1));
    const size_t before = session.memory();
    require_ok(session.run());
    const std::string expected = outputs_of(model, session);
    require_ok(session.trim());
    CHECK((session.memory() == before && !session.output(0)));
    require_ok(session.run());
    CHECK(outputs_of(model, session) == expected);
  }
}

TEST_CASE("100,000 runs with changing shapes do not grow memory") {
  Model model;
  Session session;
  require_ok(model.open(PITH_SOURCE_DIR "/tests/data/cases/format1/movement/model.pith"));
  require_ok(session.create(model));
  const auto run = [&](int64_t round) {
    return session.set_input(0, {1 + round * 3 % 5, 6}, kPixels.data()) && session.run();
  };
  bool ok = true;
  for (int round = 0; round < 5; ++round) ok = ok && run(round);
  const std::pair before(session.memory(), system_allocations());
  for (int round = 0; round < rounds(rounds(100000)); ++round) ok = ok && run(round);
  const std::pair after(session.memory(), system_allocations());
  CHECK((ok && after == before));
}

TEST_CASE("a long chain reuses its memory") {
  constexpr int64_t kSide = 200;
  TestGraph g;
  Value* x = g.input({kSide, kSide});
  for (int i = 0; i < 20; ++i) x = g.transpose(x, {1, 0});
  g.output(x);
  CountingAllocator counter;
  Loaded loaded(g.pack(), 1, &counter.options);
  require_ok(loaded.session.set_input(0, {kSide, kSide}, std::vector<float>(kSide * kSide).data()));
  require_ok(loaded.session.run());
  CHECK(counter.peak_bytes < 5 * kSide * kSide * 4);
}

TEST_CASE("ten times the voxels take at most twelve times the memory") {
  const auto peak_bytes = [](int count) {
    TestGraph g;
    Value* features = g.input({-1, 8});
    const format::NeighboursT search = {
        {}, format::SiteRule::Regular, 1, {9, 999, 999}, {3, 3, 3}, {2, 2, 2}, {1, 1, 1}, {1, 1, 1}, {0, 0, 0}};
    Value* map = g.add(search, {g.input({-1, 4}, Element::kInt32)}, 2)[0];
    g.output(g.add(format::SparseConvT{}, {features, g.noise({8, 3, 3, 3, 8}), nullptr, nullptr, map}));
    std::vector<int32_t> coordinates;
    for (int i = 0; i < count; ++i) coordinates.insert(coordinates.end(), {0, i % 9, i / 50, i % 50});
    CountingAllocator counter;
    Loaded loaded(g.pack(), 1, &counter.options);
    require_ok(loaded.session.set_input(0, {count, 8}, std::vector<float>(size_t{8} * count).data()));
    require_ok(loaded.session.set_input(1, {count, 4}, coordinates.data()));
    require_ok(loaded.session.run());
    return counter.peak_bytes;
  };
  CHECK(peak_bytes(10000) <= 12 * peak_bytes(1000));
}

TEST_CASE("the arena planner never hands out the same bytes twice") {
  using Extent = runtime::ArenaPlanner::Extent;
  Random random(0);
  std::vector<Extent> room(1001);
  std::vector<Extent> live;
  runtime::ArenaPlanner planner(room);
  for (int step = 0; step < 1000; ++step) {
    if (!live.empty() && random.chance(0.48)) {
      const auto freed = live.begin() + random.between(0, std::ssize(live) - 1);
      planner.give_back(*freed);
      live.erase(freed);
      continue;
    }
    const int64_t bytes = random.between(1, 5000);
    const Extent fresh = planner.take(bytes);
    REQUIRE((fresh.bytes >= bytes && fresh.offset % 64 == 0 && fresh.offset + fresh.bytes <= planner.peak()));
    REQUIRE(std::ranges::none_of(live, [&](Extent old) {
      return old.offset < fresh.offset + fresh.bytes && fresh.offset < old.offset + old.bytes;
    }));
    live.push_back(fresh);
  }
}

}  // namespace

}  // namespace pith::tests
