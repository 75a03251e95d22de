// The property test: random graphs through random pipelines must agree with the interpreter.
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <map>

#include "trial.hpp"

namespace property {
namespace {

constexpr const char* kUsage = R"(usage: test_property [FLAG VALUE]...
  --backend NAME     the backend to test (cpu)
  --extents KIND     `fixed`, or `free` to run each graph at several sizes (fixed)
  --seed N           the first seed (0)
  --count N          how many seeds to try (100)
  --minutes N        go on for this long instead
  --failures N       stop after this many failures (1)
  --save DIR         also write each failure to DIR/SEED.fwir
  --replay FILE      run one such file, and shrink it if it fails
  --plant-fault OP   swap the operands of each OP in a first pass, to see the test fail
)";

using Flags = std::map<std::string, std::string>;

Flags read_flags(std::span<char*> words) {
  Flags flags{{"--backend", "cpu"}, {"--seed", "0"},       {"--count", "100"},
              {"--minutes", "0"},   {"--failures", "1"},   {"--save", ""},
              {"--replay", ""},     {"--plant-fault", ""}, {"--extents", "fixed"}};
  for (size_t i = 0; i < words.size(); i += 2) {
    if (!flags.contains(words[i]) || i + 1 == words.size()) fw::fail(kUsage);
    flags[words[i]] = words[i + 1];
  }
  if (flags["--extents"] != "fixed" && flags["--extents"] != "free") fw::fail(kUsage);
  return flags;
}

int64_t number_flag(const Flags& flags, const std::string& name) {
  const std::string& digits = flags.at(name);
  if (digits.empty() || digits.size() > 18 ||
      digits.find_first_not_of("0123456789") != std::string::npos)
    fw::fail(name, " needs a whole number, not '", digits, "'");
  return std::stoll(digits);
}

void swap_operands(fw::Graph graph, fw::PassContext context) {
  for (const fw::Node node : graph.nodes(context.options().get_string("op")))
    graph.replace_uses(node.output(), graph.add(node.op(), {node.input(1), node.input(0)}));
}

void register_fault(const fw::Registry& registry) {
  registry.add_pass({.name = "planted_fault",
                     .summary = "Swap two operands, which is wrong",
                     .run = swap_operands,
                     .options = {{"op", "Sub", "The operator to spoil"}}});
}

void report_failure(const fw::Host& host, const Trial& trial, Outcome outcome,
                    const std::string& path) {
  const Trial small = shrink(host, trial, outcome);
  const std::string text = file_text(small, outcome);
  std::cout << text << '\n' << std::flush;
  if (!path.empty() && !(std::ofstream(path) << text)) fw::fail("cannot write '", path, "'");
}

bool replay(const fw::Host& host, const std::string& path) {
  const Trial trial = read_trial(path);
  const Outcome outcome = run_trial(host, trial);
  if (outcome.kind == Outcome::Kind::Invalid) fw::fail(path, ": ", outcome.message.data());
  if (outcome.failed()) report_failure(host, trial, outcome, "");
  return !outcome.failed();
}

// How closely the outputs were checked. Each trial weighs the same, whatever its size.
class Coverage {
public:
  void add(const Outcome& outcome) {
    sizes_ += outcome.sizes;
    programs_ += outcome.programs;
    const auto elements = static_cast<double>(outcome.exact + outcome.bounded + outcome.unknown);
    if (elements == 0) return;
    ++trials_;
    exact_ += static_cast<double>(outcome.exact) / elements;
    unknown_ += static_cast<double>(outcome.unknown) / elements;
  }
  std::string summary() const {
    const auto percent = [this](double sum) {
      return std::lround(100 * sum / std::max(trials_, 1.0));
    };
    return fw::text(
        "Of the elements, ", percent(exact_), "% had to be exact and ", percent(unknown_),
        "% were not compared.",
        sizes_ > 0 ? fw::text(' ', sizes_, " sizes took ", programs_, " programs.") : "");
  }
  // Bounds that leave many elements unchecked would pass anything.
  bool is_poor() const { return trials_ >= 50 && unknown_ > trials_ / 4; }
  // A program that is pinned by mistake is right too, and would test nothing.
  bool is_pinned() const { return trials_ >= 50 && 3 * programs_ > 2 * sizes_; }

private:
  int64_t sizes_ = 0;
  int64_t programs_ = 0;
  double trials_ = 0;
  double exact_ = 0;
  double unknown_ = 0;
};

bool search(const fw::Host& host, const Flags& flags) {
  using Clock = std::chrono::steady_clock;
  const std::chrono::minutes duration(number_flag(flags, "--minutes"));
  const Clock::time_point start = Clock::now();
  const std::string& folder = flags.at("--save");
  const std::string& fault = flags.at("--plant-fault");
  if (flags.at("--backend") == "cpu") load_cpu_compiler(host);
  Coverage coverage;
  int64_t trials = 0;
  int64_t failures = 0;
  const auto goes_on = [&] {
    if (failures >= number_flag(flags, "--failures")) return false;
    return duration.count() > 0 ? Clock::now() - start < duration
                                : trials < number_flag(flags, "--count");
  };
  for (; goes_on(); ++trials) {
    const int64_t seed = number_flag(flags, "--seed") + trials;
    Trial trial{random_pipeline(host, flags.at("--backend"), seed),
                random_graph(host, seed, flags.at("--extents") == "free").print_symbolic()};
    if (!fault.empty())
      trial.pipeline.passes.insert(trial.pipeline.passes.begin(),
                                   "planted_fault: {op: " + fault + "}");
    const Outcome outcome = run_trial(host, trial);
    if (outcome.kind == Outcome::Kind::Invalid)
      fw::fail("seed ", seed, " gives an invalid trial. ", outcome.message.data());
    coverage.add(outcome);
    if (!outcome.failed()) continue;
    ++failures;
    std::cout << "# Seed " << seed << " fails.\n" << std::flush;
    report_failure(host, trial, outcome,
                   folder.empty() ? "" : fw::text(folder, '/', seed, ".fwir"));
  }
  std::cout << trials << " trials, " << failures << " failed. " << coverage.summary() << '\n';
  if (coverage.is_poor()) std::cout << "Too few elements were compared.\n";
  const bool is_pinned =
      (flags.at("--backend") == "cpu" || flags.at("--backend") == "cuda") && coverage.is_pinned();
  if (is_pinned) std::cout << "Too few programs served a second size.\n";
  return failures == 0 && !coverage.is_poor() && !is_pinned;
}

}  // namespace
}  // namespace property

int main(int count, char** words) {
  try {
    const property::Flags flags = property::read_flags({words + 1, words + count});
    const fusewright::Host host;
    host.add_plugin("the property test", property::register_fault);
    const std::string& file = flags.at("--replay");
    return (file.empty() ? property::search(host, flags) : property::replay(host, file)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
