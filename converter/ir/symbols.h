#pragma once

#include <array>
#include <map>
#include <set>

#include "runtime/ops/op.h"

namespace pith::converter {

// Numbers the unknown sizes of a model.
class SymbolTable final : public runtime::Symbols {
 public:
  runtime::Dim fresh() override { return next_++; }

  // Broadcasting is a union: joining a size with one that it already took in changes nothing.
  runtime::Dim broadcast(runtime::Dim a, runtime::Dim b) override {
    std::set<runtime::Dim> parts = parts_of(a);
    parts.merge(parts_of(b));
    if (parts.size() > kMostParts) return fresh();
    const auto [place, is_new] = by_parts_.try_emplace(parts, next_);
    if (is_new) parts_[fresh()] = parts;
    return place->second;
  }

  runtime::Dim scaled(runtime::Dim size, int64_t offset, int64_t divisor) override {
    const auto [place, is_new] = by_formula_.try_emplace({size, offset, divisor}, next_);
    return is_new ? fresh() : place->second;
  }

 private:
  static constexpr size_t kMostParts = 16;

  [[nodiscard]] std::set<runtime::Dim> parts_of(runtime::Dim size) const {
    const auto place = parts_.find(size);
    return place != parts_.end() ? place->second : std::set{size};
  }

  runtime::Dim next_ = runtime::kAnyInteger + 1;
  std::map<runtime::Dim, std::set<runtime::Dim>> parts_;
  std::map<std::set<runtime::Dim>, runtime::Dim> by_parts_;
  std::map<std::array<int64_t, 3>, runtime::Dim> by_formula_;
};

}  // namespace pith::converter
