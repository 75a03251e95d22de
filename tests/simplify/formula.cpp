#include "formula.hpp"

#include <cmath>
#include <limits>
#include <random>

namespace fusewright::test {
namespace {

constexpr int64_t kSamples = 24;

class FormulaReader {
public:
  FormulaReader(Graph graph, std::string_view text, DType dtype)
      : graph_(graph), text_(text), dtype_(dtype) {}

  Value read() {
    const std::string word = read_word();
    if (!accept('(')) return leaf(word);
    Values operands{read()};
    while (accept(',')) operands.push_back(read());
    if (!accept(')')) fail("expected ')' before '", text_, "'");
    if (word == "back") return graph_.add("Cast", operands, {{"to", dtype_}});
    if (fw_dtype_from_name(word.c_str()) != 0) return graph_.add("Cast", operands, {{"to", word}});
    if (word == "sum") return reduce("sum", operands[0], {-1}, true);
    return graph_.add(word, operands);
  }

private:
  std::string read_word() {
    while (accept(' ')) continue;
    const std::string word(text_.substr(0, text_.find_first_of("(,)")));
    text_.remove_prefix(word.size());
    return word;
  }

  bool accept(char mark) {
    if (!text_.starts_with(mark)) return false;
    text_.remove_prefix(1);
    return true;
  }

  Value leaf(const std::string& word) const {
    if (word < "x") return graph_.constant(Tensor::scalar(dtype_, std::stod(word)));
    for (const Value input : graph_.inputs()) {
      if (input.name() == word) return input;
    }
    Shape shape(1 + word[0] - 'x', 1);
    shape[0] = kSamples;
    return graph_.add_input(word, {dtype_, shape});
  }

  Graph graph_;
  std::string_view text_;
  DType dtype_;
};

void fill_special_floats(const Tensor& tensor, std::mt19937_64& random) {
  const DType dtype = tensor.dtype();
  const bool wide = dtype == DType::Float64;
  const double tiny = wide                      ? 0x1p-1074
                      : dtype == DType::Float32 ? 0x1p-149
                      : dtype == DType::Float16 ? 0x1p-24
                                                : 0x1p-133;
  const double huge = wide ? 0x1.fp1023 : dtype == DType::Float16 ? 65504 : 0x1.fp127;
  const double infinity = std::numeric_limits<double>::infinity();
  int64_t i = 0;
  for (const double magnitude : {0.0, infinity, tiny, 3 * tiny, huge, 1.0, 2.5, 300.0}) {
    tensor.set_float(i++, magnitude);
    tensor.set_float(i++, -magnitude);
  }
  tensor.set_float(i++, std::nan(""));
  while (i < tensor.elements())
    tensor.set_float(i++, std::ldexp(static_cast<double>(random() >> 11), -50) - 4);
}

void fill_special_integers(const Tensor& tensor, std::mt19937_64& random) {
  const uint64_t top_bit = uint64_t{1} << (8 * bytes_of(tensor.dtype()) - 1);
  int64_t i = 0;
  for (const uint64_t centre : {uint64_t{0}, top_bit}) {
    for (const int offset : {-2, -1, 0, 1, 2})
      tensor.set_int(i++, static_cast<int64_t>(centre + offset));
  }
  while (i < tensor.elements()) tensor.set_int(i++, static_cast<int64_t>(random()));
}

}  // namespace

OwnedGraph formula(std::string_view text, DType dtype) {
  OwnedGraph graph(host().handle());
  graph.add_output("result", FormulaReader(graph, text, dtype).read());
  return graph;
}

Tensors special_inputs(Graph graph, uint64_t seed) {
  std::mt19937_64 random(seed);
  Tensors inputs;
  for (const Value input : graph.inputs()) {
    const auto fill = is_float(input.dtype()) ? fill_special_floats : fill_special_integers;
    fill(inputs.emplace_back(input.type()), random);
  }
  return inputs;
}

Tensors ordinary_inputs(Graph graph) {
  Tensors inputs = random_inputs(graph);
  for (const Tensor& input : inputs) {
    for (int64_t i = 0; i < input.elements(); ++i)
      input.set_float(i, 1.25 + 0.75 * input.get_float(i));
  }
  return inputs;
}

}  // namespace fusewright::test
