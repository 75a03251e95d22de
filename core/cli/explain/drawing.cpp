// Draws the kernels of a plan with Graphviz's `dot`.
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <set>
#include <unordered_map>

#include "cli/explain/explanation.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

constexpr size_t kMostKernelsDrawn = 400;
constexpr size_t kMostEdgesDrawn = 1500;
constexpr size_t kSourcesInBox = 5;
constexpr size_t kLongestLabel = 40;

// Long names differ at their ends.
std::string label_text(std::string_view name) {
  if (name.size() <= kLongestLabel) return html_escaped(name);
  name.remove_prefix(name.size() - kLongestLabel);
  while (!name.empty() && (name[0] & 0xC0) == 0x80) name.remove_prefix(1);
  return "..." + html_escaped(name);
}

std::string kernel_box(const Explanation& explanation, const KernelStory& kernel) {
  const double share =
      explanation.seconds > 0 ? explanation.seconds_of(kernel) / explanation.seconds : 0;
  const std::string count = kernel.instances.size() > 1 ? text(" x", kernel.instances.size()) : "";
  std::string rows = fmt::format(
      R"(<tr><td bgcolor="0.08 {:.2f} 1"><b>#{}{} {}</b><br/>{} </td></tr>)",
      0.8 * std::sqrt(share), kernel.stands_as, count, html_escaped(operators_of(kernel.node, 2)),
      html_escaped(explanation.time_text(kernel)));
  core::Names sources = kernel.node.sources();
  if (sources.size() > kSourcesInBox) {
    sources[kSourcesInBox - 1] = text("and ", sources.size() - kSourcesInBox + 1, " more");
    sources.resize(kSourcesInBox);
  }
  for (const std::string& source : sources) {
    rows += text(R"(<tr><td align="left"><font point-size="9" color="#444444">)",
                 label_text(source), " </font></td></tr>");
  }
  return fmt::format(
      R"(k{0} [id="node-{0}" label=<<table border="0" cellspacing="0">{1}</table>>];)",
      kernel.stands_as, rows);
}

std::string port_box(const std::string& id, const std::string& name, Value value) {
  return fmt::format(
      R"({} [style="rounded,filled" fillcolor="#e3edf9" margin=0.08 label=<{} <br/>{}>];)", id,
      label_text(name), text(value.type()));
}

std::string dot_source(const Explanation& explanation) {
  const Graph plan = explanation.plan;
  core::Names lines{R"(digraph kernels { bgcolor=transparent ranksep=0.3 nodesep=0.25)",
                    R"(node [shape=box margin=0.02 style=filled fillcolor=white color="#777777")",
                    R"(fontname=Helvetica fontsize=11] edge [color="#777777" arrowsize=0.7])"};
  std::unordered_map<Value, std::string> makers;
  for (const Value input : plan.inputs()) {
    makers[input] = text('i', input.index());
    lines.push_back(port_box(makers[input], input.name(), input));
  }
  std::set<std::string> edges;
  const auto connect = [&](Value value, const std::string& to, bool may_loop) {
    const auto from = makers.find(value);
    if (from == makers.end()) return;
    // An edge to the next repetition of a layer points backwards in the folded picture.
    const bool loops = may_loop && from->second[0] == 'k' &&
                       std::stoul(from->second.substr(1)) >= std::stoul(to.substr(1));
    edges.insert(text(from->second, " -> ", to, loops ? " [style=dashed constraint=false];" : ";"));
  };
  auto kernel = explanation.kernels.begin();
  for (const Node node : plan.nodes()) {
    if (node.op() == "Reshape" && makers.contains(node.input(0)))
      makers[node.output()] = makers.at(node.input(0));
    if (!node.body()) continue;
    const std::string id = text('k', kernel->stands_as);
    if (!kernel->instances.empty()) lines.push_back(kernel_box(explanation, *kernel));
    for (const Value operand : node.inputs()) connect(operand, id, true);
    for (const Value result : node.outputs()) makers[result] = id;
    ++kernel;
  }
  for (size_t i = 0; i < plan.output_count(); ++i) {
    lines.push_back(port_box(text('o', i), plan.output_name(i), plan.output(i)));
    connect(plan.output(i), text('o', i), false);
  }
  if (lines.size() > kMostKernelsDrawn || edges.size() > kMostEdgesDrawn)
    decline("it is too large to lay out, even with repeated layers folded");
  lines.insert(lines.end(), edges.begin(), edges.end());
  return core::join(lines, "\n") + "\n}\n";
}

std::string run_dot(const std::string& source) {
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;
  const File in(std::tmpfile(), std::fclose);
  const File out(std::tmpfile(), std::fclose);
  if (!in || !out || std::fputs(source.c_str(), in.get()) < 0 ||
      std::fseek(in.get(), 0, SEEK_SET) != 0)
    decline("no temporary file could be written");

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(in.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(out.get()), STDOUT_FILENO);
  std::string program = "dot";
  std::string format = "-Tsvg";
  const std::array<char*, 3> words{program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, "dot", &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) decline("Graphviz's `dot` is not installed");
  int status = 0;
  if (::waitpid(child, &status, 0) < 0 || status != 0 || std::fseek(out.get(), 0, SEEK_SET) != 0)
    decline("Graphviz's `dot` failed");

  std::string svg;
  for (int c = 0; (c = std::fgetc(out.get())) != EOF;) svg += static_cast<char>(c);
  return svg;
}

}  // namespace

std::string draw_kernels(const Explanation& explanation) {
  const std::string svg = run_dot(dot_source(explanation));
  return svg.substr(std::min(svg.find("<svg"), svg.size()));
}

}  // namespace fusewright::cli
