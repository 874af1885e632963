#include <cstring>

#include "apps/io/platform/system.h"
#include "format/header.h"
#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

Status try_to_open(std::string_view bytes) { return Model().open_memory(bytes.data(), bytes.size()); }

TEST_CASE("a cut or foreign file is refused") {
  const std::string bytes = small_network();
  for (size_t size = 1; size < bytes.size(); size += size < 80 ? 1 : 211)
    check_fails(try_to_open({bytes.data(), size}), PITH_BAD_MODEL, "cut short");
  check_fails(try_to_open(""), PITH_BAD_MODEL, "empty");
  check_fails(try_to_open("GIF89a and so on"), PITH_BAD_MODEL, "not a .pith model");
  check_fails(Model().open(PITH_SOURCE_DIR "/apps/examples/digits/digits.onnx"), PITH_BAD_MODEL, "run `pith pack`");
  check_fails(Model().open("no such file.pith"), PITH_IO_ERROR, "cannot open \"no such file.pith\"");
  check_fails(Model().open(PITH_SOURCE_DIR), PITH_IO_ERROR, "it is a folder");
}

TEST_CASE("a file from a newer Pith is refused with the name of what is missing") {
  std::string bytes = small_network();
  SUBCASE("an op") {
    bytes.replace(bytes.find("Softmax"), 7, "Hoftmax");
    check_fails(try_to_open(bytes), PITH_UNSUPPORTED, "lacks Hoftmax");
  }
  SUBCASE("a version") {
    bytes[offsetof(format::Header, version)] = 99;
    check_fails(try_to_open(bytes), PITH_UNSUPPORTED, "format version 99");
  }
}

TEST_CASE("a model opens by a long Unicode path, narrow or wide") {
  std::string folder = "scratch/load";
  while (folder.size() < 400) folder += "/a-rather-long-folder-name";
  io::make_folder(folder);
  const std::string path = folder + "/\xC3\xA9\xE6\xA8\xA1\xF0\x9F\x90\xB1.pith";
  io::write_file(path, small_network());
  require_ok(Model().open(path));
  require_ok(Model().open(std::wstring(folder.begin(), folder.end()) + L"/\u00e9\u6a21\U0001F431.pith"));
}

TEST_CASE("packing over an open model leaves it its old contents, and no other file") {
  const auto adding = [](float addend) {
    TestGraph g;
    g.output(g.binary(BinaryKind::Add, g.input({1}), g.floats({1}, {addend})));
    return g.pack();
  };
  const std::string path = "scratch/replaced/model.pith";
  io::make_folder("scratch/replaced");
  {
    std::array<Model, 3> models;
    for (size_t i = 0; i < models.size(); ++i) {
      io::write_file(path, adding(static_cast<float>(i + 1)));
      require_ok(models[i].open(path));
    }
    for (size_t i = 0; i < models.size(); ++i) {
      Session session;
      require_ok(session.create(models[i]));
      require_ok(session.set_input(0, {1}, std::array{10.0F}.data()));
      require_ok(session.run());
      CHECK(session.output(0).data<float>()[0] == static_cast<float>(11 + i));
    }
  }
  CHECK(io::list_folder("scratch/replaced") == std::vector<std::string>{"model.pith"});
}

TEST_CASE("a model runs in place at any alignment") {
  TestGraph g;
  Value* product = g.add(format::LinearT{}, {g.input({1, 2}), g.floats({2, 2}, {1, 2, 3, 4})});
  g.output(g.binary(BinaryKind::Sub, g.gather(product, g.integers({1, 0}), 1), g.floats({2}, {0.5F, 0.25F})));
  const std::string bytes = g.pack();
  for (size_t offset = 0; offset < 9; ++offset) {
    const std::string shifted = std::string(offset, ' ') + bytes;
    Model model;
    Session session;
    require_ok(model.open_memory(shifted.data() + offset, bytes.size()));
    require_ok(session.create(model));
    require_ok(session.set_input(0, {1, 2}, std::array{10.0F, 1.0F}.data()));
    require_ok(session.run());
    CHECK(session.output(0).data<float>()[0] == 33.5F);
    CHECK(session.output(0).data<float>()[1] == 11.75F);
  }
}

TEST_CASE("a damaged graph gives a result or an error, but no crash") {
  const std::string original = small_network();
  format::Header header = {};
  std::memcpy(&header, original.data(), sizeof(header));
  const std::vector<float> pixels(size_t{3} * 4 * 4);
  Random random(0);
  int refused = 0;
  for (int round = 0; round < rounds(1000); ++round) {
    std::string bytes = original;
    bytes[random.between(8, int64_t{sizeof(header)} + header.graph_bytes - 1)] =
        static_cast<char>(random.among({0, 1, 2, 3, 7, 255}));
    Model model;
    Session session;
    Status status = model.open_memory(bytes.data(), bytes.size());
    if (status) status = session.create(model);
    if (status) status = session.set_input(0, {1, 3, 4, 4}, pixels.data());
    if (status) status = session.run();
    REQUIRE((status || *status.message() != '\0'));
    refused += status ? 0 : 1;
  }
  CHECK(refused > rounds(1000) / 4);
}

}  // namespace

}  // namespace pith::tests
