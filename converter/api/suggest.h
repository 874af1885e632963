#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace pith::converter {

// The candidate that a mistyped name most likely stands for. -1 if none is near.
ptrdiff_t closest_name(std::string_view name, const std::vector<std::string_view>& candidates);

// Such as ` (did you mean "input"?)`, or nothing.
std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates);

}  // namespace pith::converter
