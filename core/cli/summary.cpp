#include "cli/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace fusewright::cli {
namespace {

std::string first_few(core::Names names, size_t most) {
  const size_t more = names.size() - std::min(most, names.size());
  names.resize(names.size() - more);
  return core::join(names) + (more > 0 ? text(" and ", more, " more") : "");
}

int weight_of(OpClass op_class) {
  switch (op_class) {
    case OpClass::Contraction: return 0;
    case OpClass::Reduction: return 1;
    case OpClass::Movement: return 3;
    default: return 2;
  }
}

void write_line(std::FILE* stream, std::string_view lines) {
  const std::string safe = core::printable(lines, true);
  std::fprintf(stream, "%s%s", safe.c_str(), safe.ends_with('\n') ? "" : "\n");
}

}  // namespace

std::string operators_of(Node kernel, size_t most) {
  if (!kernel.body()) return std::string(kernel.op());
  Nodes members = kernel.body().nodes();
  std::erase_if(members, [](Node node) { return node.op() == "Constant"; });
  std::ranges::stable_sort(members, {}, [](Node node) { return weight_of(node.op_class()); });
  std::map<std::string, size_t, std::less<>> counts;
  core::Names names;
  for (const Node node : members) {
    if (counts[std::string(node.op())]++ == 0) names.emplace_back(node.op());
  }
  for (std::string& name : names) {
    if (counts[name] > 1) name += text(" x", counts[name]);
  }
  return first_few(names, most);
}

std::string sources_of(Node node, size_t most) { return first_few(node.sources(), most); }

double bytes_moved(Node kernel, AttrsView facts) {
  if (facts.has("bytes")) return facts.get_float("bytes");
  double bytes = 0;
  for (const Value value : kernel.inputs()) bytes += static_cast<double>(value.bytes());
  for (const Value value : kernel.outputs()) bytes += static_cast<double>(value.bytes());
  for (const Node constant : kernel.body().nodes("Constant"))
    bytes += static_cast<double>(constant.output().bytes());
  return bytes;
}

std::string headline_of(const Program& program, size_t nodes, double compile_seconds) {
  const size_t kernels = program.plan().nodes("Fused").size();
  const auto launches = static_cast<size_t>(program.report().get_int("kernels"));
  return fmt::format(
      "{} -> {}{}, compiled in {:.0f} ms", plural(nodes, "node"), plural(kernels, "kernel"),
      launches == kernels ? "" : " in " + plural(launches, "launch"), compile_seconds * 1e3);
}

std::string bytes_text(double bytes) {
  if (bytes < 1e3) return fmt::format("{:.0f} B", bytes);
  if (bytes < 1e6) return fmt::format("{:.1f} kB", bytes / 1e3);
  if (bytes < 1e9) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.2f} GB", bytes / 1e9);
}

std::string seconds_text(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.2f} us", seconds * 1e6);
  if (seconds < 1) return fmt::format("{:.3f} ms", seconds * 1e3);
  return fmt::format("{:.3f} s", seconds);
}

std::string plural(size_t count, const std::string& noun) {
  const char* ending = noun.ends_with('h') || noun.ends_with('s') ? "es" : "s";
  return text(count, ' ', noun, count == 1 ? "" : ending);
}

std::string table(std::string_view alignment, const std::vector<core::Names>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const core::Names& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines;
  for (const core::Names& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = core::printable(row[i]);
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (alignment[i] == '>' ? padding + cell : cell + padding) + "  ";
    }
    lines += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return lines;
}

void say(std::string_view lines) { write_line(stdout, lines); }

void warn(std::string_view lines) {
  std::fflush(stdout);
  write_line(stderr, lines);
}

}  // namespace fusewright::cli
