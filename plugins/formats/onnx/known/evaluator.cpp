#include "known/evaluator.hpp"

#include <algorithm>

namespace fusewright::onnx {
namespace {

// A larger input is data. Specialising on it would compile the model anew for every run.
constexpr int64_t kMostDecidingElements = 4096;
// Lists of sizes are short: two entries for each axis at the most.
constexpr int64_t kMostSymbolicElements = 64;
// Shapes are interpreted, which is far too slow for a whole network.
constexpr int64_t kMostEvaluatedElements = int64_t{1} << 27;

using Formulas = std::vector<std::optional<Ratio>>;
using Operands = std::vector<const Contents*>;

Contents contents_of(const Type& type, const Extents& elements) {
  Contents contents{Tensor(type)};
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    contents.hints.set_int(i, elements[i].hint());
    contents.formulas.emplace_back(Ratio{elements[i]});
  }
  return contents;
}

// Drops the formulas that have become numbers.
Contents tidied(Contents contents) {
  for (std::optional<Ratio>& formula : contents.formulas)
    if (formula && formula->numerator.number()) formula.reset();
  if (std::ranges::none_of(contents.formulas,
                           [](const auto& formula) { return formula.has_value(); }))
    contents.formulas.clear();
  return contents;
}

// Which element of an operand of the shape `from` is broadcast to that position of `to`.
int64_t broadcast_source(int64_t position, const Shape& from, const Shape& to) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= from.size(); ++back) {
    const int64_t extent = to[to.size() - back];
    if (from[from.size() - back] != 1) source += position % extent * stride;
    stride *= from[from.size() - back];
    position /= extent;
  }
  return source;
}

std::optional<Ratio> ratio_at(const Contents& contents, int64_t index) {
  const std::optional<Ratio> formula = contents.formula(index);
  return formula ? formula : ratio_of(contents.hints, index);
}

// Whether the operand says where elements go, rather than being moved itself.
bool steers(Node node, size_t slot) {
  return node.op() == "Select" ? slot == 0
                               : slot == 1 && (node.op() == "Gather" || node.op() == "Scatter");
}

bool only_moves(Node node) {
  if (node.op() == "Scatter") return node.attrs().get_string("kind") == "replace";
  return node.op_class() == OpClass::Movement || node.op() == "Select";
}

// The node runs on the elements' serial numbers, which then say where each formula went.
std::optional<Formulas> moved_formulas(Node node, const Operands& operands) {
  if (bytes_of(node.output().dtype()) < 4) return std::nullopt;
  Formulas all;
  std::vector<Tensor> numbered;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const Contents& operand = *operands[slot];
    if (steers(node, slot)) {
      numbered.push_back(operand.pinned());
      continue;
    }
    const Tensor& serials = numbered.emplace_back(operand.hints.type());
    for (int64_t i = 0; i < serials.elements(); ++i) {
      serials.set_int(i, std::ssize(all));
      all.push_back(operand.formula(i));
    }
  }
  const Tensor origins = node.evaluate(numbered)[0];
  Formulas formulas(origins.elements());
  for (int64_t i = 0; i < origins.elements(); ++i) formulas[i] = all[origins.get_int(i)];
  return formulas;
}

Formulas elementwise_formulas(Node node, const Operands& operands, const Shape& shape) {
  Formulas formulas(element_count(shape));
  for (int64_t i = 0; i < std::ssize(formulas); ++i) {
    std::vector<Ratio> ratios;
    Extents symbolic;
    for (const Contents* operand : operands) {
      const int64_t source = broadcast_source(i, operand->hints.shape(), shape);
      if (const std::optional<Ratio> ratio = ratio_at(*operand, source)) ratios.push_back(*ratio);
      if (const std::optional<Ratio> formula = operand->formula(source))
        symbolic.push_back(formula->numerator);
    }
    if (!symbolic.empty() && ratios.size() == operands.size())
      formulas[i] = compute(node.op(), ratios, node.input(0).dtype(), node.output().dtype());
    if (!formulas[i]) pin_all(symbolic);
  }
  return formulas;
}

