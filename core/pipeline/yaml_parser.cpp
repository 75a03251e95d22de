// The only file that knows yaml-cpp, which the runtime does without.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "pipeline/yaml.hpp"

namespace fusewright::core {
namespace {

constexpr size_t kDeepestNesting = 32;

std::string place(const std::string& origin, const YAML::Mark& mark) {
  return text(origin, ':', mark.line + 1, ':', mark.column + 1);
}

// The library's own tree accepts duplicate keys and cycles, so ours is built from its events.
class TreeBuilder : public YAML::EventHandler {
public:
  TreeBuilder(std::string_view source, const std::string& origin)
      : source_(source), origin_(origin), root_{.where = origin + ":1:1"} {}

  Yaml take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true))
      fail(place(origin_, mark), ": unexpected text after the end of the first YAML document");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(node_at(Yaml::Form::Null, mark, "?", anchor));
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t) override {
    fail(place(origin_, mark), ": YAML aliases are not supported");
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Yaml node = node_at(Yaml::Form::Scalar, mark, tag, anchor);
    if (value.find('\0') != std::string::npos) node.refuse("a value cannot hold a zero byte");
    if (!is_utf8(value)) node.refuse("this is not UTF-8 text; save the file as UTF-8");
    node.scalar = value;
    node.quoted = tag == "!";
    node.text_where = place(origin_, text_mark(mark, value));
    add(std::move(node));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(node_at(Yaml::Form::List, mark, tag, anchor));
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(node_at(Yaml::Form::Map, mark, tag, anchor));
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

private:
  Yaml node_at(Yaml::Form form, const YAML::Mark& mark, const std::string& tag,
               YAML::anchor_t anchor) const {
    Yaml node{.form = form, .where = place(origin_, mark)};
    if (anchor != YAML::NullAnchor) node.refuse("YAML anchors are not supported");
    if (tag != "?" && tag != "!") node.refuse("YAML tags are not supported");
    return node;
  }

  YAML::Mark text_mark(YAML::Mark mark, std::string_view value) const {
    const std::string_view rest = source_.substr(std::min<size_t>(mark.pos, source_.size()));
    if (rest.starts_with('"') || rest.starts_with('\'')) ++mark.column;
    if (!rest.starts_with('|') || value.find_first_not_of('\n') == value.npos) return mark;
    const size_t first = rest.find_first_not_of(" \n", rest.find('\n'));
    ++mark.line;
    mark.column = static_cast<int>(first - rest.rfind('\n', first) - 1);
    return mark;
  }

  void open(Yaml node) {
    if (open_.size() == kDeepestNesting) node.refuse("nested more than ", kDeepestNesting, " deep");
    open_.push_back(std::move(node));
  }

  void close() {
    Yaml node = std::move(open_.back());
    open_.pop_back();
    std::set<std::string_view> seen;
    for (const Yaml& key : node.keys) {
      if (!seen.insert(key.scalar).second) key.refuse("duplicate key '", key.scalar, "'");
    }
    add(std::move(node));
  }

  void add(Yaml node) {
    if (open_.empty()) {
      if (node.form != Yaml::Form::Null) root_ = std::move(node);
      return;
    }
    Yaml& parent = open_.back();
    if (parent.form == Yaml::Form::Map && parent.keys.size() == parent.items.size()) {
      node.as_string("a key");
      parent.keys.push_back(std::move(node));
      return;
    }
    // The parser marks a missing value on the line that follows it.
    if (node.form == Yaml::Form::Null && !parent.keys.empty())
      node.where = parent.keys.back().where;
    parent.items.push_back(std::move(node));
  }

  std::string_view source_;
  std::string origin_;
  Yaml root_;
  std::vector<Yaml> open_;
  bool started_ = false;
};

// The text without a byte-order mark, and with every line ended by LF.
std::string normalised(std::string_view source, const std::string& origin) {
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF"))
    fail(origin, ": the file is UTF-16; save it as UTF-8");
  if (source.find('\0') != source.npos) fail(origin, ": the file is not UTF-8 text");
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string clean;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") clean += source[i] == '\r' ? '\n' : source[i];
  }
  return clean;
}

// What pasting or an editor leaves behind, and the parser's own message does not name.
const char* likely_cause(std::string_view source) {
  if (source.find("\n\t") != source.npos) return "; indent with spaces, not tabs";
  if (source.find("\xC2\xA0") != source.npos) return "; the file has a no-break space";
  if (source.find("```") != source.npos) return "; remove the Markdown fence (```)";
  return "";
}

}  // namespace

Yaml parse_yaml(std::string_view source, const std::string& origin) {
  // The end marker turns a quote that is never closed into an error.
  const std::string clean = normalised(source, origin) + "\n...\n";
  std::istringstream stream(clean);
  TreeBuilder builder(clean, origin);
  try {
    YAML::Parser parser(stream);
    if (parser.HandleNextDocument(builder)) parser.HandleNextDocument(builder);
  } catch (const YAML::Exception& error) {
    const bool unclosed = error.msg == YAML::ErrorMsg::DOC_IN_SCALAR;
    fail(place(origin, error.mark),
         ": invalid YAML: ", unclosed ? "a quote above is never closed" : error.msg,
         likely_cause(source));
  }
  return builder.take();
}

}  // namespace fusewright::core
