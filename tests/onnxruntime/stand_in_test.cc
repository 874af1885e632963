// What the stand-in promises beyond ONNX Runtime, which would crash on some of these.
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "tests/onnxruntime/models.h"

namespace pith::tests {
namespace {

namespace fs = std::filesystem;

struct InFolder : Fixture {
  InFolder() { fs::create_directories(folder); }
  InFolder(const InFolder&) = delete;
  InFolder& operator=(const InFolder&) = delete;
  ~InFolder() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  fs::path write(const fs::path& name, const std::string& bytes) const {  // NOLINT(modernize-use-nodiscard)
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  [[nodiscard]] Floats result_of(const fs::path& path) const {
    Ort::Session session(env, path.c_str(), options);
    return contents(run(session, {"x"}, {"y"}, floats({1, 2}, {1, 2}))[0]);
  }

  fs::path folder =
      fs::temp_directory_path() / (u8"pith-模型-" + fs::path(std::to_string(std::random_device()())).u8string());
};

// y = x w, where w is in the file "weights".
std::string with_external_weights() {
  const std::string w = field(8, "w") + field(2, 1) + field(1, 2) + field(1, 1) + field(14, 1) +
                        field(13, field(1, "location") + field(2, "weights"));
  return model(input(port("x", {1, 2})) + field(5, w) + node("MatMul", {"x", "w"}, {"y"}) + output(port("y", {1, 1})));
}

std::string bytes_of(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

size_t count_files(const fs::path& folder) {
  return static_cast<size_t>(std::distance(fs::recursive_directory_iterator(folder), {}));
}

TEST_SUITE_BEGIN("stand-in");

TEST_CASE("every version has a table, with no null slot") {
  REQUIRE(is_on_pith());
  constexpr bool kIsStdcall = !std::is_same_v<void(ORT_API_CALL*)(int), void (*)(int)>;
  CHECK(OrtGetApiBase()->GetApi(1) == &Ort::GetApi());
  CHECK(OrtGetApiBase()->GetApi(ORT_API_VERSION + 20) == (kIsStdcall ? nullptr : &Ort::GetApi()));
  std::vector<OrtStatus* (*)()> slots(sizeof(OrtApi) / sizeof(void*) + 500);
  std::memcpy(static_cast<void*>(slots.data()), static_cast<const void*>(&Ort::GetApi()), slots.size() * sizeof(void*));
  CHECK(std::ranges::count(slots, nullptr) == 0);
  CHECK(outcome_of(slots.back()()).code == ORT_NOT_IMPLEMENTED);
  const Outcome refused = outcome_of(Ort::GetApi().CreateLoraAdapter(nullptr, nullptr, nullptr));
  CHECK(refused.code == ORT_NOT_IMPLEMENTED);
  CHECK(refused.mentions("CreateLoraAdapter"));
  OrtGraph* graph = nullptr;
  CHECK(outcome_of(Ort::GetApi().GetModelEditorApi()->CreateGraph(&graph)).mentions("CreateGraph"));
}

TEST_CASE_FIXTURE(Fixture, "null arguments give a status") {
  const OrtApi& api = Ort::GetApi();
  const Ort::Session session = open(arithmetic());
  const char* name = "x";
  OrtValue* value = nullptr;
  OrtSession* made = nullptr;
  const int64_t size = 1;
  for (OrtStatus* status :
       {api.CreateSession(env, nullptr, options, &made), api.CreateSession(nullptr, ORT_TSTR("a"), options, &made),
        api.CreateSessionFromArray(env, nullptr, 9, options, &made), api.SessionGetInputCount(session, nullptr),
        api.SessionGetInputName(session, 0, nullptr, nullptr), api.GetTensorMutableData(nullptr, nullptr),
        api.Run(nullptr, nullptr, &name, &value, 1, &name, 1, &value),
        api.Run(session, nullptr, nullptr, nullptr, 1, &name, 1, &value),
        api.Run(session, nullptr, nullptr, nullptr, 0, &name, 1, nullptr), api.DisableMemPattern(nullptr),
        api.CreateTensorWithDataAsOrtValue(cpu, nullptr, 4, &size, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value),
        api.CreateTensorWithDataAsOrtValue(cpu, static_cast<void*>(&name), 4, nullptr, 1,
                                           ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value)})
    CHECK(outcome_of(status).code == ORT_INVALID_ARGUMENT);
  api.ReleaseSession(nullptr);
  api.ClearBoundInputs(nullptr);
}

TEST_CASE_FIXTURE(Fixture, "a model with any byte changed gives a status or runs") {
  const std::string whole = arithmetic();
  size_t refused = 0;
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] = static_cast<char>(damaged[i] ^ 0x15);
    const Outcome outcome = outcome_of([&] {
      Ort::Session session = open(damaged);
      return run(session, {"x", "y"}, {"sum"}, floats({1, 2}, {1, 2}), floats({3, 4}, {1, 2}));
    });
    refused += outcome.code != ORT_OK && !outcome.message.empty() ? 1 : 0;
  }
  CHECK(refused > whole.size() / 2);
}

TEST_CASE_FIXTURE(InFolder, "the optimized model is the packed one, which opens from a path or from memory") {
  write("weights", bytes_of({3, 4}));
  const fs::path source = write("model.onnx", with_external_weights());
  const fs::path packed = folder / "model.pith";
  CHECK(result_of(source) == Floats{11});
  CHECK(count_files(folder) == 2);  // Nothing is written unasked.
  options.SetOptimizedModelFilePath(source.c_str());
  CHECK(outcome_of([&] { return result_of(source); }).mentions("would replace"));
  options.SetOptimizedModelFilePath(packed.c_str());
  CHECK(result_of(source) == Floats{11});
  CHECK(result_of(packed) == Floats{11});
  std::ifstream file(packed, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  REQUIRE(bytes.starts_with("PITH"));
  CHECK(outcome_of([&] { return open(bytes.substr(0, 100)); }).code == ORT_INVALID_PROTOBUF);
  Ort::Session session = open(bytes);
  std::ranges::fill(bytes, 0);
  CHECK(contents(run(session, {"x"}, {"y"}, floats({1, 2}, {1, 2}))[0]) == Floats{11});
}

TEST_CASE_FIXTURE(InFolder, "the cache is used, follows external data, and survives damage") {
  const fs::path cache = folder / "a" / "cache";
  write("weights", bytes_of({3, 4}));
  const fs::path source = write("model.onnx", with_external_weights());
  options.AddConfigEntry("pith.cache_folder", reinterpret_cast<const char*>(cache.u8string().c_str()));
  CHECK(result_of(source) == Floats{11});
  REQUIRE(count_files(cache) == 3);
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(48);
  for (const auto& entry : fs::directory_iterator(cache)) fs::last_write_time(entry, long_ago);
  CHECK(result_of(source) == Floats{11});
  for (const auto& entry : fs::directory_iterator(cache))
    CHECK(fs::last_write_time(entry) < long_ago + std::chrono::hours(1));

  write("weights", bytes_of({5, 6}));
  CHECK(result_of(source) == Floats{17});
  for (const auto& entry : fs::directory_iterator(cache)) fs::resize_file(entry, fs::file_size(entry) / 2);
  CHECK(result_of(source) == Floats{17});
  options.AddConfigEntry("pith.cache_folder", reinterpret_cast<const char*>(source.u8string().c_str()));  // No folder.
  CHECK(result_of(source) == Floats{17});
}

TEST_SUITE_END();

}  // namespace
}  // namespace pith::tests
