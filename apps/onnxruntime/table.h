// Fills ONNX Runtime's table of C functions with ordinary C++.
//
//   PITH_SERVE(SessionGetInputCount, [](const OrtSession& session, size_t& count) { count = ...; });
//
// The lambda has the slot's parameters, but takes a reference or a string_view for each pointer that may not be null.
// The slot checks those, and turns whatever is thrown into a status.
#pragma once

#include <onnxruntime_c_api.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "apps/io/text.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace pith::ort {

using io::in_quotes;
using Path = std::basic_string_view<ORTCHAR_T>;

class Failure : public std::runtime_error {
 public:
  Failure(OrtErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] OrtErrorCode code() const { return code_; }

 private:
  OrtErrorCode code_;
};

template <typename... Parts>
[[noreturn]] void fail(OrtErrorCode code, const Parts&... parts) {
  throw Failure(code, io::text(parts...));
}

// Within a catch: the exception as a status.
OrtStatus* current_status() noexcept;
// Takes over a status that the app returned, and throws it unless it is null.
void throw_if_failed(OrtStatus* status);

[[noreturn]] void refuse_null(const char* function, size_t argument);

const OrtApi& api();

// A pointer that may be null only if there are no elements.
template <typename T>
T* elements(T* pointer, size_t count, const char* name) {
  if (pointer == nullptr && count > 0) fail(ORT_INVALID_ARGUMENT, "`", name, "` is null");
  return pointer;
}

template <typename Slot>
struct Signature;
template <typename Result, typename... Arguments>
struct Signature<Result(ORT_API_CALL*)(Arguments...)> {
  using Type = Result(Arguments...);
};
template <typename Result, typename... Arguments>
struct Signature<Result(ORT_API_CALL*)(Arguments...) noexcept> {
  using Type = Result(Arguments...);
};

template <typename Work, typename Type, typename Method = decltype(&Work::operator())>
struct Adapter;

template <typename Work, typename Result, typename... Arguments, typename Returned, typename... Parameters>
struct Adapter<Work, Result(Arguments...), Returned (Work::*)(Parameters...) const> {
  static inline const char* name = "";

  template <typename Parameter, typename Argument>
  static Parameter convert(Argument argument, [[maybe_unused]] size_t position) {
    if constexpr (std::is_reference_v<Parameter> || std::is_class_v<Parameter>) {
      if (argument == nullptr) refuse_null(name, position + 1);
    }
    if constexpr (std::is_reference_v<Parameter>) {
      return *argument;
    } else {
      return Parameter(argument);
    }
  }

  template <size_t... kPositions>
  static Returned invoke(std::index_sequence<kPositions...> /*positions*/, Arguments... arguments) {
    return Work()(convert<Parameters>(arguments, kPositions)...);
  }

  static Result ORT_API_CALL call(Arguments... arguments) noexcept {
    constexpr bool kGivesStatus = std::is_same_v<Result, OrtStatus*>;
    try {
      if constexpr (kGivesStatus && std::is_void_v<Returned>) {
        invoke(std::index_sequence_for<Arguments...>(), arguments...);
        return nullptr;
      } else {
        return invoke(std::index_sequence_for<Arguments...>(), arguments...);
      }
    } catch (...) {
      if constexpr (kGivesStatus) return current_status();
      return Result();
    }
  }
};

template <typename Slot, typename Work>
void serve(Slot& slot, const char* name, Work /*work*/) {
  using Served = Adapter<Work, typename Signature<Slot>::Type>;
  Served::name = name;
  slot = Served::call;
}

#define PITH_SERVE(name, ...) serve(table.name, #name, __VA_ARGS__)
#define PITH_SERVE_RELEASE(type) PITH_SERVE(Release##type, [](Ort##type* object) { delete object; })

// Each fills the slots of its file.
void serve_memory(OrtApi& table);
void serve_values(OrtApi& table);
void serve_maps(OrtApi& table);
void serve_options(OrtApi& table);
void serve_sessions(OrtApi& table);
void serve_descriptions(OrtApi& table);
void serve_bindings(OrtApi& table);
void serve_operators(OrtApi& table);

}  // namespace pith::ort
