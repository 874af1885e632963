// Owning C++ wrappers of pith.h, which has the contracts. They need C++14, and never throw: what can fail returns a
// Status. To turn one into an exception, call or_throw() on it.
#pragma once

// NOLINTBEGIN(modernize-use-nodiscard): this header is C++14.
#include <pith/pith.h>

#include <initializer_list>
#include <memory>
#include <new>

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#include <stdexcept>
#define PITH_HAS_EXCEPTIONS 1
#endif

#if __cplusplus >= 201703L || (defined(_MSVC_LANG) && _MSVC_LANG >= 201703L)
#define PITH_NODISCARD [[nodiscard]]
#else
#define PITH_NODISCARD
#endif

namespace pith {

#ifdef PITH_HAS_EXCEPTIONS
class Error : public std::runtime_error {
 public:
  Error(pith_status code, const char* message) : std::runtime_error(message), code_(code) {}
  pith_status code() const noexcept { return code_; }

 private:
  pith_status code_;
};
#endif

class PITH_NODISCARD Status {
 public:
  Status() noexcept { error_.message[0] = '\0'; }

  // Takes the outcome of call(pith_error*), which makes one call of the C API.
  template <typename Call>
  static Status of(Call call) {
    Status status;
    status.code_ = call(&status.error_);
    return status;
  }

  explicit operator bool() const noexcept { return code_ == PITH_OK; }
  pith_status code() const noexcept { return code_; }
  const char* message() const noexcept { return error_.message; }

#ifdef PITH_HAS_EXCEPTIONS
  void or_throw() const {
    if (code_ != PITH_OK) throw Error(code_, message());
  }
#endif

 private:
  pith_status code_ = PITH_OK;
  pith_error error_;
};

// The pith_type of a C++ type.
constexpr pith_type type_of(const float*) { return PITH_FLOAT32; }
constexpr pith_type type_of(const double*) { return PITH_FLOAT64; }
constexpr pith_type type_of(const bool*) { return PITH_BOOL; }
constexpr pith_type type_of(const int8_t*) { return PITH_INT8; }
constexpr pith_type type_of(const int16_t*) { return PITH_INT16; }
constexpr pith_type type_of(const int32_t*) { return PITH_INT32; }
constexpr pith_type type_of(const int64_t*) { return PITH_INT64; }
constexpr pith_type type_of(const uint8_t*) { return PITH_UINT8; }
constexpr pith_type type_of(const uint16_t*) { return PITH_UINT16; }
constexpr pith_type type_of(const uint32_t*) { return PITH_UINT32; }
constexpr pith_type type_of(const uint64_t*) { return PITH_UINT64; }

// A view of a result. It is empty if there is none.
class Tensor {
 public:
  explicit Tensor(const pith_tensor* tensor) noexcept : tensor_(tensor) {}

  explicit operator bool() const noexcept { return tensor_ != nullptr; }
  const pith_tensor* get() const noexcept { return tensor_; }
  size_t count() const noexcept { return tensor_ != nullptr ? tensor_->count : 0; }
  int rank() const noexcept { return tensor_ != nullptr ? tensor_->rank : 0; }
  int64_t size(int axis) const noexcept { return axis >= 0 && axis < rank() ? tensor_->shape[axis] : 0; }

  // Null if the elements are of another type.
  template <typename T>
  const T* data() const noexcept {
    const bool matches = tensor_ != nullptr && tensor_->type == type_of(static_cast<const T*>(nullptr));
    return matches ? static_cast<const T*>(tensor_->data) : nullptr;
  }

