// Writing a graph as .fwir text (docs/fwir.md).
#include <unordered_map>

#include "ir/literals.hpp"
#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

struct TextOutput {
  fw_text_sink sink;
  void* self;
  bool abridge;
};

// Prints one graph or body; each has names of its own.
class GraphPrinter {
public:
  GraphPrinter(const fw_graph& graph, TextOutput output, std::string indent)
      : graph_(graph), output_(output), indent_(std::move(indent)) {}

  void print() {
    if (!graph_.labels.entries.empty()) {
      append_dictionary("labels ", graph_.labels);
      end_line();
    }
    Symbols* symbols = indent_.empty() ? graph_.symbols.get() : nullptr;
    for (size_t i = 0; symbols != nullptr && i < symbols->count(); ++i) {
      line_ += text("extent ", symbols->name(i), " = ", symbols->symbol(i).hint());
      end_line();
    }
    for (const auto& input : graph_.inputs) {
      line_ += text("input ", define(*input));
      end_line();
    }
    // Whoever built the graph could take that for granted, where a typed text need not.
    for (size_t i = 0; symbols != nullptr && i < symbols->count(); ++i) {
      line_ += text("guard ", symbols->name(i), " >= ", FW_LEAST_SYMBOL, " from \"the printer\"");
      end_line();
    }
    for (const Guard& guard : symbols != nullptr ? symbols->guards() : std::vector<Guard>()) {
      line_ += text("guard ", guard_text(guard), " from ", quoted_string(guard.asker));
      end_line();
    }
    for (const fw_node* node : sorted_nodes(graph_)) print_node(*node);
    for (const GraphOutput& output : graph_.outputs) print_output(output);
  }

private:
  void end_line() {
    line_ += '\n';
    if (!indent_.empty()) output_.sink(output_.self, indent_.data(), indent_.size());
    output_.sink(output_.self, line_.data(), line_.size());
    line_.clear();
  }

  // Gives the value a spelling that no other has, and states its type.
  std::string define(const fw_value& value) {
    const size_t namesakes = ++name_counts_[value.name];
    std::string spelling = value.name.empty() ? "" : written_name(value.name);
    if (value.name.empty() || namesakes > 1) spelling += text('%', namesakes);
    spellings_[&value] = spelling;
    if (value.producer != nullptr || !indent_.empty()) return text(spelling, ": ", value.type);
    // The graph's inputs give the symbols their values, so these stay as they were written.
    std::string extents;
    for (const Extent extent : value.type.shape)
      extents += text(extents.empty() ? "" : ", ", written_text(extent));
    return text(spelling, ": ", value.type.dtype, '[', extents, ']');
  }

  void append_dictionary(const char* prefix, const fw_attrs& dictionary) {
    if (dictionary.entries.empty()) return;
    line_ += prefix;
    write_dictionary(line_, AttrsView(&dictionary), output_.abridge);
  }

  void print_node(const fw_node& node) {
    for (const fw_value& result : node.results)
      line_ += text(define(result), &result == &node.results.back() ? " " : ", ");
    line_ += text("= ", written_name(node.operation.name), '(');
    for (size_t i = 0; i < node.operands.size(); ++i)
      line_ += text(i > 0 ? ", " : "", spellings_.at(node.operands[i].value));
    line_ += ')';
    append_dictionary(" ", node.attrs);
    append_dictionary(" labels ", node.labels);
    const std::vector<std::string>& sources = node.sources.names();
    for (size_t i = 0; i < sources.size(); ++i)
      line_ += text(i > 0 ? ", " : " from [", quoted_string(sources[i]));
    if (!sources.empty()) line_ += ']';
    if (node.body) {
      line_ += " body {";
      end_line();
      GraphPrinter(*node.body, output_, indent_ + "  ").print();
      line_ += '}';
    }
    end_line();
  }

  void print_output(const GraphOutput& output) {
    line_ += "output ";
    if (output.name != output.link.value->name) line_ += text(written_name(output.name), " = ");
    line_ += spellings_.at(output.link.value);
    if (output.updates >= 0)
      line_ += text(" updates ", spellings_.at(graph_.inputs[output.updates].get()));
    end_line();
  }

  const fw_graph& graph_;
  TextOutput output_;
  std::string indent_;
  std::string line_;
  std::unordered_map<std::string_view, size_t> name_counts_;
  std::unordered_map<const fw_value*, std::string> spellings_;
};

}  // namespace
}  // namespace fusewright::core

fw_error* fw_graph_print_symbolic(const fw_graph* graph, bool abridge, fw_text_sink sink,
                                  void* self) {
  return fusewright::detail::guarded([&] {
    const std::string_view version_line = graph->symbols ? "fwir 2\n" : "fwir 1\n";
    sink(self, version_line.data(), version_line.size());
    fusewright::core::GraphPrinter(*graph, {sink, self, abridge}, "").print();
  });
}

fw_error* fw_graph_print(const fw_graph* graph, bool abridge, fw_text_sink sink, void* self) {
  if (!graph->symbols) return fw_graph_print_symbolic(graph, abridge, sink, self);
  return fusewright::detail::guarded([&] {
    const auto pinned =
        fusewright::core::pinned_copy(fusewright::Graph(const_cast<fw_graph*>(graph)));
    fusewright::detail::check(fw_graph_print_symbolic(pinned.handle(), abridge, sink, self));
  });
}
