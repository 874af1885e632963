// What the loader checks of a narrow constant. Each damage changes one field of a sound file.
#include <functional>

#include "converter/ir/narrow.h"
#include "tests/support/exercise.h"
#include "tests/support/graphs.h"
#include "tests/support/packed_file.h"

namespace pith::tests {
namespace {

constexpr int64_t kNarrowRows = 512;
constexpr int64_t kNarrowColumns = 128;

// One constant of four bits with scales and zero points, which two layers and a Gather read.
PackedFile narrow_file() {
  Random random(0);
  converter::Narrow narrow = {converter::Array(Element::kInt8, {kNarrowRows, kNarrowColumns}), {1, 32}};
  for (int8_t& value : narrow.values.as<int8_t>()) value = static_cast<int8_t>(random.between(-8, 7));
  for (const float scale : random.floats(narrow.grid().count())) {
    narrow.scales.push_back(scale);
    narrow.zero_points.push_back(static_cast<float>(random.between(-8, 7)));
  }
  TestGraph g;
  Value* weights = g.constant(converter::Array(narrow));
  Value* x = g.input({5, kNarrowColumns});
  format::LinearT rounding;
  rounding.rounds_input = true;
  g.output(g.add(format::LinearT{}, {x, weights}));
  g.output(g.add(rounding, {x, weights}));
  g.output(g.gather(weights, g.input({2}, Element::kInt64)));
  return PackedFile::read(g.pack()).value();
}

Status run_narrow_file(const std::function<void(format::ConstantT&, format::NarrowT&)>& change) {
  static const std::string kSound = narrow_file().write();
  PackedFile file = PackedFile::read(kSound).value();
  format::ConstantT& constant = *file.model.graph->constants.at(0);
  REQUIRE(constant.narrow);
  change(constant, *constant.narrow);
  const std::string bytes = file.write();
  Model model;
  Session session;
  Status status = model.open_memory(bytes.data(), bytes.size());
  if (status) status = session.create(model);
  if (status) status = make_up_inputs(model, session, 1);
  return status ? session.run() : status;
}

#define RUN_NARROW_WITH(change) \
  run_narrow_file(              \
      [&]([[maybe_unused]] format::ConstantT& constant, [[maybe_unused]] format::NarrowT& narrow) { change; })

format::NumberList list_with(uint8_t bits, uint8_t shift) { return {0, bits, shift, true, false}; }

TEST_CASE("an impossible narrow constant is refused") {
  require_ok(RUN_NARROW_WITH(CHECK(narrow.type == format::NarrowType::Int4)));
  const Status impossible[] = {
      RUN_NARROW_WITH(narrow.type = static_cast<format::NarrowType>(5)),
      RUN_NARROW_WITH(narrow.rows = 0),
      RUN_NARROW_WITH(narrow.rows = kNarrowRows + 1),
      RUN_NARROW_WITH(narrow.columns = 0),
      RUN_NARROW_WITH(narrow.columns = -32),
      RUN_NARROW_WITH(narrow.columns = INT64_MAX),
      RUN_NARROW_WITH(*narrow.scales = list_with(33, 0)),
      RUN_NARROW_WITH(*narrow.zero_points = list_with(4, 32)),
      RUN_NARROW_WITH(narrow.codebook.resize(15)),
      RUN_NARROW_WITH(narrow.codebook.resize(256)),
      RUN_NARROW_WITH((narrow.codebook.resize(1 << 16), narrow.type = format::NarrowType::Float16)),
      RUN_NARROW_WITH(constant.type = format::Type::Int32),
      RUN_NARROW_WITH(constant.shape.clear()),
      RUN_NARROW_WITH(constant.shape[0] = 0),
      RUN_NARROW_WITH(constant.encoding = format::Encoding::Int8),
      RUN_NARROW_WITH(constant.blocks = std::make_unique<format::BlocksT>(format::BlocksT{{}, 1, 1, 0}))};
  for (const Status& status : impossible) {
    CAPTURE(&status - impossible);
    check_fails(status, PITH_BAD_MODEL, "impossible encoding");
  }
}

TEST_CASE("a narrow constant must have just the bytes that it describes") {
  check_fails(RUN_NARROW_WITH(narrow.columns = 1), PITH_BAD_MODEL, "instead of all its scales");
  check_fails(RUN_NARROW_WITH(constant.bytes = 100), PITH_BAD_MODEL, "instead of all its scales");
  check_fails(RUN_NARROW_WITH(--constant.bytes), PITH_BAD_MODEL, "bytes instead of 32768");
  check_fails(RUN_NARROW_WITH(narrow.columns = 64), PITH_BAD_MODEL, "bytes instead of 32768");
  check_fails(RUN_NARROW_WITH(narrow.zero_points = nullptr), PITH_BAD_MODEL, "bytes instead of 32768");
  check_fails(RUN_NARROW_WITH(narrow.type = format::NarrowType::Int8), PITH_BAD_MODEL, "bytes instead of 65536");
  check_fails(RUN_NARROW_WITH(constant.bytes = uint64_t{1} << 40), PITH_BAD_MODEL, "outside the model's weights");
}

TEST_CASE("narrow fields that change only the numbers are harmless") {
  require_ok(RUN_NARROW_WITH(narrow.columns = 33));
  require_ok(RUN_NARROW_WITH(narrow.codebook.assign(16, NAN)));
  for (const uint32_t base : {0x7FFFFFFFU, 0x80000000U, 0xFFFFFFFFU}) {
    for (const bool is_float : {false, true}) {
      require_ok(RUN_NARROW_WITH(*narrow.zero_points = format::NumberList(base, 4, 31, is_float, true)));
      require_ok(
          RUN_NARROW_WITH(*narrow.scales = format::NumberList(base, narrow.scales->bits(), 31, is_float, false)));
    }
  }
}

#undef RUN_NARROW_WITH

TEST_CASE("only bytes can be codes") {
  PackedFile file = narrow_file();
  file.model.inputs[0]->coded_type = 22;
  const std::string bytes = file.write();
  check_fails(Model().open_memory(bytes.data(), bytes.size()), PITH_BAD_MODEL, "has codes that are not bytes");
}

}  // namespace
}  // namespace pith::tests
