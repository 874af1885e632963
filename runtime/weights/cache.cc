#include "runtime/weights/cache.h"

#include <cstring>

#include "format/header.h"
#include "runtime/build_digest.h"
#include "runtime/core/digest.h"

namespace pith::runtime {
namespace {

constexpr std::array<char, 8> kCacheMagic = {'P', 'i', 't', 'h', 'P', 'a', 'c', 'k'};

struct CacheHeader {
  std::array<char, 8> magic;
  uint64_t identity;
  uint64_t count;
  uint64_t list_digest;
};

struct CacheEntry {
  uint64_t key;
  uint64_t size;
  uint64_t digest;
};

size_t padded(size_t bytes) {
  return static_cast<size_t>(kernels::padded_bytes<std::byte>(static_cast<int64_t>(bytes)));
}

// Calls visit(entry, its bytes) until that returns false. Returns whether the file is exactly these entries.
template <typename Visit>
bool for_entries(std::span<const std::byte> file, std::span<const std::byte> list, const Visit& visit) {
  size_t offset = padded(sizeof(CacheHeader) + list.size());
  for (; !list.empty(); list = list.subspan(sizeof(CacheEntry))) {
    CacheEntry entry = {};
    std::memcpy(&entry, list.data(), sizeof(entry));
    if (offset > file.size() || entry.size > file.size() - offset || !visit(entry, file.subspan(offset, entry.size)))
      return false;
    offset += padded(entry.size);
  }
  return offset == file.size();
}

uint64_t cache_identity(uint64_t model_digest, const kernels::Cpu& cpu) {
  return digest_of({static_cast<int64_t>(model_digest), kBuildDigest, sizeof(void*), static_cast<int64_t>(cpu.isa),
                    static_cast<int64_t>(cpu.core), cpu.has_dot_product ? 1 : 0, cpu.has_matrix_product ? 1 : 0,
                    cpu.l2_bytes, cpu.vector_registers()});
}

// Nothing unless the file is whole and has that identity.
std::optional<std::span<const std::byte>> checked_list(std::span<const std::byte> file, uint64_t identity) {
  CacheHeader header = {};
  if (file.size() < sizeof(header)) return {};
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.magic != kCacheMagic || header.identity != identity ||
      header.count > (file.size() - sizeof(header)) / sizeof(CacheEntry))
    return {};
  const std::span<const std::byte> list = file.subspan(sizeof(header), header.count * sizeof(CacheEntry));
  const auto is_whole = [](const CacheEntry& entry, std::span<const std::byte> bytes) {
    return digest_of(bytes) == entry.digest;
  };
  if (digest_of(list) != header.list_digest || !for_entries(file, list, is_whole)) return {};
  return list;
}

}  // namespace

Status WeightCache::read(const char* path, bool maps, uint64_t model_digest, const kernels::Cpu& cpu,
                         WeightStore& store, const pith_allocator& allocator, Error& error) {
  identity_ = cache_identity(model_digest, cpu);
  Error ignored;
  std::span<const std::byte> file;
  if (maps && mapping_.open(path, allocator, ignored) == Status::kOk) file = mapping_.bytes();
  if (!maps && read_file(path, copy_.emplace(allocator), file, ignored) != Status::kOk) file = {};
  is_a_model_ = format::starts_as_packed(file) || format::starts_as_onnx(file);
  const auto list = checked_list(file, identity_);
  is_taken_ = list.has_value();
  if (!is_taken_) {
    mapping_.close();
    copy_.reset();
    return Status::kOk;
  }
  Status status = Status::kOk;
  for_entries(file, *list, [&](const CacheEntry& entry, std::span<const std::byte> bytes) {
    status = store.add({entry.key, bytes}, error);
    return status == Status::kOk;
  });
  return status;
}

void WeightCache::update(const char* path, const WeightStore& store, const pith_allocator& allocator) const {
  if (is_a_model_ || (is_taken_ && !store.has_new_entries())) return;
  static constexpr std::array<std::byte, kernels::kSlack + kernels::kAlignment> kZeros = {};
  const auto gap_after = [](size_t bytes) { return std::span(kZeros).first(padded(bytes) - bytes); };
  Error ignored;
  Pool memory(allocator);
  std::span<CacheEntry> list;
  std::span<std::span<const std::byte>> pieces;
  if (memory.make(std::ssize(store.places()), list, ignored) != Status::kOk ||
      memory.make(3 + 2 * std::ssize(list), pieces, ignored) != Status::kOk)
    return;
  size_t count = 0;
  for (const auto& [key, bytes] : store.places()) {
    if (bytes.data() == nullptr) continue;
    pieces[3 + 2 * count] = bytes;
    pieces[4 + 2 * count] = gap_after(bytes.size());
    list[count++] = {key, bytes.size(), digest_of(bytes)};
  }
  pieces[1] = std::as_bytes(list.first(count));
  const CacheHeader header = {kCacheMagic, identity_, count, digest_of(pieces[1])};
  pieces[0] = std::as_bytes(std::span(&header, 1));
  pieces[2] = gap_after(sizeof(header) + pieces[1].size());
  replace_file(path, pieces.first(3 + 2 * count), allocator);
}

}  // namespace pith::runtime
