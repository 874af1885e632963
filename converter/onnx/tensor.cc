#include "converter/onnx/tensor.h"
#include <charconv>
#include <cstring>

#include "converter/onnx/wire.h"

namespace pith::converter::onnx {
namespace {

struct Stored {
  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> sizes;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;  // Also the bit patterns of the sixteen-bit floats.
  Pairs external;
  bool is_external = false;
};

Stored parse_stored(std::string_view message) {
  Stored stored;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: field.append(stored.sizes); break;
      case 2: stored.type = field.integer(); break;
      case 4: field.append(stored.floats); break;
      case 5:
      case 7:
      case 11: field.append(stored.integers); break;
      case 8: stored.name = field.bytes(); break;
      case 9: stored.raw = field.bytes(); break;
      case 10: field.append(stored.doubles); break;
      case 13: stored.external.push_back(parse_pair(field.bytes())); break;
      case 14: stored.is_external = field.integer() == 1; break;
      default: break;
    }
  }
  return stored;
}

uint64_t parse_count(std::string_view digits) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || end != digits.data() + digits.size())
    invalid("its offset or length ", in_quotes(digits), " is not a number");
  return count;
}

std::string_view external_bytes(const Pairs& entries, uint64_t length, Files& files) {
  std::string_view location;
  uint64_t offset = 0;
  for (const auto& [key, value] : entries) {
    if (key == "location") location = value;
    if (key == "offset") offset = parse_count(value);
    if (key == "length") length = parse_count(value);
  }
  const std::string_view file = files.read_external(location);
  if (offset > file.size() || length > file.size() - offset) {
    invalid("its data file ", in_quotes(location), " has ", file.size(), " bytes, too few for ", length, " at offset ",
            offset);
  }
  return file.substr(offset, length);
}

template <typename T>
std::string_view bytes_of(const std::vector<T>& list) {
  return {reinterpret_cast<const char*>(list.data()), list.size() * sizeof(T)};
}

Array read_elements(const Stored& stored, Element type, const Shape& shape, Files& files) {
  const auto size = static_cast<size_t>(runtime::element_size(type));
  const auto count = static_cast<uint64_t>(shape.count());
  std::string_view source = bytes_of(stored.integers);
  size_t stride = size;
  if (stored.is_external) {
    source = external_bytes(stored.external, count * size, files);
  } else if (stored.raw && !stored.raw->empty()) {
    source = *stored.raw;
  } else if (type == Element::kFloat32 || type == Element::kFloat64) {
    source = type == Element::kFloat32 ? bytes_of(stored.floats) : bytes_of(stored.doubles);
  } else {
    stride = sizeof(int64_t);
  }
  if (source.size() != count * stride)
    invalid("its shape ", shape, " needs ", count, " elements, but it has ", source.size() / stride);

  Array array(type, shape);
  std::byte* target = array.bytes().data();
  if (stride == size) {
    std::copy_n(reinterpret_cast<const std::byte*>(source.data()), source.size(), target);
  } else {
    for (size_t i = 0; i < count; ++i) std::memcpy(target + i * size, source.data() + i * stride, size);
  }
  return array;
}

Array decode_dense(const Stored& stored, Files& files) {
  const Element type = stored_type(stored.type);
  const Shape shape = checked_shape(stored.sizes);
  const int bits = bits_of(small_type(stored.type));
  if (bits == 8) return read_elements(stored, type, shape, files);
  const int per_byte = 8 / bits;
  const Array packed = read_elements(stored, type, {runtime::divide_up(shape.count(), per_byte)}, files);
  const std::span<const uint8_t> bytes = packed.as<uint8_t>();
  Array codes(type, shape);
  uint64_t bit = 0;
  for (uint8_t& code : codes.as<uint8_t>()) {
    code = bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1);
    bit += bits;
  }
  return codes;
}

