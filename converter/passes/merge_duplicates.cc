
#include "converter/ir/hash_map.h"
#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

template <typename T>
void append_bytes(std::string& key, std::span<T> items) {
  key.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

// Equal for nodes that compute the same. Small constants count by their contents.
std::string key_of(const Node& node) {
  constexpr size_t kSmall = 256;
  const flatbuffers::DetachedBuffer attributes = serialize(node.op);
  std::string key = text(static_cast<int>(node.op.type), " ", node.outputs.size(), " ", attributes.size(), " ");
  append_bytes(key, std::span(attributes.data(), attributes.size()));
  for (const Value* input : node.inputs) {
    if (input != nullptr && input->constant && input->constant->size_bytes() <= kSmall) {
      key += text("c", input->type, input->constant->shape());
      append_bytes(key, input->constant->bytes());
    } else {
      key += text("v", reinterpret_cast<uintptr_t>(input), " ");
    }
  }
  return key;
}

}  // namespace

void merge_duplicates(Graph& graph) {
  HashMap<std::string, Node*> seen;
  rewrite(graph, [&](Builder& b, Node& node) {
    if (!node.bodies.empty() || runtime::find_op(node.op.type)->has(runtime::kVaries)) return;
    Node*& first = seen.try_emplace(key_of(node), &node).first.value();
    if (first->dead) first = &node;
    for (size_t i = 0; first != &node && i < node.outputs.size(); ++i) b.replace(node.outputs[i], first->outputs[i]);
  });
}

}  // namespace pith::converter
