// The command `check-backend`: every primitive in every type, against the interpreter.
#include <algorithm>

#include "cli/check/checking.hpp"
#include "cli/check/conformance_cases.hpp"
#include "cli/job.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

constexpr size_t kFailuresShown = 20;
constexpr std::array kColumns{"bool", "i8",  "i16",  "i32", "i64", "u8",  "u16", "u32",
                              "u64",  "f16", "bf16", "f32", "f64", "c64", "c128"};

// From best to worst: a cell shows the worst of its cases.
enum class Outcome { NotDefined, Passed, Declined, Wrong };
constexpr std::array kOutcomeMarks{"", "ok", "-", "FAIL"};

std::string fwir_of(const ConformanceCase& test, DType dtype) {
  std::string fwir = text("fwir 1; ", test.graph, "; output y\n");
  for (size_t at = 0; (at = fwir.find("$T")) != fwir.npos;) fwir.replace(at, 2, name_of(dtype));
  for (size_t at = 0; (at = fwir.find("; ")) != fwir.npos;) fwir.replace(at, 2, "\n");
  return fwir;
}

// Null if the type rules refuse it. The backend is offered all of it as one kernel.
OwnedGraph graph_of(const Host& host, const std::string& fwir) {
  OwnedGraph graph(host.handle());
  try {
    graph.parse(fwir);
  } catch (const Error&) {
    return {};
  }
  const auto is_recipe = [](Node node) { return node.op_class() == OpClass::Recipe; };
  if (std::ranges::any_of(graph.nodes(), is_recipe)) return {};
  fuse_all(graph);
  return graph;
}

void mix_in_extreme_integers(const Tensor& tensor, uint64_t seed) {
  const int64_t bits = 8 * bytes_of(tensor.dtype());
  const auto lowest = static_cast<int64_t>(~uint64_t{0} << (bits - 1));
  const std::array<int64_t, 5> extremes{lowest, -1, ~lowest, 0, bits};
  for (int64_t i = 0; i < tensor.elements(); i += 2)
    tensor.set_int(i, extremes.at((i / 2 + seed) % extremes.size()));
}

Tensors conformance_inputs(Graph graph, bool extreme) {
  Tensors inputs;
  for (const Value input : graph.inputs()) {
    const DType dtype = input.dtype();
    const bool is_index = input.name().starts_with("index");
    std::optional<Range> range;
    if (is_float(dtype)) range = {-3, 3};
    if (is_integer(dtype)) range = is_index ? Range{-3, 3} : Range{is_signed(dtype) ? -9. : 0., 10};
    inputs.push_back(random_tensor(input.type(), inputs.size(), range));
    if (!extreme || is_index) continue;
    mix_in_special_values(inputs.back(), inputs.size());
    if (is_integer(dtype)) mix_in_extreme_integers(inputs.back(), inputs.size());
  }
  return inputs;
}

// Empty if the backend is right.
std::string fault_in(const Program& program, Graph graph, const ConformanceCase& test) {
  if (test.must_fail) {
    try {
      program.run(conformance_inputs(graph, false));
    } catch (const Error& error) {
      return error.kind() == ErrorKind::Internal ? error.what() : "";
    }
    return "the run must fail, and did not";
  }
  for (const bool extreme : {false, true}) {
    if (extreme && !test.takes_extremes) break;
    const Tensors inputs = conformance_inputs(graph, extreme);
    const std::string found = difference_in_two_runs(program, inputs, interpret(graph, inputs),
                                                     test.exact ? 0 : default_tolerance(graph));
    if (!found.empty()) return (extreme ? "with extreme values, " : "") + found;
  }
  return {};
}

class Conformance {
public:
  explicit Conformance(const Flags& flags)
      : host_(make_host(flags)),
        pipeline_(Pipeline::parse(host_, "backend: " + core::quoted_text(flags.backend))) {
    configure(pipeline_, flags);
  }

  void run(const ConformanceCase& test) {
    if (!cells_.contains(test.row)) rows_.push_back(test.row);
    for (size_t column = 0; column < kColumns.size(); ++column) {
      const Outcome outcome = attempt(test, static_cast<DType>(FW_BOOL + column));
      ++totals_[outcome];
      Outcome& cell = cells_[test.row].at(column);
      cell = std::max(cell, outcome);
    }
  }

  void report() {
    std::vector<core::Names> lines{{""}};
    lines[0].insert(lines[0].end(), kColumns.begin(), kColumns.end());
    for (const std::string& row : rows_) {
      lines.push_back({row});
      for (const Outcome cell : cells_[row])
        lines.back().emplace_back(kOutcomeMarks.at(static_cast<size_t>(cell)));
    }
    say(table('<' + std::string(kColumns.size(), '>'), lines));
    for (const std::string& failure : failures_) say(failure);
    say(text(totals_[Outcome::Passed], " passed, ", totals_[Outcome::Declined], " declined (-), ",
             totals_[Outcome::Wrong], " failed"));
    if (totals_[Outcome::Wrong] > 0) fail("the backend does not conform");
  }

private:
  Outcome attempt(const ConformanceCase& test, DType dtype) {
    const std::string fwir = fwir_of(test, dtype);
    const OwnedGraph graph = graph_of(host_, fwir);
    if (!graph) return Outcome::NotDefined;
    set_activity(text("in ", test.row, " of ", dtype));
    std::string fault;
    try {
      fault = fault_in(Program(pipeline_, graph), graph, test);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Declined) return Outcome::Declined;
      fault = error.what();
    }
    if (fault.empty()) return Outcome::Passed;
    if (failures_.size() < kFailuresShown)
      failures_.push_back(text("\nFAIL ", test.row, " of ", dtype, ": ", fault, '\n', fwir));
    return Outcome::Wrong;
  }

  Host host_;
  Pipeline pipeline_;
  core::Names rows_;
  std::map<std::string, std::array<Outcome, kColumns.size()>> cells_;
  std::map<Outcome, size_t> totals_;
  core::Names failures_;
};

}  // namespace

void check_backend_command(const Flags& flags) {
  Conformance conformance(flags);
  bool any = false;
  for (const ConformanceCase& test : conformance_cases()) {
    if (test.row.find(flags.only) == std::string::npos) continue;
    conformance.run(test);
    any = true;
  }
  if (!any) fail("--only: no row has '", flags.only, "' in its name");
  conformance.report();
}

}  // namespace fusewright::cli
