#include "apps/onnxruntime/model.h"

#include <filesystem>
#include <fstream>

#include "apps/io/platform/system.h"
#include "apps/onnxruntime/cache.h"

namespace pith::ort {
namespace {

constexpr std::string_view kPackedMagic = "PITH";

bool is_packed(const Recipe& recipe) {
  if (recipe.path.empty()) return recipe.bytes.starts_with(kPackedMagic);
  std::string start(kPackedMagic.size(), '\0');
  std::ifstream(std::filesystem::path(std::u8string(recipe.path.begin(), recipe.path.end())), std::ios::binary)
      .read(start.data(), std::ssize(start));
  return start == kPackedMagic;
}

// With the code that ONNX Runtime has for such a failure.
[[noreturn]] void refuse_model(const Recipe& recipe, pith_status status, std::string_view message, bool is_unreadable) {
  OrtErrorCode code = ORT_FAIL;
  if (status == PITH_IO_ERROR && !recipe.path.empty() && !io::is_file(recipe.path)) code = ORT_NO_SUCHFILE;
  if (status == PITH_UNSUPPORTED) code = ORT_NOT_IMPLEMENTED;
  if (status == PITH_BAD_ARGUMENT) code = ORT_INVALID_ARGUMENT;
  if (status == PITH_BAD_MODEL) code = is_unreadable ? ORT_INVALID_PROTOBUF : ORT_INVALID_GRAPH;
  const bool needs_path = !recipe.path.empty() && message.find(recipe.path) == std::string_view::npos;
  fail(code, needs_path ? in_quotes(recipe.path) + ": " : "", message);
}

void check_opened(const Recipe& recipe, const Status& status) {
  if (!status) refuse_model(recipe, status.code(), status.message(), true);
}

pith_allocator adapt(OrtAllocator* allocator) {
  return {[](void* context, size_t bytes) {
            return static_cast<OrtAllocator*>(context)->Alloc(static_cast<OrtAllocator*>(context), bytes);
          },
          [](void* context, void* memory, size_t /*bytes*/) {
            static_cast<OrtAllocator*>(context)->Free(static_cast<OrtAllocator*>(context), memory);
          },
          allocator};
}

}  // namespace

OpenModel::OpenModel(const Recipe& recipe, const std::string& copy_path) : is_from_onnx_(!is_packed(recipe)) {
  const pith_allocator allocator = adapt(recipe.allocator);
  const pith_model_options options = {.size = sizeof(pith_model_options),
                                      .allocator = recipe.allocator != nullptr ? &allocator : nullptr,
                                      .operators = recipe.operators.data(),
                                      .operator_count = recipe.operators.size()};
  if (is_from_onnx_) {
    open_onnx(recipe, options);
  } else {
    open_packed(recipe, options);
  }
  if (copy_path.empty() || !is_from_onnx_) return;
  const std::string_view packed = pack(recipe);
  for (size_t i = 0; const char* source = pith_packer_source(packer_.get(), i); ++i) {
    if (io::is_same_file(source, copy_path))
      fail(ORT_INVALID_ARGUMENT, "the optimized model ", in_quotes(copy_path), " would replace a file of the model");
  }
  replace_file(copy_path, packed);
}

void OpenModel::open_packed(const Recipe& recipe, pith_model_options options) {
  Cache cache(recipe);
  const std::string weights_path = cache.claim_weights_path();
  options.cache_path = weights_path.empty() ? nullptr : weights_path.c_str();
  options.no_mmap = 1;
  bytes_ = recipe.bytes;
  check_opened(recipe, recipe.path.empty() ? model_.open_memory(bytes_.data(), bytes_.size(), &options)
                                           : model_.open(recipe.path, &options));
}

void OpenModel::open_onnx(const Recipe& recipe, pith_model_options options) {
  Cache cache(recipe);
  const auto open_cached = [&] {
    const std::string weights_path = cache.weights_path();
    pith_model_options with_cache = options;
    with_cache.cache_path = weights_path.c_str();
    return cache.has_paths() && model_.open(cache.model_path(), &with_cache);
  };
  if (open_cached()) return;
  const std::string_view packed = pack(recipe);
  cache.store(packer_.get());
  if (open_cached()) {
    packer_.reset();
  } else {
    check_opened(recipe, model_.open_memory(packed.data(), packed.size(), &options));
  }
}

std::string_view OpenModel::pack(const Recipe& recipe) {
  if (packer_ == nullptr) {
    packer_.reset(pith_packer_create());
    if (packer_ == nullptr) throw std::bad_alloc();
    pith_packer* packer = packer_.get();
    const auto check = [&](pith_status status) {
      const std::string_view message = pith_packer_message(packer);
      if (status != PITH_OK) refuse_model(recipe, status, message, message.find("node \"") == std::string_view::npos);
    };
    for (const pith_operator& custom : recipe.operators) check(pith_packer_add_operator(packer, &custom));
    for (const std::string& name : recipe.fed_inputs) check(pith_packer_set(packer, "feed", name.c_str()));
    const char* folder = recipe.data_folder.empty() ? nullptr : recipe.data_folder.c_str();
    check(recipe.path.empty() ? pith_packer_pack_memory(packer, recipe.bytes.data(), recipe.bytes.size(), folder)
                              : pith_packer_pack_file(packer, recipe.path.c_str()));
  }
  size_t size = 0;
  const void* bytes = pith_packer_bytes(packer_.get(), &size);
  return {static_cast<const char*>(bytes), size};
}

}  // namespace pith::ort
