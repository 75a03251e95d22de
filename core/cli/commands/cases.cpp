// The command `test`: .fwir files whose leading comments give a pipeline and what to expect of it.
#include <algorithm>
#include <sstream>

#include "cli/check/checking.hpp"
#include "cli/job.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"
#include "common/files.hpp"

namespace fusewright::cli {
namespace {

using core::Names;

const Names kPipelineKeys{"passes",        "backend", "fallback",   "fast_math",
                          "deterministic", "plugins", "extends",    "insert",
                          "remove",        "replace", "pin_shapes", "extents"};
const Names kExpectations{"count",     "contains", "lacks",    "unchanged", "remark",
                          "no_remark", "kernels",  "launches", "error",     "tolerance",
                          "range",     "special",  "run"};

std::string trimmed(const std::string& line) {
  const size_t first = line.find_first_not_of(" \t\r");
  return first == line.npos ? "" : line.substr(first, line.find_last_not_of(" \t\r") - first + 1);
}

double number_in(const std::string& word) {
  std::istringstream stream(word);
  double number = 0;
  if (!(stream >> number) || !stream.eof()) fail("'", word, "' is not a number");
  return number;
}

Names words_in(const std::string& line) {
  Names words;
  std::istringstream stream(line);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

class Directives {
public:
  explicit Directives(std::string_view source) {
    if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
    while (!source.empty()) {
      const size_t end = std::min(source.find('\n'), source.size() - 1);
      const std::string line = trimmed(std::string(source.substr(0, end + (source[end] != '\n'))));
      source.remove_prefix(end + 1);
      if (line.starts_with('#')) {
        read_comment(trimmed(line.substr(1)));
      } else if (!line.empty() && !line.starts_with("fwir ")) {
        break;
      }
      yaml_ += '\n';  // So that an error in the pipeline has the line that it has in the file.
    }
    if (!values_.contains("backend") && !values_.contains("extends"))
      yaml_ += "  backend: reference";
  }

  const std::string& yaml() const { return yaml_; }

  Names all(const std::string& key) const {
    return values_.contains(key) ? values_.at(key) : Names();
  }
  std::optional<std::string> one(const std::string& key) const {
    const Names values = all(key);
    if (values.size() > 1) fail("the directive '", key, "' is given twice");
    return values.empty() ? std::nullopt : std::optional(values[0]);
  }
  std::optional<bool> flag(const std::string& key) const {
    const std::optional<std::string> value = one(key);
    if (value && value != "true" && value != "false") fail("'", key, "' must be true or false");
    return value ? std::optional(value == "true") : std::nullopt;
  }

private:
  void read_comment(const std::string& comment) {
    const size_t colon = comment.find_first_not_of("abcdefghijklmnopqrstuvwxyz_");
    if (colon == 0 || colon == comment.npos || comment[colon] != ':') return;
    const std::string key = comment.substr(0, colon);
    const std::string value = trimmed(comment.substr(colon + 1));
    if (std::ranges::count(kPipelineKeys, key) > 0) {
      yaml_ += "  " + comment;
    } else if (std::ranges::count(kExpectations, key) == 0) {
      Names known = kExpectations;
      known.insert(known.end(), kPipelineKeys.begin(), kPipelineKeys.end());
      fail("unknown directive '", key, "'", core::suggestion(key, known));
    }
    if (value.empty()) fail("the directive '", key, "' has no value");
    values_[key].push_back(value);
  }

  std::string yaml_;
  std::map<std::string, Names> values_;
};

class Case : public Observer {
public:
  Case(const Flags& flags, const std::string& path)
      : flags_(flags), path_(path), source_(core::read_file(path, "test case")), says_(source_) {}

  // Empty if it passes.
  std::string run() {
    const Names errors = says_.all("error");
    std::string failure;
    try {
      compile_and_compare();
    } catch (const Error& error) {
      failure = error.what();
    }
    if (errors.empty() && !failure.empty()) problems_.push_back(failure);
    for (const std::string& expected : errors) {
      // A message may name the file, whose name must not satisfy the expectation.
      if (without_path(failure).find(expected) != failure.npos) continue;
      problems_.push_back(text("expected an error with '", expected, "', but ",
                               failure.empty() ? "there was none" : "got: " + failure));
    }
    if (problems_.empty()) return {};
    std::string report = "  " + core::join(problems_, "\n  ");
    if (!remarks_.empty()) report += "\nRemarks:\n" + remarks_;
    if (!after_passes_.empty()) report += "\nAfter the passes:\n" + after_passes_;
    return report;
  }

  void before_pass(std::string_view pass, Graph graph) override {
    set_activity(text("in pass '", pass, "' of ", path_));
    if (pass == "legalize") check_graph(graph);
  }
  void after_pass(std::string_view pass, Graph, bool changed, double) override {
    set_activity("in " + path_);
    changed_ |= changed && pass != "legalize";
  }
  void remark(std::string_view pass, Node, const Decision& decision) override {
    remarks_ += remark_text(pass, decision) + '\n';
  }

private:
  std::string without_path(std::string message) const {
    for (size_t at = 0; (at = message.find(path_)) != message.npos;)
      message.erase(at, path_.size());
    return message;
  }

  void compile_and_compare() {
    set_activity("in " + path_);
    const Host host = make_host(flags_);
    const Pipeline pipeline = Pipeline::parse(host, says_.yaml(), path_);
    configure(pipeline, flags_);
    const OwnedGraph graph(host.handle());
    graph.parse(source_, path_);
    graph.remove_dead();

    const Program program(pipeline, graph, this);
    check_text("remark", "no_remark", remarks_, "the remarks");
    if (const auto expected = says_.one("kernels"))
      check_count("kernels", *expected, program.plan().nodes("Fused").size());
    if (const auto expected = says_.one("launches"))
      check_count("launches", *expected, program.report().get_int("kernels"));
    if (!says_.flag("run").value_or(true)) return;

    const Tensors inputs = make_inputs(graph);
    const auto tolerance = says_.one("tolerance");
    // An expected error must come from the backend, not from the interpreter.
    if (!says_.all("error").empty()) program.run(inputs);
    const std::string found =
        difference_in_two_runs(program, inputs, interpret(graph, inputs),
                               tolerance ? number_in(*tolerance) : default_tolerance(graph));
    if (!found.empty()) problems_.push_back("wrong values: " + found);
  }

  void check_graph(Graph graph) {
    after_passes_ = graph.print(true);
    check_text("contains", "lacks", after_passes_, "the graph");
    for (const std::string& word : words_in(core::join(says_.all("count"), " "))) {
      const size_t equals = word.find('=');
      if (equals == 0 || equals == word.npos) fail("count: '", word, "' is not OPERATOR=NUMBER");
      const std::string op = word.substr(0, equals);
      check_count(op, word.substr(equals + 1), count_nodes(graph, op));
    }
    if (says_.flag("unchanged") == changed_)
      problems_.emplace_back(changed_ ? "a pass changed the graph" : "no pass changed the graph");
  }

  void check_text(const char* wanted, const char* unwanted, const std::string& found,
                  const char* place) {
    for (const std::string& words : says_.all(wanted)) {
      if (found.find(words) == found.npos) problems_.push_back(text("not in ", place, ": ", words));
    }
    for (const std::string& words : says_.all(unwanted)) {
      if (found.find(words) != found.npos) problems_.push_back(text("in ", place, ": ", words));
    }
  }

  void check_count(const std::string& what, const std::string& expected, size_t found) {
    if (number_in(expected) != static_cast<double>(found))
      problems_.push_back(text(what, ": expected ", expected, ", found ", found));
  }

  Tensors make_inputs(Graph graph) const {
    Tensors inputs = random_inputs(graph);
    const Values values = graph.inputs();
    for (const std::string& range : says_.all("range")) {
      const Names words = words_in(range);
      if (words.size() != 3) fail("range: '", range, "' is not NAME LOW HIGH");
      const auto input = std::ranges::find(values, words[0], &Value::name);
      if (input == values.end()) fail("range: there is no input '", words[0], "'");
      inputs[input->index()] = random_tensor(input->type(), input->index(),
                                             Range{number_in(words[1]), number_in(words[2])});
    }
    for (size_t i = 0; says_.flag("special").value_or(false) && i < inputs.size(); ++i)
      mix_in_special_values(inputs[i], i);
    return inputs;
  }

  const Flags& flags_;
  std::string path_;
  std::string source_;
  Directives says_;
  bool changed_ = false;
  std::string remarks_;
  std::string after_passes_;
  Names problems_;
};

}  // namespace

void test_command(const Flags& flags) {
  Names files;
  for (const std::string& path : flags.cases) {
    const Names found = core::is_folder(path) ? core::files_in(path, ".fwir", true) : Names{path};
    if (found.empty()) fail("'", path, "' holds no .fwir file");
    files.insert(files.end(), found.begin(), found.end());
  }
  size_t failed = 0;
  for (const std::string& file : files) {
    std::string report;
    try {
      report = Case(flags, file).run();
    } catch (const Error& error) {
      report = text("  ", error.what());
    }
    if (report.empty()) continue;
    ++failed;
    say(text("FAIL ", file, '\n', report));
    std::fflush(stdout);
  }
  if (failed > 0) fail(failed, " of ", plural(files.size(), "case"), " failed");
  say(plural(files.size(), "case") + " passed");
}

}  // namespace fusewright::cli
