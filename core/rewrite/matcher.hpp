// Matches one rule's pattern at a value, by backtracking. Each step is given what remains to be
// matched, so that a later failure comes back to try the other order of an Add, or the next
// alternative. Extents match only if they are provably equal, so matching records no guard.
#pragma once

#include "rewrite/rule.hpp"

namespace fusewright::core {

// What remains to be done. It refers to a function that outlives it.
class Next {
public:
  template <class Function>
  Next(const Function& function)
      : self_(&function),
        call_([](const void* self) { return (*static_cast<const Function*>(self))(); }) {}
  bool operator()() const { return call_(self_); }

private:
  const void* self_;
  bool (*call_)(const void*);
};

// The failed attempt that got furthest.
struct NearMiss {
  size_t progress = 0;
  std::string reason;
};

class Matcher {
public:
  explicit Matcher(const Rule& rule, bool notes_misses = true)
      : rule_(rule),
        bindings_(rule.variables.size()),
        near_miss_{notes_misses ? 0 : SIZE_MAX, ""} {}

  // Calls `accept` for each way to match whose conditions hold, until it says yes.
  bool match_at(Value value, Next accept);
  // For a recipe: binds its operands and their types. `bindings` may hold its attributes already.
  bool match_operands(const Values& operands);

  // Notes why the present attempt fails, if none got further. It gives false.
  template <class Reason>
  bool miss(const Reason& reason) {
    if (progress_ > near_miss_.progress) near_miss_ = {progress_, place() + reason()};
    return false;
  }

  const Rule& rule() const { return rule_; }
  std::vector<Datum>& bindings() { return bindings_; }
  const Values& results() const { return results_; }
  // Each once, producers first.
  Nodes nodes() const;
  const NearMiss& near_miss() const { return near_miss_; }

private:
  std::string place() const;
  bool advance(Next next);
  bool match(const Term& term, Value value, Next next);
  bool match_number(const Term& term, Value value, Next next);
  bool match_variable(const Term& term, Value value, Next next);
  bool match_siblings(const Variable& variable, Node node, size_t index, Next next);
  bool match_type(const Variable& variable, Value value, Next next);
  bool match_call(const Term& call, Value value, size_t result, Next next);
  bool match_operands(const Term& call, Node node, size_t index, bool is_swapped, Next next);
  bool match_attrs(const Term& call, Node node, size_t index, Next next);
  bool unify(const Term& term, const Datum& datum, int64_t wraps_at, Next next);
  bool unify_items(const Term& list, const Extents& items, size_t index, int64_t wraps_at,
                   Next next);
  bool bind(size_t slot, const Datum& datum, Next next);
  bool match_results(Next next);
  Values candidates_for(const Term& result);
  bool conditions_hold();

  const Rule& rule_;
  std::vector<Datum> bindings_;
  Values results_;
  Nodes nodes_;
  size_t progress_ = 0;
  size_t steps_ = 0;
  NearMiss near_miss_;
};

}  // namespace fusewright::core