Array decode_sparse(std::string_view message, Files& files) {
  constexpr int64_t kMostExpandedElements = int64_t{1} << 30;
  std::string_view parts[2];
  std::vector<int64_t> sizes;
  for (Fields field(message); field.next();) {
    if (field.number() <= 2) parts[field.number() - 1] = field.bytes();
    if (field.number() == 3) field.append(sizes);
  }
  const Stored listed = parse_stored(parts[0]);
  element_type(listed.type);  // Refuses the small types.
  const Array values = decode_dense(listed, files);
  const Array indices = decode_dense(parse_stored(parts[1]), files);
  const Shape shape = checked_shape(sizes);
  const auto count = static_cast<int64_t>(values.count());
  const bool flat = indices.shape() == Shape{count};
  if (indices.type() != Element::kInt64 || !(flat || indices.shape() == Shape{count, shape.rank}))
    invalid("its indices do not match its ", count, " values");
  if (shape.count() > kMostExpandedElements)
    unsupported("it would expand to more than ", kMostExpandedElements, " elements");

  Array dense(values.type(), shape);
  const Shape limits = flat ? Shape{shape.count()} : shape;
  const int64_t size = runtime::element_size(values.type());
  for (int64_t i = 0, previous = -1; i < count; ++i) {
    int64_t position = 0;
    for (int axis = 0; axis < limits.rank; ++axis) {
      const int64_t index = indices.as<int64_t>()[i * limits.rank + axis];
      if (index < 0 || index >= limits[axis]) invalid("its index ", index, " is outside its shape ", shape);
      position = position * limits[axis] + index;
    }
    if (position <= previous) invalid("its indices do not ascend at entry ", i);
    std::copy_n(values.bytes().data() + i * size, size, dense.bytes().data() + position * size);
    previous = position;
  }
  return dense;
}

}  // namespace

SmallType small_type(int64_t onnx_type) {
  const bool is_small =
      onnx_type >= static_cast<int>(SmallType::kFloat8E4M3Fn) && onnx_type <= static_cast<int>(SmallType::kInt2);
  return is_small ? static_cast<SmallType>(onnx_type) : SmallType::kNone;
}

SmallType small_type(const Tensor& tensor) {
  int64_t type = 0;
  try {
    for (Fields field(tensor.message); !tensor.sparse && field.next();) {
      if (field.number() == 2) type = field.integer();
    }
  } catch (const protozero::exception&) {
    invalid("tensor ", in_quotes(tensor.name), " is damaged");
  }
  return small_type(type);
}

int bits_of(SmallType type) {
  if (type == SmallType::kUint2 || type == SmallType::kInt2) return 2;
  return type == SmallType::kUint4 || type == SmallType::kInt4 || type == SmallType::kFloat4E2M1 ? 4 : 8;
}

Element stored_type(int64_t onnx_type) {
  return small_type(onnx_type) != SmallType::kNone ? Element::kUint8 : element_type(onnx_type);
}

Element element_type(int64_t onnx_type) {
  const auto type = static_cast<Element>(std::clamp<int64_t>(onnx_type, 0, 255));
  if (runtime::element_size(type) > 0) return type;
  static const std::map<int64_t, const char*> kOthers = {
      {8, "string"},      {14, "complex64"},      {15, "complex128"}, {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
      {19, "float8e5m2"}, {20, "float8e5m2fnuz"}, {21, "uint4"},      {22, "int4"},         {23, "float4e2m1"},
      {24, "float8e8m0"}, {25, "uint2"},          {26, "int2"}};
  if (onnx_type <= 0) invalid("it has no element type");
  if (small_type(onnx_type) != SmallType::kNone) unsupported("Pith cannot give it the type ", kOthers.at(onnx_type));
  unsupported("Pith has no element type ",
              kOthers.contains(onnx_type) ? kOthers.at(onnx_type) : text("number ", onnx_type));
}

Array decode(const Tensor& tensor, Files& files) {
  try {
    return tensor.sparse ? decode_sparse(tensor.message, files) : decode_dense(parse_stored(tensor.message), files);
  } catch (const protozero::exception&) {
    invalid("tensor ", in_quotes(tensor.name), " is damaged");
  } catch (const Failure& failure) {
    throw Failure(failure.status(), text("tensor ", in_quotes(tensor.name), ": ", failure.what()));
  }
}

std::pair<std::string, Array> decode_tensor_file(std::string_view bytes) {
  try {
    Files none;
    const Stored stored = parse_stored(bytes);
    return {std::string(stored.name), decode_dense(stored, none)};
  } catch (const protozero::exception&) {
    invalid("this is not an ONNX tensor, or it is cut short");
  }
}

}  // namespace pith::converter::onnx
