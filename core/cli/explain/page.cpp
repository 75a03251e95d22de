// Fills page.html with an explanation.
#include <map>

#include "cli/explain/explanation.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

constexpr std::string_view kPage =
#include "page.inc"
    ;

constexpr size_t kLongestListing = 200'000;

std::string html_list(const core::Names& items) {
  std::string html = "<ul>";
  for (const std::string& item : items) html += text("<li>", html_escaped(item), "</li>");
  return html + "</ul>";
}

std::string open_section(const char* title, const core::Names& items) {
  return items.empty() ? "" : text("<h3>", title, "</h3>", html_list(items));
}

std::string folded_section(const std::string& title, const std::string& html) {
  return text("<details><summary>", title, "</summary>", html, "</details>\n");
}

std::string listing(const char* title, std::string code) {
  if (code.empty()) return {};
  if (code.size() > kLongestListing) code = code.substr(0, kLongestListing) + "\n(cut short)";
  return folded_section(title, text("<pre>", html_escaped(code), "</pre>"));
}

std::string kernel_html(const Explanation& explanation, const KernelStory& kernel) {
  const size_t count = kernel.instances.size();
  const std::string schedule = kernel.facts.get_string("schedule", "");
  const std::string facts =
      text(kernel.node.output().type(), ", ", bytes_text(kernel.bytes), " moved, ",
           kernel.facts.get_string("backend"), schedule.empty() ? "" : ": ", schedule);
  std::string html =
      text(R"(<details class="kernel" id="kernel-)", kernel.stands_as, R"("><summary><b>#)",
           kernel.stands_as, count > 1 ? text(" &times;", count) : "", "</b><span>",
           html_escaped(operators_of(kernel.node, 10)), "<br><small>", html_escaped(facts),
           R"(</small></span><span class="time">)", explanation.time_text(kernel),
           "</span></summary><div>");
  html += open_section("Why it is no larger", kernel.refusals);
  html += open_section("Operators of the model", kernel.node.sources());
  if (count > 1) {
    core::Names repeats;
    for (const size_t index : kernel.instances) {
      const KernelStory& instance = explanation.kernels[index];
      repeats.push_back(text('#', index, ' ',
                             instance.seconds ? seconds_text(*instance.seconds) : "", ": ",
                             sources_of(instance.node, -1)));
    }
    html += folded_section(text("Its ", count, " repetitions"), html_list(repeats));
  }
  if (!kernel.changes.empty()) html += folded_section("What passes did", html_list(kernel.changes));
  html += listing("Primitives", kernel.node.body().print(true));
  html += listing("Generated code", kernel.facts.get_string("code", ""));
  return html + "</div></details>\n";
}

std::string graph_html(const Explanation& explanation) {
  try {
    return draw_kernels(explanation);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Declined) throw;
    warn(text("note: the page has no picture of the graph: ", error.what()));
    return text("<p>The graph is not drawn: ", html_escaped(error.what()), ".</p>");
  }
}

}  // namespace

std::string html_escaped(std::string_view text) {
  std::string html;
  for (const char c : core::printable(text, true)) {
    switch (c) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '"': html += "&quot;"; break;
      case '\\': html += "&#92;"; break;  // Graphviz would read an escape.
      default: html += c;
    }
  }
  return html;
}

std::string html_page(const Explanation& explanation) {
  std::string kernels;
  for (const KernelStory& kernel : explanation.kernels) {
    if (!kernel.instances.empty()) kernels += kernel_html(explanation, kernel);
  }
  kernels += "<h3>The whole model</h3>" + listing("Pipeline", explanation.pipeline);
  if (!explanation.notes.empty())
    kernels += folded_section("What passes said", html_list(explanation.notes));
  if (!explanation.guards.empty())
    kernels += folded_section("Guards", html_list(explanation.guards));
  if (!explanation.other_refusals.empty())
    kernels += folded_section("Other refusals", html_list(explanation.other_refusals));
  const std::string time =
      explanation.seconds > 0 ? "; the kernels take " + seconds_text(explanation.seconds) : "";
  const std::map<std::string_view, std::string> fields{
      {"title", html_escaped(explanation.title)},
      {"headline", html_escaped(explanation.headline + time)},
      {"graph", graph_html(explanation)},
      {"kernels", kernels}};

  std::string page;
  std::string_view rest = kPage;
  for (size_t open = 0; (open = rest.find("{{")) != rest.npos;) {
    const size_t close = rest.find("}}", open);
    page += text(rest.substr(0, open), fields.at(rest.substr(open + 2, close - open - 2)));
    rest.remove_prefix(close + 2);
  }
  return text(page, rest);
}

}  // namespace fusewright::cli
