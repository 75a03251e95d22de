#include "rewrite/matcher.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_set>

#include "ir/structure.hpp"
#include "primitives/primitive.hpp"
#include "rewrite/builder.hpp"

namespace fusewright::core {
namespace {

// At one value, which keeps a whole pass linear whatever the pattern.
constexpr size_t kMostSteps = 20'000;
constexpr int64_t kLargestSplat = 1 << 16;

bool commutes(std::string_view op) {
  constexpr std::array<std::string_view, 8> kOps{"Add", "Mul", "Max", "Min",
                                                 "And", "Or",  "Xor", "Equal"};
  return std::ranges::count(kOps, op) > 0;
}

bool is_skipped(Node node) { return node.labels().get_bool("skip", false); }

// The constant behind a value that is one number everywhere; else none.
Tensor splat_of(Value value) {
  std::optional<Node> node = value.producer();
  if (node && node->op() == "Broadcast" && !is_skipped(*node)) node = node->input(0).producer();
  if (!node || !is_constant(*node->handle()) || is_skipped(*node)) return {};
  Tensor tensor = node->output().constant();
  if (tensor.elements() == 0 || tensor.elements() > kLargestSplat || is_complex(tensor.dtype()))
    return {};
  const int64_t width = bytes_of(tensor.dtype());
  const char* bytes = tensor.data<char>();
  return std::memcmp(bytes, bytes + width, tensor.bytes() - width) == 0 ? tensor : Tensor();
}

Datum number_of(const Tensor& splat) {
  if (is_float(splat.dtype())) return splat.get_float(0);
  return Extent(splat.get_int(0));
}

bool is_near(const Term& term, const Tensor& splat) {
  const auto* flag = std::get_if<bool>(&term.literal);
  const double wanted = flag != nullptr ? *flag : real_number(term.literal).value_or(NAN);
  const double found = splat.get_float(0);
  if (term.tolerance > 0) return std::abs(found - wanted) <= term.tolerance;
  const auto* whole = std::get_if<Extent>(&term.literal);
  if (!is_float(splat.dtype()))
    return found == wanted && (whole == nullptr || whole->hint() == splat.get_int(0));
  const double rounded = Tensor::scalar(splat.dtype(), wanted).get_float(0);
  if (std::isnan(rounded)) return std::isnan(found);
  return found == rounded && std::signbit(found) == std::signbit(rounded);
}

std::string describe_value(Value value) {
  if (const Tensor splat = splat_of(value)) return text("the constant ", splat.get_float(0));
  const std::optional<Node> node = value.producer();
  return node ? describe_node(*node->handle()) : text("the input '", value.name(), "'");
}

// Whether leaving the attribute out would mean the same, or would mean nothing at all.
bool is_default_or_required(Node node, const char* name) {
  const Primitive* primitive = node.handle()->operation.primitive;
  if (primitive == nullptr) return false;
  const Attrs without = node.attrs();
  without.erase(name);
  std::vector<const SymbolicType*> types;
  for (const Link& operand : node.handle()->operands) types.push_back(&operand.value->type);
  const Attrs filled;
  const Trial trial(symbols_of(node.graph()));
  try {
    infer_types(*primitive, types, without, filled);
  } catch (const Error&) {
    return !filled.has(name);
  }
  return filled == node.attrs();
}

}  // namespace

std::string Matcher::place() const {
  return results_.empty() ? "" : text("at ", describe_value(results_[0]), ", ");
}

Nodes Matcher::nodes() const {
  Nodes list = nodes_;
  std::ranges::sort(list, {}, &Node::id);
  list.erase(std::unique(list.begin(), list.end()), list.end());
  return list;
}

bool Matcher::advance(Next next) {
  ++progress_;
  if (next()) return true;
  --progress_;
  return false;
}

bool Matcher::match_at(Value value, Next accept) {
  // A failure leaves nothing bound, so only a success or an exception needs cleaning up.
  if (progress_ > 0) std::ranges::fill(bindings_, Datum());
  nodes_.clear();
  progress_ = steps_ = 0;
  results_.assign(1, value);
  const auto finish = [&] { return advance([&] { return conditions_hold() && advance(accept); }); };
  return match(*rule_.pattern[0], value, [&] { return match_results(finish); });
}

bool Matcher::match_operands(const Values& operands) {
  progress_ = 1;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!match(*rule_.pattern[i], operands[i], [] { return true; })) return false;
  }
  return conditions_hold();
}

