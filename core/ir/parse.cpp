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
  std::optional<SymbolicType> type;

  std::string spelling() const {
    if (suffix.empty()) return written_name(name);
    return text(name.empty() ? "" : written_name(name), '%', suffix);
  }
};

// Reads one graph or body; each has names of its own.
class GraphParser {
public:
  GraphParser(Scanner& in, fw_graph& graph, TextSymbols* symbols, int depth)
      : in_(in), graph_(graph), symbols_(symbols), depth_(depth) {}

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
      if (symbols_ != nullptr && depth_ == 0 && in_.peek() != '=' && in_.peek() != ':' &&
          in_.peek() != ',') {
        if (word == "extent") return read_symbol();
        if (word == "guard") return read_guard();
      }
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
    if (mention.type && !types_agree(*mention.type, value.type))
      fail("'", mention.spelling(), "' has the type ", value.type, ", not ", *mention.type);
    value.name = mention.name;
  }

  void read_symbol() {
    const std::string name = in_.read_name("the name of a symbol");
    if (symbols_->known.contains(name)) fail("the symbol '", name, "' is defined twice");
    in_.expect('=');
    const Extent hint = read_extent(in_, *symbols_);
    if (!hint.number() || hint.hint() < FW_LEAST_SYMBOL || hint.hint() > FW_GREATEST_SYMBOL)
      fail("the typical size of a symbol must be a number from 2 to 2^40");
    symbols_->known.emplace(name, symbols_->declare(name, hint.hint()));
  }

  void read_guard() {
    const size_t start = in_.position();
    const ExtentCondition condition = read_condition(in_, *symbols_);
    const Asking asking(graph_.symbols.get(),
                        in_.accept_word("from") ? in_.read_name("who asked") : "the text");
    in_.blame(start);
    if (!holds(condition)) {
      fail("this guard does not hold: its sides are ", condition.left.hint(), " and ",
           condition.right.hint());
    }
  }

  void read_input() {
    const Mention mention = read_mention();
    in_.expect(':');
    if (symbols_ != nullptr) symbols_->may_declare = depth_ == 0;
    SymbolicType type = read_type(in_, symbols_);
    if (symbols_ != nullptr) symbols_->may_declare = false;
    in_.blame(mention.position);
    admit_type(type);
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
      if (in_.accept(':')) results.back().type = read_type(in_, symbols_);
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
    GraphParser(in_, *body, symbols_, depth_ + 1).read_statements();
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
    if (in_.peek() == '{') read_dictionary(in_, attrs, symbols_);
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
  TextSymbols* symbols_;  // Null in version 1.
  int depth_;
  std::unordered_map<std::string, fw_value*> values_;
};

// Whether the text may have symbols.
bool read_version(Scanner& in, std::string_view source) {
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF") ||
      source.substr(0, 2).find('\0') != std::string_view::npos)
    fail("this is UTF-16 or binary data, but .fwir text is UTF-8");
  while (in.accept('\n')) {
  }
  if (in.at_end()) fail("the text is empty; it should start with 'fwir 1'");
  if (!in.accept_word("fwir")) in.fail_expecting("'fwir 1', the version of the format");
  const std::string_view version = in.read_number();
  if (version != "1" && version != "2")
    fail("this is version ", version, " of .fwir, and this release reads only 1 and 2");
  if (!in.at_end() && !in.accept('\n')) in.fail_expecting("the end of the line");
  return version == "2";
}

void clear_graph(fw_graph& graph) {
  graph.outputs.clear();
  graph.nodes.clear();
  graph.inputs.clear();
  graph.input_names.clear();
  graph.labels.entries.clear();
}

void parse_graph(fw_graph& graph, std::string_view source, const char* origin,
                 TextSymbols& symbols) {
  if (!graph.nodes.empty() || !graph.inputs.empty())
    fail_internally("text can only be read into an empty graph");
  Scanner in(source);
  try {
    GraphParser(in, graph, read_version(in, source) ? &symbols : nullptr, 0).read_statements();
    if (!in.at_end()) fail("this '}' closes no body");
  } catch (const Error& error) {
    clear_graph(graph);
    throw Error(error.kind(), text(origin, ':', in.location(), ": ", error.what()));
  }
}

TextSymbols new_symbols_of(Graph graph) {
  return {[graph](const std::string& name, int64_t hint) { return graph.add_symbol(name, hint); }};
}

}  // namespace

void parse_for_inputs(Graph graph, std::string_view source, const char* origin,
                      const std::function<const Extents*(const std::string&)>& given) {
  // A symbol is declared before the input that gives its value, so a first reading finds that.
  std::optional<std::map<std::string, Extent>> values;
  const auto find_values = [&] {
    const OwnedGraph typical(graph.host());
    TextSymbols declared = new_symbols_of(typical);
    parse_graph(*typical.handle(), source, origin, declared);
    const std::vector<SymbolSource> sources = find_symbol_sources(typical);
    values.emplace();
    for (const auto& [name, symbol] : declared.known) {
      const SymbolSource& place = sources[fw_extent_symbol(symbol.c())];
      const Extents* extents = place ? given(typical.input(place->first).name()) : nullptr;
      values->emplace(name, extents != nullptr ? extents->at(place->second) : symbol.hint());
    }
  };
  TextSymbols symbols{[&](const std::string& name, int64_t) {
    if (!values) find_values();
    return values->at(name);
  }};
  parse_graph(*graph.handle(), source, origin, symbols);
}

}  // namespace fusewright::core

fw_error* fw_graph_parse(fw_graph* graph, const char* text, size_t length, const char* origin) {
  namespace core = fusewright::core;
  return fusewright::detail::guarded([&] {
    core::TextSymbols symbols = core::new_symbols_of(fusewright::Graph(graph));
    core::parse_graph(*graph, {text, length}, origin != nullptr ? origin : "<text>", symbols);
  });
}
