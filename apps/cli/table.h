// What commands print: aligned tables for people, JSON for programs.
#pragma once

#include <iostream>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace pith::cli {

using Row = std::vector<std::string>;

// `alignment` has an 'l' or an 'r' for each column. Cells are made printable.
void print_table(const std::vector<Row>& rows, std::string_view alignment);
void print_json(const nlohmann::ordered_json& document);

std::string fixed(double number, int decimals);
// Such as "97.4 MB".
std::string size_text(size_t bytes);

}  // namespace pith::cli
