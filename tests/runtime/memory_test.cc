#include <algorithm>

#include "runtime/plan/arena.h"
#include "tests/support/counting_allocator.h"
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
  const std::string bytes = small_network();
  for (int64_t refused = 0;; ++refused) {
    CountingAllocator counter;
    counter.refused = refused;
    {
      Model model;
      Session session;
      Status status = model.open_memory(bytes.data(), bytes.size(), &counter.options);
      if (status) status = session.create(model);
      if (status) status = session.set_input(0, {1, 3, 4, 4}, kPixels.data());
      if (status) status = session.run();
      if (counter.allocations <= refused) break;
      check_fails(status, PITH_OUT_OF_MEMORY, "out of memory");
      if (session.get() != nullptr) CHECK((session.set_input(0, {1, 3, 4, 4}, kPixels.data()) && session.run()));
    }
    CHECK(counter.live_bytes == 0);
  }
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
