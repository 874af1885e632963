#include "apps/onnxruntime/cache.h"

#include <mutex>

#include "apps/io/platform/system.h"

#define XXH_INLINE_ALL
#define XXH_NO_STREAM
#include <xxhash.h>

namespace pith::ort {
namespace {

std::string digest_of(std::string_view bytes) {
  const XXH128_hash_t digest = XXH3_128bits(bytes.data(), bytes.size());
  return io::text(std::hex, digest.high64, "-", digest.low64);
}

}  // namespace

void replace_file(const std::string& path, std::string_view bytes) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  io::write_file(path, bytes);
}

Cache::Cache(const Recipe& recipe) : recipe_(recipe) {
  // An operator's shape function has no digest.
  if (recipe.cache_folder.empty() || !recipe.operators.empty() || !recipe.fed_inputs.empty()) return;
  try {
    const std::string contents = recipe.path.empty() ? digest_of(recipe.bytes) : digest_of(io::read_file(recipe.path));
    // The paths count, because the same model in another folder may have other external data.
    digest_ = digest_of(io::text(pith_version(), "\n", contents, "\n", recipe.path, "\n", recipe.data_folder));
    stem_ = stem_for(io::read_file(io::text(recipe.cache_folder, "/", digest_, ".sources")));
  } catch (const std::runtime_error&) {
    stem_.clear();
  }
}

std::string Cache::stem_for(std::string_view sources) const {
  std::string digests = digest_;
  for (const std::string& path : io::lines_of(sources)) digests += digest_of(io::read_file(path));
  return io::text(recipe_.cache_folder, "/", digest_of(digests));
}

std::string Cache::claim_weights_path() {
  if (digest_.empty()) return "";
  try {
    io::make_folder(recipe_.cache_folder);
  } catch (const std::runtime_error&) {
    return "";
  }
  stem_ = stem_for("");
  return weights_path();
}

void Cache::store(const pith_packer* packer) {
  if (digest_.empty()) return;
  std::string sources;
  for (size_t i = 0; const char* path = pith_packer_source(packer, i); ++i)
    sources += path != recipe_.path ? io::text(path, "\n") : "";
  size_t size = 0;
  const void* bytes = pith_packer_bytes(packer, &size);
  try {
    stem_ = stem_for(sources);
    io::make_folder(recipe_.cache_folder);
    replace_file(model_path(), {static_cast<const char*>(bytes), size});
    replace_file(io::text(recipe_.cache_folder, "/", digest_, ".sources"), sources);
  } catch (const std::runtime_error&) {
    stem_.clear();
  }
}

}  // namespace pith::ort
