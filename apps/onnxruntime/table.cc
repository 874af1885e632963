// The library's two exports, and the table behind them.
//
// All versions of ONNX Runtime's API share one table, which grows at its end. Ours has the slots of the pinned header
// and then spare ones, so that a program built for a later version finds a refusal, and never a null.
#include "apps/onnxruntime/table.h"

#include <pith/pith.h>

#include <algorithm>
#include <array>
#include <memory>

namespace pith::ort {
namespace {

// The release that Pith is tested against. Programs compare it with the oldest that they can use.
constexpr const char* kRelease = "1.32.0";
// The table has been growing by under a hundred slots a release.
constexpr size_t kSpareSlots = 1024;
// Then a function without arguments can stand for every other, as in a spare slot. On 32-bit Windows it cannot, so a
// later version gets no table there, as from an old ONNX Runtime.
constexpr bool kCallerRemovesArguments = std::is_same_v<void(ORT_API_CALL*)(int), void (*)(int)>;

// For when there is no memory to make another. It is never released.
OrtStatus* out_of_memory() {
  static OrtStatus status = {ORT_FAIL, "out of memory"};  // Short enough to need no allocation.
  return &status;
}

OrtStatus* make_status(OrtErrorCode code, std::string_view message, std::string_view more = "") noexcept {
  try {
    return new OrtStatus{code, std::string(message).append(more)};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

void release_status(OrtStatus* status) {
  if (status != out_of_memory()) delete status;
}

OrtStatus* not_implemented(std::string_view name) noexcept {
  const bool is_provider = name.find("Provider") != std::string_view::npos;
  return is_provider
             ? make_status(ORT_FAIL, name,
                           ": that execution provider is not enabled in this build, as Pith runs only on the CPU")
             : make_status(ORT_NOT_IMPLEMENTED, name, " is not implemented in Pith's stand-in for ONNX Runtime");
}

template <typename Name, typename Type>
struct Refusal;
template <typename Name, typename Result, typename... Arguments>
struct Refusal<Name, Result(Arguments...)> {
  static Result ORT_API_CALL call(Arguments... /*arguments*/) noexcept {
    if constexpr (std::is_same_v<Result, OrtStatus*>) return not_implemented(Name()());
    return Result();
  }
};

template <typename Slot, typename Name>
void refuse(Slot& slot, Name /*name*/) {
  slot = Refusal<Name, typename Signature<Slot>::Type>::call;
}

// Defines refuse_all() for each table.
#define PITH_SLOT(name) refuse(table.name, [] { return #name; });
#include "onnxruntime_slots.inc"
#undef PITH_SLOT

template <typename Table>
struct Padded {
  Padded() {
    refuse_all(known);
    spare.fill([] { return not_implemented("A function that is newer than ONNX Runtime " PITH_HEADER_RELEASE); });
  }

  Table known = {};
  std::array<OrtStatus* (*)(), kSpareSlots> spare = {};
};

// Some language bindings read these tables as soon as they load, whether or not they use them.
template <typename Table>
const Table* side_table() {
  static const Padded<Table> kTable;
  return &kTable.known;
}

void serve_basics(OrtApi& table) {
  PITH_SERVE(CreateStatus, [](OrtErrorCode code, const char* message) {
    return make_status(code, message != nullptr ? message : "");
  });
  PITH_SERVE(GetErrorCode, [](const OrtStatus* status) { return status != nullptr ? status->code : ORT_OK; });
  PITH_SERVE(GetErrorMessage, [](const OrtStatus* status) { return status != nullptr ? status->message.c_str() : ""; });
  PITH_SERVE(ReleaseStatus, [](OrtStatus* status) { release_status(status); });
  PITH_SERVE(GetBuildInfoString, [] { return "Pith " PITH_VERSION ", standing in for ONNX Runtime"; });
  PITH_SERVE(GetModelEditorApi, [] { return side_table<OrtModelEditorApi>(); });
  PITH_SERVE(GetCompileApi, [] { return side_table<OrtCompileApi>(); });
  PITH_SERVE(GetEpApi, [] { return side_table<OrtEpApi>(); });
  PITH_SERVE(GetInteropApi, [] { return side_table<OrtInteropApi>(); });
}

struct MainTable : Padded<OrtApi> {
  MainTable() {
    for (const auto fill : {serve_basics, serve_memory, serve_values, serve_maps, serve_options, serve_sessions,
                            serve_descriptions, serve_bindings, serve_operators})
      fill(known);
  }
};

const OrtApi* ORT_API_CALL get_api(uint32_t version) noexcept {
  return kCallerRemovesArguments || version <= ORT_API_VERSION ? &api() : nullptr;
}
const char* ORT_API_CALL get_version() noexcept { return kRelease; }

}  // namespace

OrtStatus* current_status() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return make_status(failure.code(), failure.what());
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& other) {
    return make_status(ORT_RUNTIME_EXCEPTION, other.what());
  } catch (...) {
    return make_status(ORT_RUNTIME_EXCEPTION, "an unknown exception was thrown");
  }
}

void throw_if_failed(OrtStatus* status) {
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, release_status);
  if (status != nullptr && status->code != ORT_OK) throw Failure(status->code, status->message);
}

void refuse_null(const char* function, size_t argument) {
  fail(ORT_INVALID_ARGUMENT, "argument ", argument, " of ", function, " is null");
}

const OrtApi& api() {
  static const MainTable kTable;
  return kTable.known;
}

}  // namespace pith::ort

#ifdef _WIN32
#define PITH_EXPORTED  // By exports.def.
#else
#define PITH_EXPORTED __attribute__((visibility("default")))
#endif

extern "C" {

PITH_EXPORTED const OrtApiBase* ORT_API_CALL OrtGetApiBase() noexcept {
  static constexpr OrtApiBase kBase = {pith::ort::get_api, pith::ort::get_version};
  return &kBase;
}

PITH_EXPORTED OrtStatus* ORT_API_CALL OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                                   int /*use_arena*/) noexcept {
  return options != nullptr ? nullptr : pith::ort::make_status(ORT_INVALID_ARGUMENT, "`options` is null");
}
}
