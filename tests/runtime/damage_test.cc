// A file for each thing that the loader checks. Each changes one field of a sound file.
#include <cstring>
#include <functional>
#include <set>

#include "apps/io/platform/system.h"
#include "format/header.h"
#include "tests/support/exercise.h"
#include "tests/support/graphs.h"
#include "tests/support/packed_file.h"

namespace pith::tests {
namespace {

using format::Op;

std::string stored(const char* name) {
  return io::read_file(converter::text(PITH_SOURCE_DIR "/tests/data/cases/format1/", name, "/model.pith"));
}

Status open_and_run(const std::string& bytes) {
  Model model;
  Session session;
  Status status = model.open_memory(bytes.data(), bytes.size());
  if (status) status = session.create(model);
  if (status) status = make_up_inputs(model, session, 1);
  return status ? session.run() : status;
}

struct File : PackedFile {
  explicit File(const char* name) : PackedFile(read(stored(name)).value()) {}

  [[nodiscard]] format::NodeT& node(Op op) const {
    return **std::ranges::find(model.graph->nodes, op, [](const auto& n) { return n->op.type; });
  }
  [[nodiscard]] format::ConstantT& constant(Op op, size_t input) const {
    return *model.graph->constants[node(op).inputs[input] - model.inputs.size()];
  }
};

struct Damage {
  const char* file;
  const char* message;
  std::function<void(File&)> apply;
};

void check_refusals(pith_status code, std::initializer_list<Damage> damages) {
  for (const Damage& damage : damages) {
    CAPTURE(&damage - damages.begin());
    File file(damage.file);
    require_ok(open_and_run(file.write()));
    damage.apply(file);
    check_fails(open_and_run(file.write()), code, damage.message);
  }
}

#define DAMAGE(file, message, change)      \
  Damage {                                 \
    file, message, [](File& f) { change; } \
  }

TEST_CASE("the stored files use every op") {
  std::set<std::string> missing(format::EnumNamesOp() + 1, format::EnumNamesOp() + 1 + static_cast<int>(Op::MAX));
  for (const std::string& path : stored_models()) {
    Model model;
    require_ok(model.open(path));
    for (size_t i = 0; const char* op = pith_model_op(model.get(), i); ++i) missing.erase(op);
  }
  missing.erase("Custom");  // No file with it opens by itself. operators_test.cc has one.
  for (const std::string& op : missing) FAIL_CHECK("no stored file has ", op);
}

TEST_CASE("a damaged header is refused") {
  const auto with = [](const std::function<void(format::Header&)>& change) {
    std::string bytes = stored("layers");
    format::Header header = {};
    std::memcpy(&header, bytes.data(), sizeof(header));
    change(header);
    std::memcpy(bytes.data(), &header, sizeof(header));
    return open_and_run(bytes);
  };
  check_fails(with([](auto& h) { h.magic[4] = '\n'; }), PITH_BAD_MODEL, "not a .pith model");
  check_fails(with([](auto& h) { h.version = 0; }), PITH_BAD_MODEL, "header is damaged");
  check_fails(with([](auto& h) { h.weights_offset += 8; }), PITH_BAD_MODEL, "header is damaged");
  check_fails(with([](auto& h) { h.weights_offset = 0; }), PITH_BAD_MODEL, "header is damaged");
  check_fails(with([](auto& h) { h.weights_bytes = 0 - h.weights_offset; }), PITH_BAD_MODEL, "header is damaged");
  check_fails(with([](auto& h) { h.weights_bytes += 1; }), PITH_BAD_MODEL, "cut short");
  check_fails(with([](auto& h) { h.graph_bytes /= 2; }), PITH_BAD_MODEL, "graph is damaged");
}

TEST_CASE("absent fields, unknown enums and impossible counts are refused") {
  check_refusals(
      PITH_BAD_MODEL,
      {
          DAMAGE("layers", "graph is damaged", f.model.graph = nullptr),
          DAMAGE("layers", "op is unknown", f.node(Op::Softmax).op.Reset()),
          DAMAGE("layers", "no valid window", f.node(Op::Conv).op.AsConv()->window = nullptr),
          DAMAGE("layers", "no valid kind", f.node(Op::Pool).op.AsPool()->kind = static_cast<format::PoolKind>(9)),
          DAMAGE("layers", "impossible type", f.model.inputs[0]->type = static_cast<format::Type>(8)),
          DAMAGE("layers", "picture settings", f.model.picture->mean.pop_back()),
          DAMAGE("voxels", "voxel settings", f.model.voxels->range.clear()),
          DAMAGE("fp16", "impossible encoding", f.constant(Op::Linear, 1).encoding = static_cast<format::Encoding>(7)),
          DAMAGE("movement", "impossible number of operands", f.node(Op::Split).output_count = INT32_MAX),
          DAMAGE("quantized", "holds no layer", f.node(Op::IntegerLayer).op.AsIntegerLayer()->conv = nullptr),
          DAMAGE("quantized", "256 values", f.node(Op::IntegerLayer).op.AsIntegerLayer()->table.resize(255)),
          DAMAGE("quantized", "should have neighbours",
                 f.node(Op::IntegerLayer).op.AsIntegerLayer()->sparse_conv = std::make_unique<format::SparseConvT>()),
      });
}

TEST_CASE("impossible sizes are refused") {
  check_refusals(
      PITH_BAD_MODEL,
      {
          DAMAGE("layers", "impossible type or shape", f.constant(Op::Conv, 1).shape.resize(9, 1)),
          DAMAGE("layers", "impossible type or shape", f.constant(Op::Conv, 1).shape[0] = -8),
          DAMAGE("layers", "impossible type or shape", f.constant(Op::Conv, 1).shape.assign(4, int64_t{1} << 32)),
          DAMAGE("layers", "impossible type or shape", f.model.inputs[0]->shape[1] = INT64_MAX),
          DAMAGE("layers", "bytes instead of", f.constant(Op::Conv, 1).bytes -= 4),
          DAMAGE("int8", "bytes instead of", f.constant(Op::Linear, 1).bytes = 3),
          DAMAGE("layers", "outside the model's weights", f.constant(Op::Conv, 1).offset = uint64_t{0} - 64),
          DAMAGE("layers", "outside the model's weights", f.constant(Op::Conv, 1).offset += 4),
      });
}

TEST_CASE("a damaged graph is refused") {
  check_refusals(PITH_BAD_MODEL, {
                                     DAMAGE("layers", "before it exists", f.node(Op::Conv).inputs[0] = 9999),
                                     DAMAGE("layers", "before it exists", f.node(Op::Conv).inputs[0] = -2),
                                     DAMAGE("layers", "before it exists",
                                            f.node(Op::Conv).inputs[0] = f.node(Op::Softmax).inputs[0]),  // A cycle.
                                     DAMAGE("layers", "missing value", f.model.graph->outputs[0] = 9999),
                                     DAMAGE("layers", "do not match its graph", f.model.outputs.pop_back()),
                                     DAMAGE("layers", "input 1 is missing", f.node(Op::Conv).inputs.resize(1)),
                                     DAMAGE("layers", "takes at most", f.node(Op::Softmax).inputs.push_back(0)),
                                     DAMAGE("layers", "cannot have 2 outputs", f.node(Op::Softmax).output_count = 2),
                                     DAMAGE("control", "wrong number of bodies", f.node(Op::If).bodies.pop_back()),
                                     DAMAGE("control", "do not fit", f.node(Op::If).inputs.pop_back()),
                                     DAMAGE("control", "does not fit", f.node(Op::Loop).op.AsLoop()->carried = -1),
                                 });
  check_refusals(PITH_UNSUPPORTED,
                 {DAMAGE("layers", "cannot be int32", f.constant(Op::Conv, 1).type = format::Type::Int32)});
}

TEST_CASE("bodies that nest too deep are refused") {
  File file("control");
  format::NodeT* innermost = &file.node(Op::If);
  format::NodeT pattern = *innermost;
  pattern.inputs = {0, 0, 0};
  for (int depth = 0; depth < 40; ++depth)
    innermost = (innermost->bodies[0]->nodes[0] = std::make_unique<format::NodeT>(pattern)).get();
  check_fails(open_and_run(file.write()), PITH_BAD_MODEL, "graph is damaged");
}

TEST_CASE("impossible attributes are refused") {
  check_refusals(
      PITH_BAD_MODEL,
      {
          DAMAGE("layers", "strides must be", f.node(Op::Conv).op.AsConv()->window->strides.assign(2, 0)),
          DAMAGE("layers", "dilations must be", f.node(Op::Conv).op.AsConv()->window->dilations.assign(2, 0)),
          DAMAGE("layers", "cannot have 0 groups", f.node(Op::Conv).op.AsConv()->groups = 0),
          DAMAGE("layers", "kernel sizes must be", f.node(Op::Pool).op.AsPool()->kernel[0] = 0),
          DAMAGE("layers", "permutation", f.node(Op::Transpose).op.AsTranspose()->permutation[1] = 0),
          DAMAGE("quantized", "impossible type, scale or zero",
                 f.node(Op::IntegerLayer).op.AsIntegerLayer()->to->scale = 0),
          DAMAGE("quantized", "impossible type, scale or zero",
                 f.node(Op::Requantize).op.AsRequantize()->a->scale = NAN),
          DAMAGE("quantized", "impossible type, scale or zero",
                 f.node(Op::IntegerPool).op.AsIntegerPool()->to->zero = 256),
      });
  // An axis can only be checked against a shape.
  check_refusals(PITH_BAD_INPUT, {DAMAGE("layers", "out of range", f.node(Op::Softmax).op.AsSoftmax()->axis = 2)});
}

// Sets a byte of the first Linear's sparse weights, counting from its row pointers.
void set_index_byte(File& file, size_t at, char value) {
  const format::ConstantT& weights = file.constant(Op::Linear, 1);
  file.weights[weights.offset + size_t{2} * weights.blocks->count * weights.blocks->rows * weights.blocks->columns +
               at] = value;
}

TEST_CASE("damaged sparse weights are refused") {
  const auto sparse = [](File& f) {
    // The dense layer comes first.
    std::swap(f.model.graph->nodes[0], f.model.graph->nodes[1]);
    REQUIRE(f.constant(Op::Linear, 1).blocks != nullptr);
    return f.constant(Op::Linear, 1).blocks.get();
  };
  check_refusals(PITH_BAD_MODEL, {
                                     {"fp16", "block is impossible", [&](File& f) { sparse(f)->rows = 0; }},
                                     {"fp16", "wrong size", [&](File& f) { ++sparse(f)->count; }},
                                     {"fp16", "do not span", [&](File& f) { sparse(f), set_index_byte(f, 0, 1); }},
                                     {"fp16", "do not rise", [&](File& f) { sparse(f), set_index_byte(f, 7, 1); }},
                                     {"fp16", "out of range",
                                      [&](File& f) { set_index_byte(f, 4 * (64 / sparse(f)->rows + 1) + 1, 1); }},
                                 });
}

TEST_CASE("indices and divisors are checked while running") {
  TestGraph g;
  Value* table = g.input({3}, Element::kInt64);
  Value* number = g.input({1}, Element::kInt64);
  const auto run = [&](Value* result, int64_t first, int64_t given) {
    g.output(result);
    auto loaded = std::make_unique<Loaded>(g.pack());
    require_ok(loaded->session.set_input(0, {3}, std::array<int64_t, 3>{first}.data()));
    require_ok(loaded->session.set_input(1, {1}, &given));
    const Status status = loaded->session.run();
    return std::pair(status, status ? *loaded->session.output(0).data<int64_t>() : 0);
  };
  SUBCASE("gather") { check_fails(run(g.gather(table, number), 0, 3).first, PITH_BAD_INPUT, "index"); }
  SUBCASE("scatter") {
    check_fails(run(g.add(format::ScatterT{{}, format::Indexing::Elements}, {table, number, number}), 0, -4).first,
                PITH_BAD_INPUT, "index");
  }
  SUBCASE("zero") {
    check_fails(run(g.binary(BinaryKind::Div, table, number), 1, 0).first, PITH_BAD_INPUT, "divided by zero");
  }
  SUBCASE("the quotient that overflows wraps") {
    CHECK(run(g.binary(BinaryKind::Div, table, number), INT64_MIN, -1).second == INT64_MIN);
  }
  SUBCASE("and leaves no remainder") {
    CHECK(run(g.binary(BinaryKind::Mod, table, number), INT64_MIN, -1).second == 0);
  }
}

}  // namespace

}  // namespace pith::tests
