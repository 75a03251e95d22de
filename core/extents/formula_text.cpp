// Writing formulas and guards as the text form does.
#include <fusewright/types.hpp>

#include "extents/symbols.hpp"

namespace fusewright::core {
namespace {

std::string sum_text(const Symbols& symbols, const Polynomial& p);

std::string operand_text(fw_extent extent, bool in_brackets) {
  if (extent.formula == nullptr) return text(extent.hint);
  const Polynomial& p = *extent.formula->polynomial;
  const std::string sum = sum_text(*extent.formula->symbols, p);
  const bool is_bare = !in_brackets || (lone_atom(p) != nullptr && lone_atom(p)->op == 0);
  return is_bare ? sum : text('(', sum, ')');
}

std::string atom_text(const Symbols& symbols, const Atom& atom, bool is_factor) {
  if (atom.op == 0) return symbols.name(atom.symbol);
  if (atom.op == FW_EXTENT_MIN || atom.op == FW_EXTENT_MAX) {
    return text(atom.op == FW_EXTENT_MIN ? "min(" : "max(", operand_text(atom.left, false), ", ",
                operand_text(atom.right, false), ')');
  }
  const std::string division =
      text(operand_text(atom.left, true), atom.op == FW_EXTENT_FLOOR_DIV ? " / " : " % ",
           operand_text(atom.right, true));
  return is_factor ? text('(', division, ')') : division;
}

// The number comes last, as people write it.
std::string sum_text(const Symbols& symbols, const Polynomial& p) {
  std::string sum;
  for (const auto& [monomial, coefficient] : p) {
    if (monomial.empty()) continue;
    const bool leads_with_minus = sum.empty() && coefficient < 0;
    sum += leads_with_minus ? "-" : sum.empty() ? "" : coefficient < 0 ? " - " : " + ";
    const int64_t size = std::abs(coefficient);
    if (size != 1) sum += text(size, " * ");
    const bool is_factor = size != 1 || monomial.size() > 1 || leads_with_minus;
    for (size_t i = 0; i < monomial.size(); ++i)
      sum += text(i > 0 ? " * " : "", atom_text(symbols, *monomial[i], is_factor));
  }
  const int64_t number = constant_term(p);
  if (sum.empty()) return text(number);
  return number == 0 ? sum : text(sum, number < 0 ? " - " : " + ", std::abs(number));
}

}  // namespace

std::string written_text(Extent extent) { return operand_text(extent.c(), false); }

std::string guard_text(const Guard& guard) {
  const fw_formula& formula = *guard.difference.formula;
  Polynomial left;
  Polynomial right;
  for (const auto& [monomial, coefficient] : *formula.polynomial)
    (coefficient > 0 ? left : right).emplace(monomial, std::abs(coefficient));
  const bool turns = is_number(left);
  if (turns) std::swap(left, right);
  const char* relation = guard.relation == FW_EQUAL       ? " == "
                         : guard.relation == FW_NOT_EQUAL ? " != "
                         : turns                          ? " >= "
                                                          : " <= ";
  return text(sum_text(*formula.symbols, left), relation, sum_text(*formula.symbols, right));
}

}  // namespace fusewright::core

void fw_extent_print(fw_extent extent, fw_text_sink sink, void* self) {
  const std::string written = fusewright::core::operand_text(fw_extent_simplify(extent), false);
  sink(self, written.data(), written.size());
}
