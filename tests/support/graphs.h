// Small models, built without ONNX.
#pragma once

#include <pith/pith.hpp>

#include "converter/import/model.h"
#include "converter/ir/builder.h"
#include "tests/support/numbers.h"

namespace pith::tests {

using converter::Shape;
using converter::Value;
using format::BinaryKind;
using format::UnaryKind;
using kernels::Element;

class TestGraph : public converter::ImportedModel, public converter::Builder {
 public:
  TestGraph() : Builder(ImportedModel::graph) {}

  // -1 is a free size.
  Value* input(Shape shape, Element type = Element::kFloat32);
  void output(Value* value);

  Value* floats(const Shape& shape, const std::vector<float>& values);
  Value* noise(const Shape& shape);
  // Channels-last, with "same" padding.
  Value* conv(Value* x, int64_t channels, int size = 1, int groups = 1);
  // The same between transposes, as the importer leaves it.
  Value* channels_first_conv(Value* x, int64_t channels);

  // The ops after a pass, such as "Conv Unary.Clamp".
  std::string after(void (*pass)(converter::Graph&));
  [[nodiscard]] const converter::Node& node(size_t index) const { return *Builder::graph().nodes.at(index); }
  [[nodiscard]] std::string pack(const converter::Options& options = {});

 private:
  Random random_{0};
};

// A packed model with a session.
struct Loaded {
  explicit Loaded(std::string packed, uint32_t threads = 1, const pith_model_options* options = nullptr);
  [[nodiscard]] std::vector<float> floats(size_t output = 0) const;

  std::string bytes;
  Model model;
  Session session;
};

// A few layers of most kinds, for an input [N,3,H,W].
std::string small_network();

void require_ok(const Status& status);
void check_fails(const Status& status, pith_status code, std::string_view part_of_message);

}  // namespace pith::tests
