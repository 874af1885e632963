// Nodes that are kept as they are, for the app to run.
#pragma once

#include <pith/operators.h>

#include <map>
#include <string>
#include <string_view>

namespace pith::converter {

class Source;

class CustomOperators {
 public:
  // Both throw if the argument is wrong.
  void add(const pith_operator* given);
  void add(std::string_view domain_and_name);

  [[nodiscard]] bool empty() const { return operators_.empty(); }
  // Null if there is none. Its names are null.
  [[nodiscard]] const pith_operator* find(std::string_view domain, std::string_view name) const;

 private:
  std::map<std::string, pith_operator> operators_;
};

void import_custom(Source& s, const pith_operator& custom);

}  // namespace pith::converter
