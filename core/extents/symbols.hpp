// The symbols of one compilation: their formulas, what is known of them, and the guards that this
// knowledge rests on.
//
// A formula never changes, and always evaluates as it was written. What a guard teaches is applied
// when a formula is next read: after `m == n`, the formula `m + 1` reads as `n + 1`.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "extents/polynomial.hpp"

namespace fusewright::core {

class Symbols;

// Both ends are included; those of int64_t stand for no bound.
struct Interval {
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
};

struct Guard {
  fw_relation relation;  // Of `difference` to 0: equal, not equal, or less or equal.
  fw_extent difference;
  std::string asker;
  bool pins;

  bool holds_for(const int64_t* symbols) const;
};

}  // namespace fusewright::core

struct fw_formula {
  fusewright::core::Symbols* symbols = nullptr;
  const fusewright::core::Polynomial* polynomial = nullptr;
  size_t id = 0;
  int64_t hint = 0;
  int64_t size = 0;
  // The same terms in one list, for a quick evaluation.
  std::vector<std::pair<fusewright::core::Monomial, int64_t>> terms{};
  // Each is valid while its stamp is that of the symbols' knowledge.
  mutable uint64_t normal_stamp = 0;
  mutable fw_extent normal{};
  mutable uint64_t bounds_stamp = 0;
  mutable fusewright::core::Interval bounds{};
};

namespace fusewright::core {

class Symbols : public std::enable_shared_from_this<Symbols> {
public:
  // ---- symbols.cpp ----
  // The number `hint`, if no symbol can be that.
  Extent add_symbol(const std::string& name, int64_t hint);
  size_t count() const;
  Extent symbol(size_t index);
  std::string name(size_t index) const;
  Extent apply(fw_extent_op op, Extent a, Extent b);
  std::optional<Extent> divide_exactly(Extent a, Extent b);
  Extent normal(Extent extent);
  Extent extent_of(const Polynomial& p);
  const Atom& atom_as_written(fw_extent_op op, Extent a, Extent b);

  // ---- bounds.cpp ----
  Interval bounds(Extent extent);
  bool provably(fw_relation relation, Extent a, Extent b);

  // ---- guards.cpp ----
  bool holds(fw_relation relation, Extent a, Extent b);
  void pin(Extent extent);
  std::vector<Guard> guards() const;
  // From now on questions go by the hints and record nothing, so a program that has been compiled
  // can be read without being changed.
  void freeze();
  // For a program that has been loaded: it has these guards, learns nothing of them, and is frozen.
  void restore(std::vector<Guard> guards);

private:
  friend class Asking;
  friend class Trial;

  struct Knowledge {
    std::vector<Guard> guards;
    std::map<const Atom*, Polynomial> replacements;
    // Atoms that stand in their own operands' replacement: h is 2 * quotient(h, 2).
    std::set<const Atom*> opaque;
    // Each key has no number, no common factor, and a positive last coefficient.
    std::map<Polynomial, Interval, PolynomialOrder> ranges;
    std::set<Polynomial, PolynomialOrder> nonzero;
  };

  // ---- symbols.cpp ----
  Polynomial read(Extent extent);
  Polynomial rewritten(const Polynomial& p);
  Polynomial rewritten(const Atom& atom);
  Polynomial combine(fw_extent_op op, const Polynomial& a, const Polynomial& b);
  Polynomial quotient(const Polynomial& a, const Polynomial& b);
  Polynomial remainder(const Polynomial& a, const Polynomial& b);
  Polynomial extreme(fw_extent_op op, const Polynomial& a, const Polynomial& b);
  Polynomial atom_of(fw_extent_op op, const Polynomial& a, const Polynomial& b);

  // ---- bounds.cpp ----
  Interval bounds(const Polynomial& p);
  Interval bounds(const Atom& atom);
  Interval known_range(const Polynomial& p) const;
  int64_t least_of(const Polynomial& p, int depth);
  int64_t least_by_shifting(const Polynomial& p);
  int64_t least_by_operands(const Polynomial& p, int depth);
  void narrow(const Polynomial& p, Interval range);

  // ---- guards.cpp ----
  Knowledge& learn();
  void record(fw_relation relation, const Polynomial& difference);
  void equate(const Polynomial& zero);
  void replace(const Atom& atom, const Polynomial& by);
  void pin_atoms(const Polynomial& p);

  mutable std::recursive_mutex mutex_;
  std::vector<std::string> names_;
  std::vector<const Atom*> symbol_atoms_;
  std::deque<Atom> atoms_;
  std::map<std::array<int64_t, 5>, const Atom*> atoms_by_operands_;
  std::map<Polynomial, fw_formula, PolynomialOrder> formulas_;

  // Shared with a Trial until something is learnt.
  std::shared_ptr<Knowledge> known_ = std::make_shared<Knowledge>();
  uint64_t stamp_ = 1;
  bool frozen_ = false;
  std::string asker_ = "the graph's author";
  std::vector<const Atom*> rewriting_;
  std::vector<const Atom*> bounding_;
  // What `apply` has answered since the stamp last changed.
  std::map<std::array<int64_t, 5>, Extent> answers_;
  uint64_t answers_stamp_ = 0;
};

using SymbolsRef = std::shared_ptr<Symbols>;

// Null for a number.
inline Symbols* symbols_of(Extent extent) {
  return extent.c().formula != nullptr ? extent.c().formula->symbols : nullptr;
}
// Those of the first extent that has any.
Symbols* symbols_of(std::span<const Extent> extents);

// The formula as it was written, whatever has been learnt since.
std::string written_text(Extent extent);
// "n * 2 <= m", in the words of the text form.
std::string guard_text(const Guard& guard);

// Names who is to answer for the guards that are recorded while it exists. `symbols` may be null.
class Asking {
public:
  Asking(Symbols* symbols, std::string asker);
  Asking(const Asking&) = delete;
  Asking& operator=(const Asking&) = delete;
  ~Asking();

private:
  Symbols* symbols_;
  std::string earlier_;
};

// Takes back the guards that are recorded while it exists. `symbols` may be null.
class Trial {
public:
  explicit Trial(Symbols* symbols);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  void keep() { symbols_ = nullptr; }

private:
  Symbols* symbols_;
  std::shared_ptr<Symbols::Knowledge> earlier_;
};

}  // namespace fusewright::core
