#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "read/read.hpp"

namespace fusewright::onnx {
namespace {

constexpr size_t kGiven = SIZE_MAX;

// The position of the statement that makes each name, or kGiven.
using Definitions = std::unordered_map<std::string_view, size_t>;
// The names that a body takes from outside, each with its first reader.
using Captures = std::map<std::string, std::string>;

Definitions definitions_of(const Body& body) {
  Definitions definitions;
  definitions.reserve(body.statements.size() + body.initializers.size());
  const auto define = [&](const std::string& name, size_t position) {
    if (!name.empty() && !definitions.emplace(name, position).second)
      fail("the value '", name, "' is defined twice");
  };
  for (const Initializer& initializer : body.initializers) define(initializer.name, kGiven);
  std::unordered_set<std::string_view> inputs;
  for (const std::string& name : body.inputs) {
    if (!inputs.insert(name).second) fail("the input '", name, "' is listed twice");
    definitions.emplace(name, kGiven);  // An initializer of this name is its default.
  }
  for (size_t i = 0; i < body.statements.size(); ++i)
    for (const std::string& name : body.statements[i].outputs) define(name, i);
  return definitions;
}

// `producers[i]` are the statements that statement i waits for.
using Dependencies = std::vector<std::vector<size_t>>;

// Every statement left waiting waits for another one, so going back long enough ends on a cycle.
size_t statement_on_cycle(const Dependencies& producers, const std::vector<size_t>& waiting) {
  const auto stuck = [&](size_t i) { return waiting[i] > 0; };
  size_t current = 0;
  while (!stuck(current)) ++current;
  std::vector<bool> seen(waiting.size());
  while (!seen[current]) {
    seen[current] = true;
    current = *std::ranges::find_if(producers[current], stuck);
  }
  return current;
}

void reorder(std::vector<Statement>& statements, const Dependencies& producers) {
  Dependencies readers(statements.size());
  std::vector<size_t> waiting(statements.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < statements.size(); ++i) {
    for (const size_t producer : producers[i]) readers[producer].push_back(i);
    waiting[i] = producers[i].size();
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<Statement> sorted;
  sorted.reserve(statements.size());
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(statements[next]));
    for (const size_t reader : readers[next])
      if (--waiting[reader] == 0) ready.push(reader);
  }
  if (sorted.size() < statements.size())
    fail("the graph has a cycle through ",
         statements[statement_on_cycle(producers, waiting)].label());
  statements = std::move(sorted);
}

// Recursion follows the nesting of subgraphs, which the parser limits.
Captures sort_and_capture(Body& body) {
  const Definitions definitions = definitions_of(body);
  Captures captures;
  Dependencies producers(body.statements.size());
  bool in_order = true;
  for (size_t i = 0; i < body.statements.size(); ++i) {
    Statement& statement = body.statements[i];
    const auto read = [&](const std::string& name) {
      const auto found = definitions.find(name);
      if (found == definitions.end()) {
        captures.emplace(name, statement.label());
      } else if (found->second != kGiven) {
        producers[i].push_back(found->second);
        in_order = in_order && found->second < i;
      }
    };
    for (const std::string& name : statement.inputs)
      if (!name.empty()) read(name);
    for (Body& subgraph : statement.subgraphs)
      for (const auto& capture : sort_and_capture(subgraph)) read(capture.first);
  }
  for (const std::string& name : body.outputs)
    if (!definitions.contains(name)) captures.emplace(name, "the list of outputs");
  if (!in_order) reorder(body.statements, producers);
  return captures;
}

}  // namespace

void sort_statements(Body& body) {
  const Captures undefined = sort_and_capture(body);
  if (undefined.empty()) return;
  const auto& [name, reader] = *undefined.begin();
  fail(reader, " reads '", name, "', which nothing defines");
}

}  // namespace fusewright::onnx
