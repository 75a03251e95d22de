// Reading a graph from .fwir text (docs/fwir.md).
#include <unordered_map>

#include "ir/limits.hpp"
#include "ir/literals.hpp"
#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

// A value as the text mentions it.
struct Mention {
  size_t position = 0;
  std::string name;
  std::string_view suffix;
  std::optional<Type> type;

  std::string spelling() const {
    if (suffix.empty()) return written_name(name);
    return text(name.empty() ? "" : written_name(name), '%', suffix);
  }
};

// Reads one graph or body; each has names of its own.
class GraphParser {
public:
  GraphParser(Scanner& in, fw_graph& graph, int depth) : in_(in), graph_(graph), depth_(depth) {}

  // Stops at the end of the text, or before a closing brace.
  void read_statements() {
    for (;;) {
      while (in_.accept('\n')) {
      }
      if (in_.at_end() || in_.peek() == '}') return;
      read_statement();
      if (!in_.at_end() && in_.peek() != '}' && !in_.accept('\n'))
        in_.fail_expecting("the end of the line");
    }
  }

private:
  bool at_mention() { return in_.at_name() || in_.peek() == '%'; }

  // No word is reserved: what follows the first one tells a statement from a value's name.
  void read_statement() {
    const size_t start = in_.position();
    const std::string_view word = in_.read_word();
    if (in_.read_suffix().empty()) {
      if (word == "input" && at_mention()) return read_input();
      if (word == "output" && at_mention()) return read_output();
      if (word == "labels" && in_.peek() == '{')
        return read_dictionary(in_, AttrsRef(&graph_.labels));
    }
    in_.rewind(start);
    read_node();
  }

  Mention read_mention() {
    Mention mention;
    mention.position = in_.position();
    if (in_.peek() != '%') mention.name = in_.read_name("the name of a value");
    mention.suffix = in_.read_suffix();
    return mention;
  }

  fw_value* look_up(const Mention& mention) {
    const auto found = values_.find(mention.spelling());
    in_.blame(mention.position);
    if (found == values_.end()) fail("'", mention.spelling(), "' is not defined before this use");
    return found->second;
  }

  void define(const Mention& mention, fw_value& value) {
    in_.blame(mention.position);
    if (!values_.emplace(mention.spelling(), &value).second)
      fail("'", mention.spelling(), "' is defined twice");
    if (mention.type && *mention.type != value.type)
      fail("'", mention.spelling(), "' has the type ", value.type, ", not ", *mention.type);
    value.name = mention.name;
  }

  void read_input() {
    const Mention mention = read_mention();
    in_.expect(':');
    const Type type = read_type(in_);
    in_.blame(mention.position);
    define(mention, *add_input(graph_, mention.name, type));
  }

  void read_output() {
    const Mention output = read_mention();
    fw_value* value = look_up(output.suffix.empty() && in_.accept('=') ? read_mention() : output);
    int64_t updates = -1;
    if (in_.accept_word("updates")) {
      const Mention mention = read_mention();
      const fw_value* input = look_up(mention);
      if (input->producer != nullptr)
        fail("only an input can be updated, and '", mention.spelling(), "' is none");
      updates = static_cast<int64_t>(input->index);
    }
    in_.blame(output.position);
    add_output(graph_, output.name, value, updates);
  }

  std::vector<Mention> read_results() {
    std::vector<Mention> results;
    if (in_.accept('=')) return results;
    do {
      results.push_back(read_mention());
      if (in_.accept(':')) results.back().type = read_type(in_);
    } while (in_.accept(','));
    in_.expect('=');
    return results;
  }

  GraphPtr read_body() {
    if (!in_.accept_word("body")) in_.fail_expecting("'body'");
    if (depth_ == kMaxBodyNesting)
      fail("this body exceeds the limit of ", kMaxBodyNesting, " nested bodies");
    in_.expect('{');
    auto body = std::make_unique<fw_graph>(graph_.host);
    GraphParser(in_, *body, depth_ + 1).read_statements();
    in_.expect('}');
    return body;
  }

  void read_node() {
    const std::vector<Mention> results = read_results();
    const size_t position = in_.position();
    const std::string op = in_.read_name("the name of an operator");
    ValueList operands;
    in_.read_list('(', ')', [&] { operands.push_back(look_up(read_mention())); });
    const Attrs attrs;
    const Attrs labels;
    SourceNames sources;
    if (in_.peek() == '{') read_dictionary(in_, attrs);
    if (in_.accept_word("labels")) read_dictionary(in_, labels);
    if (in_.accept_word("from"))
      in_.read_list('[', ']', [&] { sources.add(in_.read_name("the name of a source")); });
    GraphPtr body = op == "Fused" ? read_body() : nullptr;

    in_.blame(position);
    if (body && attrs.size() > 0) fail("a Fused node takes labels, but no attributes");
    fw_node* node = body ? append_fused(graph_, operands, std::move(body))
                         : add_node(graph_, op, operands, attrs.handle());
    node->labels.entries = labels.handle()->entries;
    node->sources = sources;
    if (node->results.size() != results.size())
      fail("the number of results of ", op, " is ", node->results.size(), ", not ", results.size());
    for (fw_value& result : node->results) define(results[result.index], result);
  }

  Scanner& in_;
  fw_graph& graph_;
  int depth_;
  std::unordered_map<std::string, fw_value*> values_;
};

void read_version(Scanner& in, std::string_view source) {
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF") ||
      source.substr(0, 2).find('\0') != std::string_view::npos)
    fail("this is UTF-16 or binary data, but .fwir text is UTF-8");
  while (in.accept('\n')) {
  }
  if (in.at_end()) fail("the text is empty; it should start with 'fwir 1'");
  if (!in.accept_word("fwir")) in.fail_expecting("'fwir 1', the version of the format");
  const std::string_view version = in.read_number();
  if (version != "1") fail("this is version ", version, " of .fwir, and this release reads only 1");
  if (!in.at_end() && !in.accept('\n')) in.fail_expecting("the end of the line");
}

void clear_graph(fw_graph& graph) {
  graph.outputs.clear();
  graph.nodes.clear();
  graph.inputs.clear();
  graph.input_names.clear();
  graph.labels.entries.clear();
}

void parse_graph(fw_graph& graph, std::string_view source, const char* origin) {
  if (!graph.nodes.empty() || !graph.inputs.empty())
    fail_internally("text can only be read into an empty graph");
  Scanner in(source);
  try {
    read_version(in, source);
    GraphParser(in, graph, 0).read_statements();
    if (!in.at_end()) fail("this '}' closes no body");
  } catch (const Error& error) {
    clear_graph(graph);
    throw Error(error.kind(), text(origin, ':', in.location(), ": ", error.what()));
  }
}

}  // namespace
}  // namespace fusewright::core

fw_error* fw_graph_parse(fw_graph* graph, const char* text, size_t length, const char* origin) {
  return fusewright::detail::guarded([&] {
    fusewright::core::parse_graph(*graph, {text, length}, origin != nullptr ? origin : "<text>");
  });
}