std::optional<Formulas> reduced_formulas(Node node, const Contents& x) {
  const std::string kind = node.attrs().get_string("kind");
  const char* op = kind == "sum" ? "Add" : kind == "prod" ? "Mul" : kind == "max" ? "Max" : "Min";
  const Shape shape = x.hints.shape();
  Shape kept = shape;
  for (const int64_t axis : node.attrs().get_ints("axes")) kept[axis] = 1;
  Formulas formulas(element_count(kept));
  for (int64_t i = 0; i < x.hints.elements(); ++i) {
    std::optional<Ratio>& total = formulas[broadcast_source(i, kept, shape)];
    const std::optional<Ratio> next = ratio_at(x, i);
    const DType dtype = x.hints.dtype();
    total = total && next ? compute(op, std::array{*total, *next}, dtype, dtype) : next;
    if (!total) return std::nullopt;
  }
  return formulas;
}

// None if the operands must be pinned.
std::optional<Formulas> formulas_of(Node node, const Operands& operands, const Tensor& result) {
  const auto is_long = [](const Contents* x) {
    return x->hints.elements() > kMostDecidingElements;
  };
  if (result.elements() > kMostDecidingElements || std::ranges::any_of(operands, is_long))
    return std::nullopt;
  if (only_moves(node)) return moved_formulas(node, operands);
  if (node.op() == "Reduce") return reduced_formulas(node, *operands[0]);
  if (node.op_class() != OpClass::Elementwise) return std::nullopt;
  return elementwise_formulas(node, operands, result.shape());
}

}  // namespace

const Tensor& Contents::pinned() const {
  for (const std::optional<Ratio>& formula : formulas)
    if (formula) formula->numerator.pin();
  return hints;
}

Extents Evaluator::extents(Value value) {
  const Contents& found = contents(value);
  Extents list(found.hints.elements());
  for (int64_t i = 0; i < std::ssize(list); ++i) {
    const std::optional<Ratio> formula = found.formula(i);
    list[i] = formula ? formula->numerator : found.hints.get_int(i);
  }
  return list;
}

Contents Evaluator::given(Value input) const {
  const auto port = ports_.find(input);
  if (port == ports_.end()) fail("a shape or a branch depends on random numbers");
  const Type type = input.type();
  if (type.elements() > kMostDecidingElements)
    fail("a shape or a branch depends on the data of the input '", input.name(), "' (", type,
         "); only inputs of up to ", kMostDecidingElements, " elements may decide one");
  if (!is_signed(type.dtype) || type.elements() > kMostSymbolicElements)
    return {request_.value(port->second)};
  return tidied(contents_of(type, request_.extents_of_value(port->second)));
}

void Evaluator::spend(Node node) {
  for (const Value result : node.outputs()) evaluated_elements_ += result.hinted_type().elements();
  if (node.op_class() == OpClass::Contraction)
    evaluated_elements_ += node.input(1).hinted_type().elements();
  if (evaluated_elements_ > kMostEvaluatedElements)
    fail("computing a shape or a branch exceeds the limit of ", kMostEvaluatedElements,
         " elements");
}

void Evaluator::evaluate(Node node) {
  if (node.op() == "Extent") {
    const Extents value{node.attrs().get_extent("value")};
    known_.emplace(node.output(), tidied(contents_of({DType::Int64, {}}, value)));
    return;
  }
  spend(node);
  Operands operands;
  std::vector<Tensor> hints;
  bool symbolic = false;
  for (const Value input : node.inputs()) {
    operands.push_back(&known_.at(input));
    hints.push_back(operands.back()->hints);
    symbolic = symbolic || !operands.back()->formulas.empty();
  }
  const std::vector<Tensor> results = node.evaluate(hints);
  const std::optional<Formulas> formulas =
      symbolic ? formulas_of(node, operands, results[0]) : std::nullopt;
  if (!formulas)
    for (const Contents* operand : operands) operand->pinned();
  for (size_t i = 0; i < results.size(); ++i)
    known_.emplace(node.output(i), tidied({results[i], formulas.value_or(Formulas())}));
}

const Contents& Evaluator::contents(Value value) {
  Values pending{value};
  while (!pending.empty()) {
    const Value next = pending.back();
    const std::optional<Node> node = next.producer();
    if (known_.contains(next)) {
      pending.pop_back();
    } else if (const Tensor constant = next.constant()) {
      known_.emplace(next, Contents{constant});
    } else if (next.hinted_type().elements() == 0) {
      known_.emplace(next, Contents{Tensor(next.type())});
    } else if (!node) {
      known_.emplace(next, given(next));
    } else {
      const size_t waiting = pending.size();
      for (const Value input : node->inputs())
        if (!known_.contains(input)) pending.push_back(input);
      if (pending.size() == waiting) evaluate(*node);
    }
  }
  return known_.at(value);
}

}  // namespace fusewright::onnx
