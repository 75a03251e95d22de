// Works out a rule's terms from its variables: conditions, attributes, and the nodes of a side.
#pragma once

#include "rewrite/rule.hpp"

namespace fusewright::core {

// A term needs a variable from a part of the pattern that did not match.
struct Unbound {
  size_t slot;
};

// Arithmetic or a comparison on what is no value. A comparison of extents is true if provable.
Datum calculate(std::string_view op, const Datum& a, const Datum& b);

class Builder {
public:
  // A number that stands beside no value takes the element type `usual`.
  Builder(const Rule& rule, std::vector<Datum>& bindings, Graph graph, DType usual)
      : rule_(rule), bindings_(bindings), graph_(graph), usual_(usual) {}
  virtual ~Builder() = default;

  Datum evaluate(const Term& term);
  // A number becomes a constant of that type.
  Value value_of(const Datum& datum, DType dtype) const;

protected:
  // The checker builds patterns, and so has to make up what matching would have found.
  virtual Datum evaluate_operand(const Term& call, const std::vector<Datum>& earlier);
  virtual Datum evaluate_choice(const Term& choice);
  virtual Datum evaluate_optional(const Term& call);
  virtual Attrs evaluate_attrs(const Term& call, const Values& operands);
  virtual Datum evaluate_unbound(const Term& term);

  Datum evaluate_call(const Term& call);

  const Rule& rule_;
  std::vector<Datum>& bindings_;
  Graph graph_;
  DType usual_;

private:
  Datum evaluate_variable(const Term& term);
  Datum evaluate_list(const Term& list);
  Datum evaluate_function(const Term& term);
};

}  // namespace fusewright::core
