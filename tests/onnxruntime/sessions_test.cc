// All of these pass on the real ONNX Runtime too.
#include <atomic>
#include <thread>

#include "tests/onnxruntime/models.h"

namespace pith::tests {
namespace {

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{ORT_API_VERSION} {
    Alloc = Reserve = take;
    Free = give_back;
    Info = describe;
  }

  static void* ORT_API_CALL take(OrtAllocator* self, size_t bytes) {
    ++static_cast<CountingAllocator*>(self)->live;
    return Ort::AllocatorWithDefaultOptions().Alloc(bytes);
  }
  static void ORT_API_CALL give_back(OrtAllocator* self, void* memory) {
    --static_cast<CountingAllocator*>(self)->live;
    Ort::AllocatorWithDefaultOptions().Free(memory);
  }
  static const OrtMemoryInfo* ORT_API_CALL describe(const OrtAllocator* self) {
    return static_cast<const CountingAllocator*>(self)->info;
  }

  Ort::MemoryInfo info = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::atomic<int> live = 0;
};

// Negates x, `rounds` times.
std::string long_loop() {
  const std::string body = field(2, "body") + input(port("i", {}, 7)) + input(port("go", {}, 9)) +
                           input(port("a", {1})) + node("Identity", {"go"}, {"again"}) + node("Neg", {"a"}, {"b"}) +
                           output(port("again", {}, 9)) + output(port("b", {1}));
  return model(input(port("rounds", {}, 7)) + input(port("x", {1})) +
               node("Loop", {"rounds", "", "x"}, {"y"}, attribute("body", 5, field(6, body))) + output(port("y", {1})));
}

TEST_CASE_FIXTURE(Fixture, "a session describes its model") {
  const Ort::Session session = open(arithmetic(field(2, "maker") + field(4, "org.example") + field(5, 7) +
                                               field(6, "about") + field(14, field(1, "rate") + field(2, "16000"))));
  CHECK(session.GetInputNames() == std::vector<std::string>{"x", "y"});
  CHECK(session.GetOutputNames() == std::vector<std::string>{"sum", "product"});
  const Ort::TypeInfo type = session.GetOutputTypeInfo(1);
  CHECK(type.GetONNXType() == ONNX_TYPE_TENSOR);
  CHECK(type.GetTensorTypeAndShapeInfo().GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  CHECK(type.GetTensorTypeAndShapeInfo().GetShape() == Sizes{-1, 2});
  CHECK(std::string(type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions()[0]) == "N");
  CHECK(outcome_of([&] { return session.GetInputTypeInfo(2); }).code == ORT_FAIL);

  CountingAllocator allocator;
  {
    const Ort::ModelMetadata metadata = session.GetModelMetadata();
    CHECK(std::string(metadata.GetProducerNameAllocated(&allocator).get()) == "maker");
    CHECK(std::string(metadata.GetDomainAllocated(&allocator).get()) == "org.example");
    CHECK(std::string(metadata.GetDescriptionAllocated(&allocator).get()) == "about");
    CHECK(std::string(metadata.GetGraphNameAllocated(&allocator).get()) == "graph");
    CHECK(metadata.GetVersion() == 7);
    CHECK(metadata.LookupCustomMetadataMapAllocated("absent", &allocator) == nullptr);
    const auto keys = metadata.GetCustomMetadataMapKeysAllocated(&allocator);
    const auto value = metadata.LookupCustomMetadataMapAllocated(keys.at(0).get(), &allocator);
    CHECK(std::string(value.get()) == "16000");
    CHECK(allocator.live == 2);
  }
  CHECK(allocator.live == 0);
}

TEST_CASE_FIXTURE(Fixture, "an output has the shape that it is declared with, and a free size can be given") {
  options.AddFreeDimensionOverrideByName("N", 5);
  const Ort::Session session =
      open(model(input(port("x", {-1})) + input(field(1, "shape") + field(2, field(1, field(1, 7)))) +
                 node("Reshape", {"x", "shape"}, {"y"}) + output(port("y", {1, 5}))));
  CHECK(session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape() == Sizes{5});
  CHECK(session.GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape() == Sizes{1, 5});
}

TEST_CASE_FIXTURE(Fixture, "outputs outlive later runs, the session and the model's bytes") {
  std::vector<Ort::Value> first;
  {
    Ort::Session session = open(arithmetic());
    first = run(session, {"y", "x"}, {"product", "sum"}, floats({1, 2}, {1, 2}), floats({3, 4}, {1, 2}));
    const auto empty = run(session, {"x", "y"}, {"sum"}, floats({}, {0, 2}), floats({}, {0, 2}));
    CHECK(empty[0].GetTensorTypeAndShapeInfo().GetShape() == Sizes{0, 2});
  }
  CHECK(contents(first[0]) == Floats{3, 8});
  CHECK(contents(first[1]) == Floats{4, 6});
  CHECK(first[1].At<float>({0, 1}) == 6);
  CHECK(outcome_of([&] { return first[1].At<float>({1, 0}); }).code == ORT_INVALID_ARGUMENT);
}

TEST_CASE_FIXTURE(Fixture, "tensors of every type pass through") {
  for (const int type : {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}) {
    CAPTURE(type);
    Ort::Session session =
        open(model(input(port("x", {3}, type)) + node("Identity", {"x"}, {"y"}) + output(port("y", {3}, type))));
    const int64_t size = 3;
    Ort::Value x = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &size, 1,
                                            static_cast<ONNXTensorElementDataType>(type));
    const std::string bytes(x.GetTensorSizeInBytes(), '\1');
    std::ranges::copy(bytes, static_cast<char*>(x.GetTensorMutableRawData()));
    const auto y = run(session, {"x"}, {"y"}, std::move(x));
    CHECK(y[0].GetTensorTypeAndShapeInfo().GetElementType() == type);
    CHECK(std::string(static_cast<const char*>(y[0].GetTensorRawData()), y[0].GetTensorSizeInBytes()) == bytes);
  }
}

TEST_CASE_FIXTURE(Fixture, "the app can provide an output") {
  Ort::Session session = open(arithmetic());
  const Names inputs = {"x", "y"};
  const Names names = {"sum", "product"};
  const Ort::Value values[] = {floats({1, 2}, {1, 2}), floats({3, 4}, {1, 2})};
  Floats sum(2);
  Ort::Value outputs[] = {view(sum, {1, 2}), Ort::Value(nullptr)};
  session.Run({}, inputs.data(), values, 2, names.data(), outputs, 2);
  CHECK(sum == Floats{4, 6});
  CHECK(contents(outputs[1]) == Floats{3, 8});
  Ort::Value wrong = floats({0, 0, 0}, {1, 3});
  CHECK(outcome_of([&] { session.Run({}, inputs.data(), values, 2, names.data(), &wrong, 1); }).code ==
        ORT_INVALID_ARGUMENT);
}

TEST_CASE_FIXTURE(Fixture, "a scalar may be fed as a list of one") {
  Ort::Session session = open(model(input(port("x", {1, 2})) + input(port("s", {})) + node("Mul", {"x", "s"}, {"y"}) +
                                    output(port("y", {1, 2}))));
  for (const Sizes& shape : {Sizes{}, Sizes{1}, Sizes{1, 1}})
    CHECK(contents(run(session, {"x", "s"}, {"y"}, floats({1, 2}, {1, 2}), floats({3}, shape))[0]) == Floats{3, 6});
}

TEST_CASE_FIXTURE(Fixture, "an input with a default value can be fed, however large it is") {
  for (const int64_t size : {2, 50000}) {
    const auto filled = [&](float value) { return Floats(static_cast<size_t>(size), value); };
    Ort::Session session =
        open(model(input(port("x", {size})) + input(port("w", {size})) + initializer("w", {size}, filled(2)) +
                   node("Mul", {"x", "w"}, {"y"}) + output(port("y", {size}))));
    CHECK(session.GetInputCount() == 1);
    CHECK(contents(run(session, {"x", "w"}, {"y"}, floats(filled(3), {size}), floats(filled(5), {size}))[0]) ==
          filled(15));
    CHECK(contents(run(session, {"x"}, {"y"}, floats(filled(3), {size}))[0]) == filled(6));
  }
}

TEST_CASE_FIXTURE(Fixture, "ZipMap gives a sequence of maps") {
  const std::string maps = field(4, field(1, field(5, field(1, 7) + field(2, field(1, field(1, 1))))));
  const std::string labels = attribute("classlabels_int64s", 7, field(8, 9) + field(8, 4));
  Ort::Session session =
      open(model(input(port("x", {-1, 2})) + node("ZipMap", {"x"}, {"y"}, field(7, "ai.onnx.ml") + labels) +
                 output(field(1, "y") + field(2, maps))));
  const Ort::TypeInfo type = session.GetOutputTypeInfo(0);
  REQUIRE(type.GetONNXType() == ONNX_TYPE_SEQUENCE);
  CHECK(type.GetSequenceTypeInfo().GetSequenceElementType().GetMapTypeInfo().GetMapKeyType() ==
        ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
  const auto y = run(session, {"x"}, {"y"}, floats({1, 2, 3, 4, 5, 6}, {3, 2}));
  CHECK_FALSE(y[0].IsTensor());
  REQUIRE(y[0].GetCount() == 3);
  const Ort::AllocatorWithDefaultOptions allocator;
  const Ort::Value map = y[0].GetValue(1, allocator);
  CHECK(contents<int64_t>(map.GetValue(0, allocator)) == Sizes{4, 9});
  CHECK(contents(map.GetValue(1, allocator)) == Floats{4, 3});
}

TEST_CASE_FIXTURE(Fixture, "a binding reads and writes the app's buffers at each run") {
  Ort::Session session = open(arithmetic());
  Floats x = {1, 2};
  Floats product(2);
  Ort::IoBinding binding(session);
  binding.BindInput("x", view(x, {1, 2}));
  binding.BindInput("y", floats({10, 20}, {1, 2}));  // The binding keeps it.
  binding.BindOutput("product", view(product, {1, 2}));
  binding.BindOutput("sum", cpu);
  session.Run({}, binding);
  CHECK(product == Floats{10, 40});
  x[1] = 3;
  binding.SynchronizeInputs();
  session.Run({}, binding);
  CHECK(product == Floats{10, 60});
  CHECK(binding.GetOutputNames() == std::vector<std::string>{"product", "sum"});
  const std::vector<Ort::Value> values = binding.GetOutputValues();
  CHECK(values[0].GetTensorData<float>() == product.data());
  CHECK(contents(values[1]) == Floats{11, 23});

  binding.ClearBoundOutputs();
  binding.BindOutput("sum", cpu);
  binding.BindInput("x", values[1]);
  session.Run({}, binding);
  CHECK(contents(binding.GetOutputValues().at(0)) == Floats{21, 43});
  CHECK(contents(values[1]) == Floats{11, 23});
  CHECK(outcome_of([&] { binding.BindInput("z", values[1]); }).code != ORT_OK);
  binding.ClearBoundInputs();
  CHECK(outcome_of([&] { session.Run({}, binding); }).code != ORT_OK);
}

TEST_CASE_FIXTURE(Fixture, "many threads run one session") {
  options.SetIntraOpNumThreads(2);
  Ort::Session session = open(arithmetic());
  const auto count_wrong = [&](int64_t rows) {
    int wrong = 0;
    for (int i = 0; i < 30; ++i) {
      const auto filled = [&](int64_t value) {
        return Floats(static_cast<size_t>(2 * rows), static_cast<float>(value));
      };
      const auto sum = run(session, {"x", "y"}, {"sum"}, floats(filled(rows), {rows, 2}), floats(filled(i), {rows, 2}));
      wrong += contents(sum[0]) == filled(rows + i) ? 0 : 1;
    }
    return wrong;
  };
  std::atomic<int> wrong{0};
  std::vector<std::thread> threads;
  for (const int64_t rows : {1, 300, 2000, 9000}) threads.emplace_back([&, rows] { wrong += count_wrong(rows); });
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
}

TEST_CASE_FIXTURE(Fixture, "terminating stops the runs that have those options, and no other") {
  Ort::Session session = open(long_loop());
  const auto loop = [&](const Ort::RunOptions& how, int64_t rounds) {
    const Names names = {"rounds", "x", "y"};
    const Ort::Value values[] = {Ort::Value::CreateTensor(cpu, &rounds, 1, nullptr, 0), floats({1}, {1})};
    return contents(session.Run(how, names.data(), values, 2, &names[2], 1)[0]);
  };
  Ort::RunOptions stoppable;
  const auto endless = [&] { return outcome_of([&] { return loop(stoppable, int64_t{1} << 60); }); };
  Outcome outcomes[2];
  std::thread runs[] = {std::thread([&] { outcomes[0] = endless(); }), std::thread([&] { outcomes[1] = endless(); })};
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  CHECK(loop({}, 3) == Floats{-1});  // It does not wait for those.
  stoppable.SetTerminate();
  for (std::thread& stopped : runs) stopped.join();
  for (const Outcome& outcome : outcomes) {
    CHECK(outcome.code == ORT_FAIL);
    CHECK(outcome.mentions("terminate flag"));
  }
  CHECK(endless().code == ORT_FAIL);
  CHECK(loop({}, 2) == Floats{1});
  stoppable.UnsetTerminate();
  CHECK(loop(stoppable, 1) == Floats{-1});
}

TEST_CASE_FIXTURE(Fixture, "a run in the background calls back") {
  options.SetIntraOpNumThreads(2);
  Ort::Session session = open(arithmetic());
  const Names names = {"x", "y", "sum"};
  const Ort::Value values[] = {floats({1, 2}, {1, 2}), floats({3, 4}, {1, 2})};
  Ort::Value sum(nullptr);
  const Ort::RunOptions how;
  std::atomic<size_t> given = 0;
  const auto finish = [](void* context, OrtValue** /*outputs*/, size_t count, OrtStatus* status) {
    *static_cast<std::atomic<size_t>*>(context) = Ort::Status(status).IsOK() ? count : SIZE_MAX;
  };
  session.RunAsync(how, names.data(), values, 2, &names[2], &sum, 1, finish, &given);
  while (given == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  REQUIRE(given == 1);
  CHECK(contents(sum) == Floats{4, 6});
}

TEST_CASE_FIXTURE(Fixture, "a session can take its memory from the app") {
  CountingAllocator allocator;
  env.RegisterAllocator(&allocator);
  options.AddConfigEntry("session.use_env_allocators", "1");
  {
    Ort::Session session = open(arithmetic());
    const int before = allocator.live;
    const auto sum = run(session, {"x", "y"}, {"sum"}, floats({1, 2}, {1, 2}), floats({3, 4}, {1, 2}));
    CHECK(contents(sum[0]) == Floats{4, 6});
    CHECK(allocator.live > before);
  }
  env.UnregisterAllocator(allocator.info);
  CHECK(allocator.live == 0);
}

TEST_CASE_FIXTURE(Fixture, "tuning is accepted, and other providers are refused") {
  options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC).SetInterOpNumThreads(2).SetExecutionMode(ORT_PARALLEL);
  options.DisableCpuMemArena().DisableMemPattern().SetLogId("id").AddConfigEntry("session.intra_op.allow_spinning",
                                                                                 "0");
  CHECK(options.Clone().GetConfigEntry("session.intra_op.allow_spinning") == "0");
  CHECK(Ort::GetAvailableProviders().back() == "CPUExecutionProvider");
  CHECK(outcome_of([&] { options.AppendExecutionProvider_CUDA({}); }).code == ORT_FAIL);
  CHECK(outcome_of([&] { options.AppendExecutionProvider("QNN"); }).code == ORT_INVALID_ARGUMENT);
  CHECK(open(arithmetic()).GetInputCount() == 2);
}

TEST_CASE_FIXTURE(Fixture, "a wrong input is refused, and the session goes on") {
  Ort::Session session = open(arithmetic());
  const auto with_y = [&](const char* name, Ort::Value y, const char* wanted = "sum") {
    return outcome_of([&] { return run(session, {"x", name}, {wanted}, floats({1, 2, 3, 4}, {2, 2}), std::move(y)); });
  };
  Sizes integers = {1, 2};
  CHECK(with_y("z", floats({1, 2}, {1, 2})).code == ORT_INVALID_ARGUMENT);
  CHECK(with_y("y", floats({1, 2}, {1, 2}), "z").code == ORT_INVALID_ARGUMENT);
  CHECK(with_y("y", floats({1, 2}, {2})).code == ORT_INVALID_ARGUMENT);
  CHECK(with_y("y", floats({1, 2}, {2, 1})).code == ORT_INVALID_ARGUMENT);
  CHECK(with_y("y", Ort::Value::CreateTensor(cpu, integers.data(), 2, integers.data(), 2)).code ==
        ORT_INVALID_ARGUMENT);
  CHECK(with_y("y", Ort::Value(nullptr)).code == ORT_INVALID_ARGUMENT);
  CHECK(with_y("y", floats({1, 2, 3, 4, 5, 6}, {3, 2})).code == ORT_FAIL);
  CHECK(with_y("y", floats({1, 2}, {1, 2})).code == ORT_OK);
  CHECK(outcome_of([&] { return run(session, {"x"}, {"sum"}, floats({1, 2}, {1, 2})); }).mentions("y"));
  Floats two(2);
  CHECK(outcome_of([&] { return view(two, {3}); }).code == ORT_INVALID_ARGUMENT);
  CHECK(outcome_of([&] { return view(two, {-1}); }).code == ORT_INVALID_ARGUMENT);
  CHECK(outcome_of([&] { return view(two, {int64_t{1} << 62, 4}); }).code != ORT_OK);
}

TEST_CASE_FIXTURE(Fixture, "a bad model is refused") {
  CHECK(outcome_of([&] { return Ort::Session(env, ORT_TSTR("no such model.onnx"), options); }).code == ORT_NO_SUCHFILE);
  CHECK(outcome_of([&] { return open("This is no model."); }).code == ORT_INVALID_PROTOBUF);
  const std::string whole = arithmetic();
  CHECK(outcome_of([&] { return open(whole.substr(0, whole.size() - 9)); }).code == ORT_INVALID_PROTOBUF);
  const auto with_node = [&](const std::string& middle) {
    return outcome_of([&] { return open(model(input(port("x", {1})) + middle + output(port("y", {1})))); });
  };
  CHECK(with_node(node("Add", {"x"}, {"y"})).code == ORT_INVALID_GRAPH);
  CHECK(with_node(node("Unheard", {"x"}, {"y"}, field(7, "com.example"))).mentions("Unheard"));
}

}  // namespace
}  // namespace pith::tests
