#include "rewrite/check.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "common/spelling.hpp"
#include "primitives/lanes.hpp"
#include "rewrite/drawing.hpp"

namespace fusewright::core {
namespace {

// For each element type. Small instances come first, so a counter-example is small too.
constexpr int kMostAttempts = 600;
constexpr int kInstancesWanted = 40;
constexpr int kAttemptsOfEachSize = 24;
constexpr int64_t kElementsShown = 8;

using Known = std::unordered_map<Value, Tensor>;

Tensor interpret(Value value, Known& known) {
  if (const auto found = known.find(value); found != known.end()) return found->second;
  const Node node = value.producer().value();
  std::vector<Tensor> operands;
  for (const Value operand : node.inputs()) operands.push_back(interpret(operand, known));
  const std::vector<Tensor> results = node.evaluate(operands);
  for (const Value result : node.outputs()) known[result] = results[result.index()];
  return known[value];
}

Tensor parts_of(const Tensor& tensor) {
  const DType part = part_type(tensor.dtype());
  return tensor.view({part, {tensor.bytes() / bytes_of(part)}});
}

std::string element_text(const Tensor& parts, int64_t index) {
  if (is_unsigned(parts.dtype())) return text(static_cast<uint64_t>(parts.get_int(index)));
  if (!is_float(parts.dtype())) return text(parts.get_int(index));
  std::array<char, 32> digits{};
  const double number = parts.get_float(index);
  if (std::isnan(number)) return "nan";
  const auto written =
      parts.dtype() == DType::Float64
          ? std::to_chars(digits.begin(), digits.end(), number)
          : std::to_chars(digits.begin(), digits.end(), static_cast<float>(number));
  return {digits.data(), written.ptr};
}

std::string tensor_text(const Tensor& tensor) {
  const Tensor parts = parts_of(tensor);
  Names items;
  for (int64_t i = 0; i < std::min(parts.elements(), kElementsShown); ++i)
    items.push_back(element_text(parts, i));
  if (parts.elements() > kElementsShown) items.emplace_back("...");
  return text(tensor.type(), " (", join(items), ')');
}

// With a tolerance of 0 they must have the same bits, except in a NaN. With one, an element is
// compared only where the pattern's is finite.
std::optional<int64_t> first_difference(const Tensor& expected, const Tensor& got,
                                        double tolerance) {
  for (int64_t i = 0; i < expected.elements(); ++i) {
    const double x = expected.get_float(i);
    const double y = got.get_float(i);
    const bool same = !is_float(expected.dtype()) ? expected.get_int(i) == got.get_int(i)
                      : std::isnan(x)             ? std::isnan(y)
                                                  : x == y && std::signbit(x) == std::signbit(y);
    const bool is_close =
        tolerance > 0 && (!std::isfinite(x) || std::abs(x - y) <= tolerance * (1 + std::abs(x)));
    if (!same && !is_close) return i;
  }
  return std::nullopt;
}

class Checker {
public:
  Checker(const Rule& rule, fw_host* host, Callback callback)
      : rule_(rule), host_(host), callback_(callback), matcher_(rule) {}

  Verdict run() {
    // The usual type first, so that the counter-example is in that.
    try_type(DType::Float32);
    for (fw_dtype each = FW_BOOL; each <= FW_COMPLEX128; ++each) {
      if (each != FW_FLOAT32) try_type(static_cast<DType>(each));
    }
    if (outcomes_.empty()) {
      const std::string& why =
          matcher_.near_miss().progress > 0 ? matcher_.near_miss().reason : error_;
      return {false, text("was not tested, since no drawn graph matched it (", why,
                          "); types and shapes on its variables would help")};
    }
    const auto listed = [&](Outcome outcome, const char* lead) {
      Names types;
      for (const auto& [dtype, found] : outcomes_) {
        if (found == outcome) types.emplace_back(name_of(dtype));
      }
      return types.empty() ? Names() : Names{lead + join(types)};
    };
    Names parts = listed(Outcome::Refuted, "is refuted for ");
    for (const Names& more :
         {listed(Outcome::Exact, "is exact for "), listed(Outcome::Close, "is close for ")})
      parts.insert(parts.end(), more.begin(), more.end());
    return {example_.empty(), join(parts, "; ") + example_};
  }

private:
  enum class Outcome : uint8_t { Exact, Close, Refuted };

  void try_type(DType dtype) {
    for (int attempt = 0, instances = 0; attempt < kMostAttempts; ++attempt) {
      const OwnedGraph graph(host_);
      Value result;
      try {
        result = draw_instance(rule_, graph, dtype, attempt / kAttemptsOfEachSize % 6, dice_);
      } catch (const Error& error) {
        if (dtype == DType::Float32) error_ = error.what();
        continue;
      }
      if (!matcher_.match_at(result, [&] { return test(graph); })) continue;
      if (outcomes_.contains(dtype) && outcomes_[dtype] == Outcome::Refuted) return;
      // Scalars are cheap but alike, so the rest of their attempts are skipped.
      if (++instances % (kInstancesWanted / 5) == 0)
        attempt += kAttemptsOfEachSize - 1 - attempt % kAttemptsOfEachSize;
      if (instances == kInstancesWanted + kInstancesWanted / 5) return;
    }
  }

