// Continues a list of tokens with a language model, always taking the likeliest next one, and prints their numbers.
//
//   pith pack smollm/model.onnx -o smollm.pith
//   generate smollm.pith 20 504 3575 282 4649 314
//
// The model is a decoder with the names that Hugging Face's and ONNX Runtime's exporters use.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <pith/pith.hpp>
#include <string>
#include <vector>

namespace {

// Ties each "present.0.key" to its "past_key_values.0.key", which starts as [1, heads, 0, size].
void keep_cache_in_session(const pith::Model& model, pith::Session& session) {
  const std::string prefix = "past_key_values";
  for (size_t i = 0; i < model.input_count(); ++i) {
    const pith_port& past = *model.input(i);
    const std::string name = past.name;
    if (name.compare(0, prefix.size(), prefix) != 0 || past.rank != 4) continue;
    const int32_t present = model.find_output(("present" + name.substr(prefix.size())).c_str());
    if (present < 0 || model.output(present)->rank != 4) throw std::runtime_error("no output goes with " + name);
    const int64_t* sizes = model.output(present)->shape;  // Some exporters leave a head's size free in the inputs.
    const int64_t empty[] = {1, std::max(sizes[1], past.shape[1]), 0, std::max(sizes[3], past.shape[3])};
    session.set_input(i, past.type, empty, 4, nullptr).or_throw();
    session.tie(present, i).or_throw();
  }
}

// Feeds the tokens that follow `seen` earlier ones, and gives the next.
int64_t step(const pith::Model& model, pith::Session& session, const std::vector<int64_t>& tokens, int64_t seen) {
  const auto count = static_cast<int64_t>(tokens.size());
  session.set_input(model.find_input("input_ids"), {1, count}, tokens.data()).or_throw();
  const std::vector<int64_t> mask(seen + count, 1);
  session.set_input(model.find_input("attention_mask"), {1, seen + count}, mask.data()).or_throw();
  if (model.find_input("position_ids") >= 0) {
    std::vector<int64_t> positions(count);
    std::iota(positions.begin(), positions.end(), seen);
    session.set_input(model.find_input("position_ids"), {1, count}, positions.data()).or_throw();
  }
  session.run().or_throw();
  const pith::Tensor logits = session.output(model.find_output("logits"));
  if (logits.data<float>() == nullptr) throw std::runtime_error("the model has no float32 output \"logits\"");
  const float* end = logits.data<float>() + logits.count();
  const float* last = end - logits.size(logits.rank() - 1);
  return std::max_element(last, end) - last;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) {
    std::fputs("usage: generate MODEL.pith COUNT TOKEN...\n", stderr);
    return 2;
  }
  pith::Model model;
  pith::Session session;
  model.open(argv[1]).or_throw();
  session.create(model).or_throw();
  keep_cache_in_session(model, session);

  std::vector<int64_t> tokens;
  for (int i = 3; i < argc; ++i) tokens.push_back(std::stoll(argv[i]));
  int64_t seen = 0;
  for (int left = std::stoi(argv[2]); left > 0; --left) {
    const int64_t next = step(model, session, tokens, seen);
    seen += static_cast<int64_t>(tokens.size());
    tokens = {next};
    std::puts(std::to_string(next).c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
