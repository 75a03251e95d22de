// Reads the expressions of one rule, and keeps its variables.
#pragma once

#include "ir/scanner.hpp"
#include "rewrite/rule.hpp"

namespace fusewright::core {

class TermReader {
public:
  // What a term is for, which decides what a name that is new means in it.
  enum class Use : uint8_t {
    Pattern,      // A variable that matching binds.
    Replacement,  // An error.
  };

  TermReader(Scanner& in, Rule& rule) : in_(in), rule_(rule) {}

  const Term* read_value(Use use);
  // One that compares: `n % 8 == 0`, `constant(w)`.
  const Term* read_condition();
  // `{axis: -1, perm: $p, ...}`
  void read_attrs(Use use, Term& call);
  // After a colon: `float`, `T[n, ...]` or `[n, m]`.
  void read_type(size_t slot);

  // A variable for a statement to define. In a replacement, it hides one of the pattern.
  size_t define(const std::string& name, Use use);
  size_t slot_of(const std::string& name, Variable::Role role, Use use);
  bool at_arrow();

private:
  enum class Place : uint8_t { Operand, Attribute, Extent, Condition };
  struct Context {
    Use use;
    Place place;
  };

  Term& add_term(Term::Kind kind, size_t begin);
  const Term* finish(Term& term);
  const Term* binary(const std::string& op, const Term* left, const Term* right, Context context);
  const Term* read_choice(Context context);
  const Term* read_sum(Context context);
  const Term* read_product(Context context);
  const Term* read_signed(Context context);
  const Term* read_primary(Context context);
  const Term* read_number(size_t begin, bool is_negative);
  const Term* read_named(Context context);
  const Term* read_call(Term& call, Context context);
  const Term* read_list(Use use);
  const Term* matchable(const Term* term);
  bool accept_dots();

  Scanner& in_;
  Rule& rule_;
  std::map<std::string, size_t> slots_;
  int depth_ = 0;
};

}  // namespace fusewright::core