 private:
  const pith_tensor* tensor_;
};

namespace detail {

struct Release {
  void operator()(pith_model* model) const noexcept { pith_model_close(model); }
  void operator()(pith_session* session) const noexcept { pith_session_destroy(session); }
};

// Replaces `owner` with what create(T**, pith_error*) makes, if that succeeds.
template <typename T, typename Create>
Status adopt(std::unique_ptr<T, Release>& owner, Create create) {
  T* made = nullptr;
  Status status = Status::of([&](pith_error* error) { return create(&made, error); });
  if (status) owner.reset(made);
  return status;
}

// From UTF-16, or UTF-32 where wchar_t is that wide. Null if there is no memory.
inline std::unique_ptr<char[]> to_utf8(const wchar_t* wide) {
  size_t length = 0;
  while (wide[length] != 0) ++length;
  std::unique_ptr<char[]> text(new (std::nothrow) char[4 * length + 1]());
  for (char* next = text.get(); next != nullptr && *wide != 0; ++wide) {
    auto code = static_cast<uint32_t>(*wide);  // NOLINT(bugprone-signed-char-misuse)
    if (code >> 10 == 0x36 && wide[1] >> 10 == 0x37)
      code = 0x10000 + ((code & 0x3FF) << 10) + static_cast<uint32_t>(*++wide & 0x3FF);
    int more = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
    *next++ = static_cast<char>(more == 0 ? code : (0xFF80U >> more | code >> 6 * more) & 0xFF);
    while (more-- > 0) *next++ = static_cast<char>(0x80 | (code >> 6 * more & 0x3F));
  }
  return text;
}

}  // namespace detail

class Model {
 public:
  Status open(const char* path, const pith_model_options* options = nullptr) {
    return detail::adopt(model_,
                         [&](pith_model** made, pith_error* e) { return pith_model_open(path, options, made, e); });
  }

  Status open(const wchar_t* path, const pith_model_options* options = nullptr) {
    return open(path != nullptr ? detail::to_utf8(path).get() : nullptr, options);
  }
  // For std::string, std::wstring and std::filesystem::path.
  template <typename Path>
  auto open(const Path& path, const pith_model_options* options = nullptr) -> decltype(path.c_str(), Status()) {
    return open(path.c_str(), options);
  }
  // Opens with `no_mmap`: the file may change afterwards.
  template <typename Path>
  Status read(const Path& path) {
    pith_model_options options = {};
    options.size = sizeof(options);
    options.no_mmap = 1;
    return open(path, &options);
  }
  Status open_memory(const void* data, size_t bytes, const pith_model_options* options = nullptr) {
    return detail::adopt(model_, [&](pith_model** made, pith_error* e) {
      return pith_model_open_memory(data, bytes, options, made, e);
    });
  }

  pith_model* get() const noexcept { return model_.get(); }
  size_t input_count() const noexcept { return pith_model_input_count(get()); }
  size_t output_count() const noexcept { return pith_model_output_count(get()); }
  const pith_port* input(size_t index) const noexcept { return pith_model_input(get(), index); }
  const pith_port* output(size_t index) const noexcept { return pith_model_output(get(), index); }
  int32_t find_input(const char* name) const noexcept { return pith_model_find_input(get(), name); }
  const pith_port* optional_input(size_t index) const noexcept { return pith_model_optional_input(get(), index); }
  int32_t find_any_input(const char* name) const noexcept { return pith_model_find_any_input(get(), name); }
  int32_t find_output(const char* name) const noexcept { return pith_model_find_output(get(), name); }
  const char* metadata(const char* key) const noexcept { return pith_model_metadata(get(), key); }
  size_t label_count() const noexcept { return pith_model_label_count(get()); }
  const char* label(size_t index) const noexcept { return pith_model_label(get(), index); }
  size_t memory() const noexcept { return pith_model_memory(get()); }

  Status estimate_memory(const pith_shape* inputs, size_t count, pith_memory_estimate& estimate,
                         const pith_session_options* options = nullptr) const {
    return Status::of(
        [&](pith_error* e) { return pith_model_estimate_memory(get(), options, inputs, count, &estimate, e); });
  }

 private:
  std::unique_ptr<pith_model, detail::Release> model_;
};

class Session {
 public:
  Status create(const Model& model, uint32_t threads = 1) {
    pith_session_options options = {};
    options.size = sizeof(options);
    options.threads = threads;
    return create(model, options);
  }

