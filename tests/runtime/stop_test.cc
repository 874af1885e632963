#include <thread>

#include "tests/support/exercise.h"
#include "tests/support/graphs.h"
#include "tests/support/packed_file.h"

namespace pith::tests {
namespace {

// Doubles its second input as often as the first says.
std::string counted_loop() {
  TestGraph body;
  body.input({}, Element::kInt64);
  body.output(body.input({}, Element::kBool));
  Value* carried = body.input({1});
  body.output(body.binary(BinaryKind::Add, carried, carried));
  std::unique_ptr<format::GraphT> graph = std::move(PackedFile::read(body.pack())->model.graph);
  graph->input_types = {format::Type::Int64, format::Type::Bool, format::Type::Float32};

  TestGraph g;
  g.input({1}, Element::kInt64);
  g.input({1}, Element::kBool);
  g.output(g.unary(UnaryKind::Neg, g.input({1})));
  PackedFile file = PackedFile::read(g.pack()).value();
  format::NodeT& loop = *file.model.graph->nodes[0];
  format::LoopT table;
  table.carried = 1;
  loop.op.Set(std::move(table));
  loop.inputs = {0, 1, 2};
  loop.bodies.push_back(std::move(graph));
  return file.write();
}

Status run_rounds(Session& session, int64_t rounds) {
  const bool yes = true;
  const float one = 1;
  require_ok(session.set_input(0, {1}, &rounds));
  require_ok(session.set_input(1, {1}, &yes));
  require_ok(session.set_input(2, {1}, &one));
  return session.run();
}

TEST_CASE("an endless loop can be stopped, and the session goes on") {
  Loaded loaded(counted_loop());
  SUBCASE("from another thread") {
    std::thread other([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      loaded.session.cancel();
    });
    check_fails(run_rounds(loaded.session, INT64_MAX), PITH_CANCELLED, "cancelled");
    other.join();
  }
  SUBCASE("by a timeout") {
    loaded.session.set_timeout(0.02);
    check_fails(run_rounds(loaded.session, INT64_MAX), PITH_TIMED_OUT, "timeout");
    check_fails(loaded.session.prepare(), PITH_TIMED_OUT, "timeout");
    loaded.session.set_timeout(0);
  }
  SUBCASE("before it starts") {
    loaded.session.cancel();
    check_fails(run_rounds(loaded.session, INT64_MAX), PITH_CANCELLED, "cancelled");
    loaded.session.cancel();
    loaded.session.withdraw_cancel();
  }
  CHECK(!loaded.session.output(0));
  require_ok(run_rounds(loaded.session, 5));
  CHECK(loaded.floats() == std::vector<float>{32});
}

TEST_CASE("one layer that would take hours is stopped too") {
  TestGraph g;
  format::ConvT layer;
  layer.window = std::make_unique<format::WindowT>();
  g.output(g.add(std::move(layer), {g.input({1, 3000, 3000, 1}), g.input({4, 1000, 1000, 1})}));
  Loaded loaded(g.pack(), 2);
  for (size_t i = 0; i < 2; ++i) {
    void* data = nullptr;
    REQUIRE(pith_session_map_input(loaded.session.get(), i, PITH_FLOAT32, loaded.model.input(i)->shape, 4, &data,
                                   nullptr) == PITH_OK);
  }
  loaded.session.set_timeout(0.05);
  if (std::getenv("PITH_EMULATED") == nullptr) check_fails(loaded.session.run(), PITH_TIMED_OUT, "timeout");
}

TEST_CASE("a run that is cancelled at any layer leaves the next one right") {
  for (const std::string& path : stored_models()) {
    CAPTURE(path);
    Model model;
    Session session;
    require_ok(model.open(path));
    require_ok(session.create(model));
    require_ok(make_up_inputs(model, session, 1));
    require_ok(session.run());
    const std::string expected = outputs_of(model, session);
    for (size_t layer = 0; layer < pith_model_layer_count(model.get()); ++layer) {
      std::pair target(session.get(), layer);
      pith_session_observe(
          session.get(),
          [](void* context, size_t now, int finished) {
            const auto [running, chosen] = *static_cast<decltype(target)*>(context);
            if (now == chosen && finished == 0) pith_session_cancel(running);
          },
          &target);
      const pith_status code = session.run().code();
      CHECK((code == PITH_CANCELLED || (code == PITH_OK && outputs_of(model, session) == expected)));
      pith_session_observe(session.get(), nullptr, nullptr);
      session.withdraw_cancel();
      require_ok(session.run());
      CHECK(outputs_of(model, session) == expected);
    }
  }
}

}  // namespace

}  // namespace pith::tests