  // The type that an instance counts for: that of its first variable which is no condition.
  static DType type_of(Graph graph) {
    for (const Value input : graph.inputs()) {
      if (input.dtype() != DType::Bool) return input.dtype();
    }
    return graph.input_count() > 0 ? DType::Bool : graph.output(0).dtype();
  }

  void note(Graph graph, Outcome outcome, const std::string& example = "") {
    Outcome& known = outcomes_.try_emplace(type_of(graph), outcome).first->second;
    known = std::max(known, outcome);
    if (example_.empty() && outcome == Outcome::Refuted) example_ = example;
  }

  std::string variables_text(const Known& known) {
    std::string lines;
    for (size_t slot = 0; slot < rule_.variables.size(); ++slot) {
      const Variable& variable = rule_.variables[slot];
      const Datum& bound = matcher_.bindings()[slot];
      if (variable.definition != nullptr || bound.index() == 0) continue;
      const auto* value = std::get_if<Value>(&bound);
      const bool has_elements = value != nullptr && known.contains(*value);
      lines += text("\n  ", variable.name, " = ",
                    has_elements ? tensor_text(known.at(*value)) : datum_text(bound));
    }
    return lines;
  }

  // Says whether the match counts as an instance.
  bool test(Graph graph) {
    const bool fuses = rule_.action == Rule::Action::Fuse;
    const Replacement built =
        fuses ? Replacement{matcher_.results(), ""} : build_replacement(matcher_, callback_);
    if (built.values.empty()) {
      if (!built.problem.empty())
        note(graph, Outcome::Refuted, text(variables_text({}), "\n  ", built.problem));
      return !built.problem.empty();
    }
    const bool is_inexact = is_inexact_here(matcher_);
    const int64_t rounds = 4 + 96 / (1 + graph.output(0).elements());
    bool has_run = false;
    for (int64_t round = 0; round < rounds; ++round) {
      Known known;
      for (const Value input : graph.inputs())
        known[input] = draw_tensor(input.type(), !is_inexact && round % 4 != 3, dice_);
      try {
        for (const Value result : matcher_.results()) interpret(result, known);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::Internal) throw;
        continue;  // An index that is out of range.
      }
      has_run = true;
      const std::string difference = compare(built.values, known, is_inexact);
      if (difference.empty()) continue;
      note(graph, Outcome::Refuted, variables_text(known) + difference);
      return true;
    }
    if (has_run) note(graph, is_inexact ? Outcome::Close : Outcome::Exact);
    return has_run;
  }

  std::string compare(const Values& replacements, Known& known, bool is_inexact) const {
    for (size_t i = 0; i < replacements.size(); ++i) {
      const Tensor expected = parts_of(known.at(matcher_.results()[i]));
      Tensor got;
      try {
        got = parts_of(interpret(replacements[i], known));
      } catch (const Error& error) {
        return text("\n  the replacement fails: ", error.what());
      }
      const double tolerance = is_inexact ? tolerance_for(known) : 0;
      const std::optional<int64_t> at = first_difference(expected, got, tolerance);
      if (!at) continue;
      return text("\n  the pattern gives ", element_text(expected, *at), ", and the replacement ",
                  element_text(got, *at), expected.elements() > 1 ? text(", at element ", *at) : "",
                  is_inexact ? text(", which is not within ", tolerance) : "");
    }
    return "";
  }

  // The narrowest type on the way decides how much rounding alone can explain.
  double tolerance_for(const Known& known) const {
    double tolerance = rule_.tolerance.value_or(1e-3);
    for (const auto& [value, tensor] : known) {
      if (is_half(value.dtype()))
        tolerance = std::max(tolerance, value.dtype() == DType::Float16 ? 0.05 : 0.4);
    }
    return tolerance;
  }

  const Rule& rule_;
  fw_host* host_;
  Callback callback_;
  Matcher matcher_;
  Dice dice_;
  std::map<DType, Outcome> outcomes_;
  std::string example_;
  std::string error_;
};

}  // namespace

Verdict check_rule(const Rule& rule, fw_host* host, Callback callback) {
  return Checker(rule, host, callback).run();
}

}  // namespace fusewright::core

fw_error* fw_rules_check(const fw_rules* rules, fw_host* host, fw_replacer replace, void* self,
                         void (*verdict)(void* self, const char* rule, bool passed,
                                         const char* report),
                         void* verdict_self) {
  namespace core = fusewright::core;
  return fusewright::detail::guarded([&] {
    const fusewright::OwnedGraph empty(host);
    for (const core::RuleRef& rule : rules->list) core::check_usable(*rule, empty, {replace, self});
    for (const core::RuleRef& rule : rules->list) {
      if (rule->action == core::Rule::Action::Recipe) continue;
      const core::Verdict found = core::check_rule(*rule, host, {replace, self});
      verdict(verdict_self, rule->name.c_str(), found.passed, found.report.c_str());
    }
  });
}