bool Matcher::match(const Term& term, Value value, Next next) {
  if (++steps_ > kMostSteps)
    return miss([] { return text("matching passed the limit of ", kMostSteps, " steps"); });
  switch (term.kind) {
    case Term::Kind::Anything: return next();
    case Term::Kind::Literal: return match_number(term, value, next);
    case Term::Kind::Variable: return match_variable(term, value, next);
    case Term::Kind::Choice:
      return std::ranges::any_of(term.operands,
                                 [&](const Term* each) { return match(*each, value, next); });
    default:
      return match_call(term, value, 0, next) ||
             (term.is_optional && match(*term.operands[0], value, next));
  }
}

bool Matcher::match_number(const Term& term, Value value, Next next) {
  const Tensor splat = splat_of(value);
  if (splat && term.slot) return bind(*term.slot, number_of(splat), next);
  if (splat && is_near(term, splat)) return advance(next);
  // The right kind of node with the wrong number is nearer than any other node.
  const auto fails = [&] {
    return miss([&] { return text("`", rule_.spelling(term), "` met ", describe_value(value)); });
  };
  return splat ? advance(fails) : fails();
}

bool Matcher::bind(size_t slot, const Datum& datum, Next next) {
  if (bindings_[slot].index() != 0) {
    if (same_datum(bindings_[slot], datum)) return advance(next);
    return miss([&] {
      const auto shown = [](const Datum& each) {
        const auto* value = std::get_if<Value>(&each);
        return value != nullptr ? describe_value(*value) : datum_text(each);
      };
      return text('`', rule_.variables[slot].name, "` is both ", shown(bindings_[slot]), " and ",
                  shown(datum));
    });
  }
  bindings_[slot] = datum;
  if (advance(next)) return true;
  bindings_[slot] = Datum();
  return false;
}

bool Matcher::match_variable(const Term& term, Value value, Next next) {
  const size_t slot = *term.slot;
  const Variable& variable = rule_.variables[slot];
  if (variable.role == Variable::Role::Other) return match_number(term, value, next);
  if (bindings_[slot].index() != 0) return bind(slot, value, next);
  if (!variable.siblings.empty()) {
    const size_t result = std::ranges::find(variable.siblings, slot) - variable.siblings.begin();
    return match_call(*variable.definition, value, result,
                      [&] { return match_siblings(variable, *value.producer(), 0, next); });
  }
  const auto bound = [&] {
    return bind(slot, value, [&] { return match_type(variable, value, next); });
  };
  return variable.definition != nullptr ? match(*variable.definition, value, bound) : bound();
}

bool Matcher::match_siblings(const Variable& variable, Node node, size_t index, Next next) {
  if (index == variable.siblings.size()) return next();
  if (index == node.output_count())
    return miss([&] { return text(describe_node(*node.handle()), " has too few results"); });
  const size_t slot = variable.siblings[index];
  return bind(slot, node.output(index), [&] {
    return match_type(rule_.variables[slot], node.output(index),
                      [&] { return match_siblings(variable, node, index + 1, next); });
  });
}

bool Matcher::match_type(const Variable& variable, Value value, Next next) {
  if (variable.dtype == nullptr && variable.shape == nullptr) return next();
  bool fits = false;
  const auto done = [&] { return (fits = true) && next(); };
  const auto shape = [&] {
    return variable.shape == nullptr ? done() : unify(*variable.shape, value.extents(), 0, done);
  };
  const auto has_dtype = [&](const Term* term) {
    if (term->slot) return bind(*term->slot, std::string(name_of(value.dtype())), shape);
    return is_of_types(value.dtype(), std::get<std::string>(term->literal)) && shape();
  };
  if (variable.dtype == nullptr ? shape()
                                : std::ranges::any_of(variable.dtype->operands, has_dtype))
    return true;
  return !fits && miss([&] {
    return text('`', variable.name, "` has the type ", value.symbolic_type(), ", not ",
                variable.dtype != nullptr ? rule_.spelling(*variable.dtype) : "",
                variable.shape != nullptr ? rule_.spelling(*variable.shape) : "");
  });
}

