// Owning C++ wrappers of pith.h, which has the contracts. They need C++14, and never throw: what can fail returns a
// Status. To turn one into an exception, call or_throw() on it.
#pragma once

// NOLINTBEGIN(modernize-use-nodiscard): this header is C++14.
#include <pith/pith.h>

#include <initializer_list>
#include <iterator>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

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

// The sizes of a tensor, from a braced list or any range of integers.
class Sizes {
 public:
  // NOLINTBEGIN(google-explicit-constructor): callers give plain values.
  struct Size {
    template <typename Integer, typename = std::enable_if_t<std::is_convertible<Integer, int64_t>::value &&
                                                            !std::is_floating_point<Integer>::value>>
    Size(Integer size) : value(static_cast<int64_t>(size)) {}
    int64_t value;
  };

  Sizes() = default;
  Sizes(std::initializer_list<Size> sizes) { append(sizes); }
  template <typename Range, typename = decltype(Size(*std::begin(std::declval<const Range&>())))>
  Sizes(const Range& sizes) {
    append(sizes);
  }
  // NOLINTEND(google-explicit-constructor)

  // The rank. One past the limit stands for any more, and is refused by whatever it is given to.
  size_t size() const noexcept { return rank_; }
  const int64_t* data() const noexcept { return sizes_; }
  const int64_t* begin() const noexcept { return sizes_; }
  const int64_t* end() const noexcept { return sizes_ + rank_; }
  int64_t operator[](size_t axis) const noexcept { return axis < rank_ ? sizes_[axis] : 0; }
  void push_back(Size size) noexcept {
    if (rank_ <= PITH_MAX_RANK) sizes_[rank_++] = size.value;
  }

  friend bool operator==(const Sizes& a, const Sizes& b) noexcept {
    size_t axis = 0;
    while (axis < a.rank_ && a[axis] == b[axis]) ++axis;
    return axis == a.rank_ && axis == b.rank_;
  }
  friend bool operator!=(const Sizes& a, const Sizes& b) noexcept { return !(a == b); }

 private:
  template <typename Range>
  void append(const Range& sizes) {
    for (const auto& size : sizes) push_back(size);
  }

  int64_t sizes_[PITH_MAX_RANK + 1] = {};
  size_t rank_ = 0;
};

// An input or output, by its number or its name. It does not copy the name.
class Key {
 public:
  // NOLINTBEGIN(google-explicit-constructor): callers give plain values.
  template <typename Index, typename = std::enable_if_t<std::is_convertible<Index, size_t>::value>>
  Key(Index index) : index_(static_cast<size_t>(index)) {}
  Key(const char* name) noexcept : name_(name), is_name_(true) {}
  template <typename Text, typename = decltype(std::declval<const Text&>().c_str())>
  Key(const Text& name) : Key(name.c_str()) {}
  // NOLINTEND(google-explicit-constructor)

  // Gives call(number, error), unless find() knows no such name.
  template <typename Find, typename Call>
  pith_status resolve(Find find, const pith_session* session, pith_error* error, Call call) const {
    size_t index = index_;
    const pith_status found = is_name_ ? find(session, name_, &index, error) : PITH_OK;
    return found == PITH_OK ? call(index, error) : found;
  }

 private:
  size_t index_ = 0;
  const char* name_ = nullptr;
  bool is_name_ = false;
};

// A view of a result. It is empty if there is none.
class Tensor {
 public:
  explicit Tensor(const pith_tensor* tensor) noexcept : tensor_(tensor) {}

  explicit operator bool() const noexcept { return tensor_ != nullptr; }
  const pith_tensor* get() const noexcept { return tensor_; }
  size_t count() const noexcept { return tensor_ != nullptr ? tensor_->count : 0; }
  int rank() const noexcept { return tensor_ != nullptr ? tensor_->rank : 0; }
  int64_t size(int axis) const noexcept { return axis >= 0 && axis < rank() ? tensor_->shape[axis] : 0; }
  pith_type type() const noexcept { return tensor_ != nullptr ? tensor_->type : pith_type(); }
  Sizes shape() const noexcept {
    Sizes sizes;
    for (int axis = 0; axis < rank(); ++axis) sizes.push_back(size(axis));
    return sizes;
  }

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
  void operator()(pith_job* job) const noexcept { pith_job_destroy(job); }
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

// One piece of work, which any thread may cancel in all the sessions that are on it.
class Job {
 public:
  Job() : job_(pith_job_create()) {}

  void cancel() const noexcept { pith_job_cancel(get()); }
  bool is_cancelled() const noexcept { return pith_job_is_cancelled(get()) != 0; }
  pith_job* get() const noexcept { return job_.get(); }  // Null if there was no memory.

 private:
  std::unique_ptr<pith_job, detail::Release> job_;
};

class Session {
  template <typename Call>
  Status at_input(Key input, Call call) const {
    return Status::of([&](pith_error* e) { return input.resolve(pith_session_find_input, get(), e, call); });
  }
  template <typename Call>
  Status at_output(Key output, Call call) const {
    return Status::of([&](pith_error* e) { return output.resolve(pith_session_find_output, get(), e, call); });
  }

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

