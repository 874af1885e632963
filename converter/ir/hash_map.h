// For tables with an entry for each node or tensor. These keep their entries together, in the order of insertion. The
// standard ones allocate each entry alone, and their cache misses made packing grow faster than the graph.
#pragma once

#include <tsl/ordered_map.h>
#include <tsl/ordered_set.h>

namespace pith::converter {

template <typename Key>
struct KeyHash : std::hash<Key> {};

// The tables go by a hash's low bits, which an address has few of.
template <typename T>
struct KeyHash<T*> {
  size_t operator()(T* address) const { return reinterpret_cast<uintptr_t>(address) / alignof(std::max_align_t); }
};

// References to entries survive insertions.
template <typename Key, typename T>
using HashMap = tsl::ordered_map<Key, T, KeyHash<Key>>;
template <typename Key>
using HashSet = tsl::ordered_set<Key, KeyHash<Key>>;

}  // namespace pith::converter