bool Matcher::match_call(const Term& call, Value value, size_t result, Next next) {
  const fw_node* producer = value.handle()->producer;
  if (producer == nullptr || call.name != producer->operation.name || value.index() != result)
    return miss([&] { return text("`", rule_.spelling(call), "` met ", describe_value(value)); });
  const Node node = *value.producer();
  nodes_.push_back(node);
  const bool matches = advance([&] {
    if (!producer->labels.entries.empty() && is_skipped(node))
      return miss([&] { return describe_value(value) + " is labelled skip"; });
    const auto attrs = [&] { return match_attrs(call, node, 0, next); };
    return match_operands(call, node, 0, false, attrs) ||
           (call.operands.size() == 2 && commutes(call.name) && node.input(0) != node.input(1) &&
            match_operands(call, node, 0, true, attrs));
  });
  if (!matches) nodes_.pop_back();
  return matches;
}

bool Matcher::match_operands(const Term& call, Node node, size_t index, bool is_swapped,
                             Next next) {
  const std::vector<const Term*>& terms = call.operands;
  const size_t count = node.input_count();
  const auto may_be_missing = [](const Term* term) {
    return term->kind == Term::Kind::Variable && term->is_optional;
  };
  if (index == 0 &&
      (count > terms.size() || !std::all_of(terms.begin() + count, terms.end(), may_be_missing)))
    return miss([&] { return text(describe_node(*node.handle()), " has ", count, " operands"); });
  if (index == count) return next();
  return match(*terms[index], node.input(is_swapped ? 1 - index : index),
               [&] { return match_operands(call, node, index + 1, is_swapped, next); });
}

bool Matcher::match_attrs(const Term& call, Node node, size_t index, Next next) {
  const AttrsView attrs = node.attrs();
  if (index == call.attrs.size()) {
    for (size_t i = 0; !call.has_other_attrs && i < attrs.size(); ++i) {
      const char* name = attrs.name(i);
      const auto is_it = [&](const auto& each) { return each.first == name; };
      if (std::ranges::any_of(call.attrs, is_it) || is_default_or_required(node, name)) continue;
      return miss([&] {
        return text(describe_node(*node.handle()), " has {", name, ": ",
                    datum_text(read_attr(attrs, name)), "}, which the pattern does not mention");
      });
    }
    return next();
  }
  const std::string& name = call.attrs[index].first;
  const Term& term = *call.attrs[index].second;
  const Datum found = read_attr(attrs, name.c_str());
  const bool counts_axes = name == "axis" || name == "axes" || name == "perm";
  const int64_t rank = counts_axes && node.input_count() > 0 ? node.input(0).rank() : 0;
  bool fits = false;
  const auto others = [&] { return (fits = true) && match_attrs(call, node, index + 1, next); };
  return unify(term, found, rank, others) || (!fits && miss([&] {
           return text("the ", name, " of ", describe_node(*node.handle()), " is ",
                       datum_text(found), ", not ", rule_.spelling(term));
         }));
}

// A negative axis counts back from `wraps_at`, if that is not 0.
bool Matcher::unify(const Term& term, const Datum& datum, int64_t wraps_at, Next next) {
  if (++steps_ > kMostSteps) return false;
  if (term.kind == Term::Kind::Anything) return next();
  if (term.kind == Term::Kind::Variable) return bind(*term.slot, datum, next);
  if (term.kind == Term::Kind::Choice) {
    return std::ranges::any_of(
        term.operands, [&](const Term* each) { return unify(*each, datum, wraps_at, next); });
  }
  const auto* items = std::get_if<Extents>(&datum);
  if (term.kind == Term::Kind::List) {
    if (items != nullptr) return unify_items(term, *items, 0, wraps_at, next);
    if (const auto* one = std::get_if<Extent>(&datum))
      return unify_items(term, {*one}, 0, wraps_at, next);
    const auto is_literal = [](const Term* each) { return each->kind == Term::Kind::Literal; };
    return std::ranges::all_of(term.operands, is_literal) &&
           same_datum(Builder(rule_, bindings_, {}, {}).evaluate(term), datum) && advance(next);
  }
  if (items != nullptr) return items->size() == 1 && unify(term, items->at(0), wraps_at, next);
  const std::optional<double> wanted = real_number(term.literal);
  const std::optional<double> found = real_number(datum);
  if (!wanted || !found) return same_datum(term.literal, datum) && advance(next);
  const double apart = std::abs(*wanted - *found);
  // A model's file holds its attributes as float32.
  const bool is_rounded = std::holds_alternative<double>(datum) &&
                          Tensor::scalar(DType::Float32, *wanted).get_float(0) == *found;
  const bool wraps = (*wanted < 0) != (*found < 0) && apart == static_cast<double>(wraps_at);
  return (apart <= term.tolerance || is_rounded || wraps) && advance(next);
}

