// Finds the sentences that are closest in meaning to a question, with MiniLM. docs/language-models.md has the commands.
//
//   search minilm.pith vocab.txt "a question" < sentences.txt
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <locale>
#include <numeric>
#include <pith/pith.hpp>
#include <unordered_map>
#include <vector>

namespace {

// BERT's tokenizer, for English: it changes the case of ASCII letters only, and leaves accents on.
class WordPiece {
 public:
  explicit WordPiece(const char* path) {
    std::ifstream file(path);
    int64_t id = 0;
    for (std::string piece; file >> piece;) ids_.emplace(piece, id++);
    if (ids_.count("[CLS]") + ids_.count("[SEP]") + ids_.count("[UNK]") != 3)
      throw std::runtime_error("the vocabulary is missing, or is not BERT's");
  }

  [[nodiscard]] std::vector<int64_t> encode(const std::string& sentence) const {
    constexpr size_t kMostTokens = 256;  // What the model was trained on.
    std::vector<int64_t> tokens = {ids_.at("[CLS]")};
    std::string word;
    for (const char letter : sentence + ' ') {
      const bool is_sign = std::ispunct(letter, std::locale::classic());
      if (is_sign || std::isspace(letter, std::locale::classic())) {
        add_word(std::exchange(word, ""), tokens);
        if (is_sign) add_word({letter}, tokens);
      } else {
        word += std::tolower(letter, std::locale::classic());
      }
    }
    tokens.resize(std::min(tokens.size(), kMostTokens - 1));
    tokens.push_back(ids_.at("[SEP]"));
    return tokens;
  }

 private:
  // The longest piece that is known, again and again.
  void add_word(const std::string& word, std::vector<int64_t>& tokens) const {
    constexpr size_t kLongestPiece = 32;  // Bytes.
    const size_t before = tokens.size();
    for (size_t start = 0, length = 0; start < word.size(); start += length) {
      const auto piece = [&] { return (start > 0 ? "##" : "") + word.substr(start, length); };
      length = std::min(word.size() - start, kLongestPiece);
      while (length > 0 && ids_.count(piece()) == 0) --length;
      if (length == 0) tokens.resize(before);
      tokens.push_back(ids_.at(length > 0 ? piece() : "[UNK]"));
      if (length == 0) return;
    }
  }

  std::unordered_map<std::string, int64_t> ids_;
};

// The mean of the tokens' states, at a length of one.
std::vector<float> embed(pith::Session& session, const std::vector<int64_t>& ids) {
  session.set_input("input_ids", {1, ids.size()}, ids.data()).or_throw();
  int64_t* values = nullptr;
  session.map_input("attention_mask", {1, ids.size()}, values).or_throw();
  std::fill_n(values, ids.size(), 1);
  session.map_input("token_type_ids", {1, ids.size()}, values).or_throw();
  std::fill_n(values, ids.size(), 0);
  session.run().or_throw();

  const pith::Tensor states = session.output("last_hidden_state");
  if (states.type() != PITH_FLOAT32 || states.rank() != 3)
    throw std::runtime_error("the model gives no last_hidden_state");
  std::vector<float> sum(states.size(2));
  for (size_t i = 0; i < states.count(); ++i) sum[i % sum.size()] += states.data<float>()[i];
  const float length = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0F));
  for (float& value : sum) value /= length;
  return sum;
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr size_t kShown = 3;
  if (argc != 4) throw std::invalid_argument("usage: search MODEL.pith VOCAB.txt QUESTION < SENTENCES");
  pith::Model model;
  pith::Session session;
  model.open(argv[1]).or_throw();
  session.create(model).or_throw();
  const WordPiece tokenizer(argv[2]);
  const std::vector<float> question = embed(session, tokenizer.encode(argv[3]));

  std::vector<std::pair<float, std::string>> matches;
  for (std::string sentence; std::getline(std::cin >> std::ws, sentence);) {
    const std::vector<float> meaning = embed(session, tokenizer.encode(sentence));
    matches.emplace_back(std::inner_product(meaning.begin(), meaning.end(), question.begin(), 0.0F), sentence);
  }
  std::sort(matches.rbegin(), matches.rend());
  matches.resize(std::min(matches.size(), kShown));
  for (const auto& match : matches) std::printf("%.3f %s\n", match.first, match.second.c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
