#include "apps/io/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "apps/io/text.h"

namespace pith::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Descriptor {
  pith_type type;
  std::string_view code;
};
constexpr Descriptor kDescriptors[] = {{PITH_FLOAT32, "f4"}, {PITH_FLOAT64, "f8"}, {PITH_FLOAT16, "f2"},
                                       {PITH_BOOL, "b1"},    {PITH_INT8, "i1"},    {PITH_INT16, "i2"},
                                       {PITH_INT32, "i4"},   {PITH_INT64, "i8"},   {PITH_UINT8, "u1"},
                                       {PITH_UINT16, "u2"},  {PITH_UINT32, "u4"},  {PITH_UINT64, "u8"}};

// The header is a Python dict. Gives the text from a key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(' ', header.find(':', header.find(key)) + 1);
  if (header.find(key) == std::string_view::npos || start == std::string_view::npos) fail("its header has no ", key);
  return header.substr(start);
}

std::vector<int64_t> parse_shape(std::string_view tuple) {
  if (!tuple.starts_with('(') || tuple.find(')') == std::string_view::npos) fail("its shape is damaged");
  std::vector<int64_t> shape;
  for (tuple.remove_prefix(1); (tuple = tuple.substr(tuple.find_first_not_of(" ,L"))).front() != ')';) {
    const auto [end, error] = std::from_chars(tuple.data(), tuple.data() + tuple.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) fail("its shape is damaged");
    if (shape.size() > PITH_MAX_RANK) fail("it has more than ", PITH_MAX_RANK, " axes");
    tuple.remove_prefix(static_cast<size_t>(end - tuple.data()));
  }
  return shape;
}

void copy_from_fortran_order(std::string_view data, size_t size, Array& array) {
  for (size_t i = 0; i < array.bytes.size() / size; ++i) {
    size_t source = 0;
    for (size_t axis = array.shape.size(), rest = i; axis-- > 0; rest /= static_cast<size_t>(array.shape[axis])) {
      source = source * static_cast<size_t>(array.shape[axis]) + rest % static_cast<size_t>(array.shape[axis]);
    }
    std::memcpy(&array.bytes[i * size], &data[source * size], size);
  }
}

}  // namespace

bool is_npy(std::string_view contents) { return contents.starts_with(kMagic); }

Array read_npy(std::string_view contents) {
  if (!is_npy(contents) || contents.size() < 12) fail("it is not an .npy file, or it is cut short");
  const size_t length_bytes = contents[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &contents[8], length_bytes);
  contents.remove_prefix(8 + length_bytes);
  if (length > contents.size()) fail("it is cut short inside its header");
  const std::string_view header = contents.substr(0, length);
  const std::string_view data = contents.substr(length);

  const std::string_view quoted = value_of(header, "descr");
  const std::string_view code = quoted.substr(1, quoted.find_first_of("'\"", 1) - 1);
  const auto* descriptor = std::ranges::find(kDescriptors, code.substr(code.empty() ? 0 : 1), &Descriptor::code);
  if (descriptor == std::end(kDescriptors)) fail("its element type ", in_quotes(code), " is not a plain number");
  Array array = {"", descriptor->type, parse_shape(value_of(header, "shape")), {}};

  const size_t size = pith_type_size(array.type);
  auto needed = static_cast<double>(size);  // As a double it cannot overflow.
  for (const int64_t axis : array.shape) needed *= static_cast<double>(axis);
  if (needed != static_cast<double>(data.size())) {
    fail("it has ", data.size(), " bytes of data, which is not what ", pith_type_name(array.type), " ",
         shape_text(array.shape), " takes");
  }
  array.bytes.assign(data.begin(), data.end());
  if (value_of(header, "fortran_order").starts_with("True")) copy_from_fortran_order(data, size, array);
  for (size_t i = 0; code[0] == '>' && i < data.size(); i += size)
    std::reverse(&array.bytes[i], &array.bytes[i] + size);
  return array;
}

std::string write_npy(const pith_tensor& tensor) {
  if (tensor.type == PITH_BFLOAT16) {
    std::vector<float> wide(tensor.count);
    for (size_t i = 0; i < wide.size(); ++i) wide[i] = static_cast<float>(element_at(tensor, i));
    return write_npy({PITH_FLOAT32, tensor.rank, tensor.shape, wide.data(), tensor.count});
  }
  const size_t size = pith_type_size(tensor.type);
  std::string header =
      text("{'descr': '", size == 1 ? '|' : '<', std::ranges::find(kDescriptors, tensor.type, &Descriptor::type)->code,
           "', 'fortran_order': False, 'shape': (");
  for (const int64_t axis : shape_of(tensor)) header += text(axis, ", ");
  header += "), }";
  header.append(63 - (header.size() + 10) % 64, ' ') += '\n';
  std::string file =
      text(kMagic, '\1', '\0', static_cast<char>(header.size() & 255), static_cast<char>(header.size() >> 8), header);
  return tensor.count == 0 ? file : file.append(static_cast<const char*>(tensor.data), tensor.count * size);
}

}  // namespace pith::io