bool Matcher::unify_items(const Term& list, const Extents& items, size_t index, int64_t wraps_at,
                          Next next) {
  const std::vector<const Term*>& terms = list.operands;
  const size_t rest = std::ranges::find(terms, Term::Kind::Rest, &Term::kind) - terms.begin();
  if (rest == terms.size() ? items.size() != terms.size() : items.size() + 1 < terms.size())
    return false;
  if (index == terms.size()) return next();
  const auto others = [&] { return unify_items(list, items, index + 1, wraps_at, next); };
  const size_t from_end = items.size() + index - terms.size();
  if (index != rest)
    return unify(*terms[index], items[index < rest ? index : from_end], wraps_at, others);
  if (!terms[index]->slot) return others();
  const auto first = items.begin() + static_cast<ptrdiff_t>(index);
  return bind(*terms[index]->slot, Extents(first, first + (from_end + 1 - index)), others);
}

// A later result is found from below: among the readers of a value that it shares with the earlier
// ones, as many steps up as that value lies deep in its pattern.
Values Matcher::candidates_for(const Term& result) {
  std::vector<std::pair<const Term*, size_t>> pending{{&result, 0}};
  std::unordered_set<const Term*> seen;
  Values found;
  size_t height = 0;
  for (size_t i = 0; i < pending.size(); ++i) {
    const auto [term, depth] = pending[i];
    if (!seen.insert(term).second) continue;
    for (const Term* operand : term->operands)
      pending.emplace_back(operand, depth + (term->kind == Term::Kind::Call ? 1 : 0));
    if (!term->slot) continue;
    const auto* bound = std::get_if<Value>(&bindings_[*term->slot]);
    const Term* definition = rule_.variables[*term->slot].definition;
    if (bound == nullptr && definition != nullptr) pending.emplace_back(definition, depth);
    if (bound == nullptr || bound->constant()) continue;
    found.push_back(*bound);
    height = std::max(height, depth);
  }
  std::unordered_set<Value> known(found.begin(), found.end());
  for (size_t begin = 0; height > 0; --height) {
    for (const size_t end = found.size(); begin < end; ++begin) {
      for (const fw_use& use : found[begin].handle()->uses) {
        if (use.node == nullptr || ++steps_ > kMostSteps / 2) continue;
        for (const Value read : Node(use.node).outputs()) {
          if (known.insert(read).second) found.push_back(read);
        }
      }
    }
  }
  std::erase_if(found, [&](Value each) {
    return !each.producer() || std::ranges::count(results_, each) > 0;
  });
  std::ranges::stable_sort(found, {}, [](Value each) { return each.producer()->id(); });
  return found;
}

bool Matcher::match_results(Next next) {
  if (results_.size() == rule_.pattern.size()) return next();
  const Term& result = *rule_.pattern[results_.size()];
  for (const Value candidate : candidates_for(result)) {
    results_.push_back(candidate);
    if (match(result, candidate, [&] { return match_results(next); })) return true;
    results_.pop_back();
  }
  return miss([&] { return text("nothing beside it matches `", rule_.spelling(result), '`'); });
}

bool Matcher::conditions_hold() {
  Builder builder(rule_, bindings_, {}, {});
  for (const Term* condition : rule_.conditions) {
    const auto fails = [&](const std::string& why) {
      return miss([&] { return text('`', rule_.spelling(*condition), "` does not hold", why); });
    };
    try {
      if (same_datum(builder.evaluate(*condition), true)) continue;
      if (!condition->is_infix || condition->operands.size() != 2) return fails("");
      return fails(text(": its sides are ", datum_text(builder.evaluate(*condition->operands[0])),
                        " and ", datum_text(builder.evaluate(*condition->operands[1]))));
    } catch (const Unbound&) {
      continue;  // It speaks of a part that did not match.
    } catch (const Error& error) {
      return fails(text(": ", error.what()));
    }
  }
  return true;
}

}  // namespace fusewright::core
