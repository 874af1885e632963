// What the passes are told about each function must be true of the kernel that computes it.
#include "converter/ir/functions.h"

#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

std::vector<float> computed(const format::UnaryT& function, const std::vector<float>& x) {
  TestGraph g;
  const Value* result = g.add(function, {g.floats({std::ssize(x)}, x)});
  const auto values = result->constant.value().as<float>();
  return {values.begin(), values.end()};
}

void check_properties(const format::UnaryT& function) {
  constexpr int kSteps = 64;
  constexpr float kScale = 4;
  std::vector<float> x;
  std::vector<float> scaled;
  for (int i = -kSteps; i <= kSteps; ++i) scaled.push_back(kScale * x.emplace_back(static_cast<float>(i) / 16));
  const std::vector<float> y = computed(function, x);
  const std::vector<float> of_scaled = computed(function, scaled);
  const converter::FunctionProperties properties = converter::properties_of(function);
  CHECK((!properties.keeps_zero || y[kSteps] == 0));
  for (size_t i = 1; i < x.size(); ++i) {
    CHECK_FALSE((properties.is_monotonic && y[i] < y[i - 1] - 1e-6F));
    CHECK((!properties.commutes_with_scale || of_scaled[i] == kScale * y[i]));
  }
}

TEST_CASE("every function has the properties that it states") {
  for (const UnaryKind kind : format::EnumValuesUnaryKind()) {
    for (const float alpha : {-HUGE_VALF, -0.5F, 0.0F, 0.3F, 2.0F}) {
      for (const float beta : {-1.0F, 0.0F, 0.5F, HUGE_VALF}) {
        if (kind != UnaryKind::Clamp && (std::isinf(alpha) || std::isinf(beta))) continue;
        INFO(format::EnumNameUnaryKind(kind), " with ", alpha, " and ", beta);
        check_properties({{}, kind, alpha, beta});
      }
    }
  }
}

}  // namespace
}  // namespace pith::tests