  Status create(const Model& model, const pith_session_options& options) {
    return detail::adopt(session_, [&](pith_session** made, pith_error* e) {
      return pith_session_create(model.get(), &options, made, e);
    });
  }

  Status set_input(size_t index, pith_type type, const int64_t* shape, size_t rank, const void* data) {
    return Status::of([&](pith_error* e) { return pith_session_set_input(get(), index, type, shape, rank, data, e); });
  }

  template <typename T>
  Status set_input(size_t index, std::initializer_list<int64_t> shape, const T* data) {
    return set_input(index, type_of(data), shape.begin(), shape.size(), data);
  }

  Status bind_input(size_t index, pith_type type, const int64_t* shape, size_t rank, const void* data, size_t bytes) {
    return Status::of(
        [&](pith_error* e) { return pith_session_bind_input(get(), index, type, shape, rank, data, bytes, e); });
  }

  // `capacity` counts elements, here and below.
  template <typename T>
  Status bind_input(size_t index, std::initializer_list<int64_t> shape, const T* data, size_t capacity) {
    return bind_input(index, type_of(data), shape.begin(), shape.size(), data, capacity * sizeof(T));
  }

  template <typename T>
  Status bind_output(size_t index, T* data, size_t capacity, pith_overflow overflow = PITH_OVERFLOW_FAILS) {
    return Status::of(
        [&](pith_error* e) { return pith_session_bind_output(get(), index, data, capacity * sizeof(T), overflow, e); });
  }
  Status unbind_output(size_t index) { return bind_output<char>(index, nullptr, 0); }

  Status set_picture(size_t index, const pith_picture& picture, pith_placement* placement = nullptr,
                     const pith_picture_options* options = nullptr) {
    return Status::of(
        [&](pith_error* e) { return pith_session_set_picture(get(), index, &picture, options, placement, e); });
  }

  Status set_points(const float* points, size_t count, const pith_voxel_options* options = nullptr) {
    return Status::of([&](pith_error* e) { return pith_session_set_points(get(), points, count, options, e); });
  }
  Status restore_input(size_t index) {
    return Status::of([&](pith_error* e) { return pith_session_restore_input(get(), index, e); });
  }
  bool has_input(size_t index) const noexcept { return pith_session_has_input(get(), index) != 0; }
  Status tie(size_t output, size_t input) {
    return Status::of([&](pith_error* e) { return pith_session_tie(get(), output, input, e); });
  }
  Status reset() {
    return Status::of([&](pith_error* e) { return pith_session_reset(get(), e); });
  }
  Status truncate(int64_t length) {
    return Status::of([&](pith_error* e) { return pith_session_truncate(get(), length, e); });
  }
  void seed(uint64_t value) noexcept { pith_session_seed(get(), value); }
  Status prepare() {
    return Status::of([&](pith_error* e) { return pith_session_prepare(get(), e); });
  }

  Status run() {
    return Status::of([&](pith_error* e) { return pith_session_run(get(), e); });
  }

  // Any thread may call these two.
  void cancel() const noexcept { pith_session_cancel(get()); }
  void withdraw_cancel() const noexcept { pith_session_withdraw_cancel(get()); }
  void set_timeout(double seconds) noexcept { pith_session_set_timeout(get(), seconds); }
  void poll(pith_poll call, void* context) noexcept { pith_session_poll(get(), call, context); }

  size_t memory() const noexcept { return pith_session_memory(get()); }
  Status trim() {
    return Status::of([&](pith_error* e) { return pith_session_trim(get(), e); });
  }

  Tensor output(size_t index) const noexcept { return Tensor(pith_session_output(get(), index)); }
  pith_session* get() const noexcept { return session_.get(); }

 private:
  std::unique_ptr<pith_session, detail::Release> session_;
};

}  // namespace pith
// NOLINTEND(modernize-use-nodiscard)
