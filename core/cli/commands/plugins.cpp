// The command `plugins`.
#include <algorithm>

#include "cli/job.hpp"
#include "cli/summary.hpp"
#include "common/attr_text.hpp"

namespace fusewright::cli {
namespace {

void print_entry(const Entry& entry) {
  say(text("  ", entry.kind, ' ', entry.name, ": ", entry.summary));
  for (size_t i = 0; i < entry.details.size(); ++i) {
    std::string label = entry.details.at(i).name;
    const core::Names names = entry.details.get_strings(label.c_str());
    std::ranges::replace(label, '_', ' ');
    if (!names.empty()) say(text("      (", label, ": ", core::join(names), ')'));
  }
  for (size_t i = 0; i < entry.defaults.size(); ++i) {
    const fw_attr option = entry.defaults.at(i);
    say(text("      ", option.name, " = ", core::value_text(option), "  # ",
             entry.option_summaries.get_string(option.name)));
  }
}

// Operators are many, so they come last, in the order of their names.
void print_operators(std::vector<const Entry*> operators) {
  std::ranges::sort(operators, {}, &Entry::name);
  for (const Entry* entry : operators) {
    const char* separator = entry->summary.starts_with('(') ? "" : ": ";
    say(text("  operator ", entry->name, separator, entry->summary));
  }
}

void print_by_library(const std::vector<Entry>& entries) {
  std::vector<const Entry*> operators;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    if (i == 0 || entry.library != entries[i - 1].library) {
      print_operators(std::exchange(operators, {}));
      say(text(i == 0 ? "" : "\n", entry.library));
    }
    if (entry.kind == "operator") {
      operators.push_back(&entry);
    } else {
      print_entry(entry);
    }
  }
  print_operators(operators);
}

}  // namespace

void plugins_command(const Flags& flags) {
  std::vector<Entry> entries;
  try {
    make_host(flags).entries(entries);
  } catch (const Error&) {
    print_by_library(entries);
    throw;
  }
  if (entries.empty()) fail("no plugin was found");
  print_by_library(entries);
}

}  // namespace fusewright::cli
