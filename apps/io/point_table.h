// What PCD and PLY files share: a header of words on lines, and a table of points with named, typed fields.
#pragma once

#include "apps/io/array.h"

namespace pith::io {

using Words = std::vector<std::string_view>;

// Takes the next line that has any words off the text. Empty at its end.
Words take_words(std::string_view& text);
// A whole number from zero up. `what` names it in a failure.
int64_t read_count(std::string_view word, std::string_view what);

struct Field {
  std::string_view name;
  pith_type type;
  int64_t count = 1;  // Of numbers.
};

int64_t point_bytes(const std::vector<Field>& fields);

// The columns to make of a table. Each is a field's name, perhaps over a divisor as in intensity/255, or a number.
struct FieldChoice {
  std::vector<std::string> columns;  // If there are none: x, y, z, and the intensity if that is wanted or there.
  int64_t count = 0;                 // How many the model takes. Zero means any.
};

// Reads the chosen columns as float32 [points, columns]. Each call takes its points off the data, or throws.
class PointTable {
 public:
  PointTable(std::vector<Field> fields, int64_t points, const FieldChoice& choice);

  Array take_text(std::string_view& data) const;
  enum class Order : uint8_t { kPoints, kBigEndianPoints, kFields };
  Array take_binary(std::string_view& data, Order order) const;

 private:
  struct Column {
    int field = -1;     // -1 for a constant.
    double number = 1;  // The divisor, or the constant.
  };
  [[nodiscard]] int find(std::string_view name) const;
  [[nodiscard]] Column column_for(std::string_view choice) const;
  [[nodiscard]] std::string field_names() const;
  [[nodiscard]] Array array_of(const std::vector<float>& values) const;

  std::vector<Field> fields_;
  int64_t points_;
  std::vector<Column> columns_;
};

}  // namespace pith::io