  Status set_input(Key input, pith_type type, const int64_t* shape, size_t rank, const void* data) {
    return at_input(
        input, [&](size_t i, pith_error* e) { return pith_session_set_input(get(), i, type, shape, rank, data, e); });
  }

  template <typename T>
  Status set_input(Key input, const Sizes& shape, const T* data) {
    return set_input(input, type_of(data), shape.data(), shape.size(), data);
  }

  // Sets an input's shape, and points `data` at its memory, for the caller to fill.
  template <typename T>
  Status map_input(Key input, const Sizes& shape, T*& data) {
    void* memory = nullptr;
    Status status = at_input(input, [&](size_t i, pith_error* e) {
      return pith_session_map_input(get(), i, type_of(static_cast<const T*>(nullptr)), shape.data(), shape.size(),
                                    &memory, e);
    });
    data = static_cast<T*>(memory);
    return status;
  }

  Status bind_input(Key input, pith_type type, const int64_t* shape, size_t rank, const void* data, size_t bytes) {
    return at_input(input, [&](size_t i, pith_error* e) {
      return pith_session_bind_input(get(), i, type, shape, rank, data, bytes, e);
    });
  }

  // `capacity` counts elements, here and below.
  template <typename T>
  Status bind_input(Key input, const Sizes& shape, const T* data, size_t capacity) {
    return bind_input(input, type_of(data), shape.data(), shape.size(), data, capacity * sizeof(T));
  }

  template <typename T>
  Status bind_output(Key output, T* data, size_t capacity, pith_overflow overflow = PITH_OVERFLOW_FAILS) {
    return at_output(output, [&](size_t i, pith_error* e) {
      return pith_session_bind_output(get(), i, data, capacity * sizeof(T), overflow, e);
    });
  }
  Status unbind_output(Key output) { return bind_output<char>(output, nullptr, 0); }

  Status set_picture(Key input, const pith_picture& picture, pith_placement* placement = nullptr,
                     const pith_picture_options* options = nullptr) {
    return at_input(input, [&](size_t i, pith_error* e) {
      return pith_session_set_picture(get(), i, &picture, options, placement, e);
    });
  }

  Status draw_picture(Key input, const pith_picture& picture, pith_drawing drawing = {},
                      pith_mapping* mapping = nullptr) {
    drawing.size = sizeof(drawing);
    return at_input(input, [&](size_t i, pith_error* e) {
      return pith_session_draw_picture(get(), i, &picture, &drawing, mapping, e);
    });
  }

  Status set_points(const float* points, size_t count, const pith_voxel_options* options = nullptr) {
    return Status::of([&](pith_error* e) { return pith_session_set_points(get(), points, count, options, e); });
  }
  Status restore_input(Key input) {
    return at_input(input, [&](size_t i, pith_error* e) { return pith_session_restore_input(get(), i, e); });
  }
  bool has_input(Key input) const noexcept {
    return PITH_OK == input.resolve(pith_session_find_input, get(), nullptr, [&](size_t i, pith_error*) {
      return pith_session_has_input(get(), i) != 0 ? PITH_OK : PITH_BAD_ARGUMENT;
    });
  }
  Status tie(Key output, Key input) {
    return at_output(output, [&](size_t from, pith_error* error) {
      return input.resolve(pith_session_find_input, get(), error,
                           [&](size_t to, pith_error* e) { return pith_session_tie(get(), from, to, e); });
    });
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

  // Later calls belong to that job, until the next set_job() or leave_job().
  Status set_job(const Job& job) {
    pith_session_set_job(get(), job.get());
    return Status::of([&](pith_error* e) {
      if (job.get() == nullptr) *e = {"there was no memory for the job, or it was moved away"};
      return job.get() != nullptr ? PITH_OK : PITH_OUT_OF_MEMORY;
    });
  }
  void leave_job() noexcept { pith_session_set_job(get(), nullptr); }

  // Any thread may call these two.
  void cancel() const noexcept { pith_session_cancel(get()); }
  void withdraw_cancel() const noexcept { pith_session_withdraw_cancel(get()); }
  void set_timeout(double seconds) noexcept { pith_session_set_timeout(get(), seconds); }
  void poll(pith_poll call, void* context) noexcept { pith_session_poll(get(), call, context); }

  size_t memory() const noexcept { return pith_session_memory(get()); }
  size_t activation_bytes() const noexcept { return pith_session_activation_bytes(get()); }
  Status trim() {
    return Status::of([&](pith_error* e) { return pith_session_trim(get(), e); });
  }

  Tensor output(Key output) const noexcept {
    const pith_tensor* tensor = nullptr;
    output.resolve(pith_session_find_output, get(), nullptr, [&](size_t i, pith_error*) {
      tensor = pith_session_output(get(), i);
      return PITH_OK;
    });
    return Tensor(tensor);
  }
  pith_session* get() const noexcept { return session_.get(); }

 private:
  std::unique_ptr<pith_session, detail::Release> session_;
};

}  // namespace pith
// NOLINTEND(modernize-use-nodiscard)
