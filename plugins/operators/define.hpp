// Turns a formula over values into an operator, with the checks that all recipes share.
#pragma once

#include <cstdint>
#include <fusewright/plugin.hpp>

namespace fusewright::operators {

enum class Precision {
  // The operands must be floats. Half types reach the formula as float32, and its results are
  // rounded once.
  Widened,
  // Likewise, but other types are accepted, and reach the formula as they are.
  WidenedIfHalf,
  // The formula sees its operands, and gives its results, unchanged.
  AsGiven,
};

// What becomes of an attribute that the operator does not take.
enum class Unknown {
  Refused,
  // For operators that stored files may hold with such an attribute, since it was once ignored.
  WarnedOf,
};

// In `typed_like`, a result that keeps the type that it was computed in.
constexpr size_t kUnrounded = SIZE_MAX;

struct Definition {
  const char* name;
  const char* summary;
  std::vector<std::string_view> attributes{};
  Precision precision = Precision::Widened;
  // For each result, the operand whose element type it has. Operand 0 if not listed.
  std::vector<size_t> typed_like{};
  Unknown unknown = Unknown::Refused;
};

inline Definition lenient(Definition definition) {
  definition.unknown = Unknown::WarnedOf;
  return definition;
}

// With the attributes' names.
std::string summary_of(const Definition& definition);
// Checks the attributes' names and the operands' types, and gives the operands for the formula.
Values prepare(const Definition& definition, const Values& operands, AttrsView attrs);
// Rounds the formula's results to their types.
Values finish(const Definition& definition, const Values& operands, Values results);
void expect_operands(const Values& operands, size_t least, size_t most);

template <class Result, std::same_as<Value>... Operand>
Values call(Result (*formula)(AttrsView, Operand...), Graph, const Values& operands,
            AttrsView attrs) {
  expect_operands(operands, sizeof...(Operand), sizeof...(Operand));
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return Values{formula(attrs, operands[I]...)};
  }(std::index_sequence_for<Operand...>());
}

inline Values call(Recipe formula, Graph graph, const Values& operands, AttrsView attrs) {
  return formula(graph, operands, attrs);
}

// `Formula` takes the attributes and one Value for each operand, and gives a Value or Values. One
// with a varying number of operands is a plain Recipe. Each formula defines one operator.
template <auto Formula>
void define(const Registry& registry, const Definition& definition) {
  static const Definition kept = definition;  // A recipe is a plain function, and cannot capture.
  registry.add_operator(
      kept.name, summary_of(kept), [](Graph graph, const Values& operands, AttrsView attrs) {
        return finish(kept, operands, call(Formula, graph, prepare(kept, operands, attrs), attrs));
      });
}

void register_activations(const Registry& registry);
void register_arithmetic(const Registry& registry);
void register_ascend_batch_norm(const Registry& registry);
void register_ascend_convolutions(const Registry& registry);
void register_ascend_layouts(const Registry& registry);
void register_attention(const Registry& registry);
void register_contractions(const Registry& registry);
void register_normalisation_gradients(const Registry& registry);
void register_normalisations(const Registry& registry);
void register_optimisers(const Registry& registry);
void register_random(const Registry& registry);
void register_shapes(const Registry& registry);
void register_softmaxes(const Registry& registry);

}  // namespace fusewright::operators
