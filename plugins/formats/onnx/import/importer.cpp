#include "import/importer.hpp"

#include <set>

#include "import/call.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

constexpr size_t kMostSteps = 1'000'000;
constexpr int kDeepestNesting = 64;

// The statement's attributes, with references replaced by what the enclosing call passed.
Attrs resolve_references(const Statement& statement, const Scope& scope) {
  Attrs attrs = statement.attrs;
  for (const AttributeReference& reference : statement.references) {
    if (scope.arguments == nullptr)
      fail("attribute '", reference.name, "' is a reference, but the node is in no function");
    fw_attr passed = fw_attrs_find(scope.arguments->handle(), reference.source.c_str());
    passed.name = reference.name.c_str();
    if (passed.kind != 0) attrs.set(passed);
  }
  return attrs;
}

Value behind_reshapes(Value value) {
  while (const std::optional<Node> view = value.producer("Reshape")) value = view->input(0);
  return value;
}

// The input that `value` is, but for some rows. A caller may give the two one buffer, as for a
// cache. Nothing else reads such an input, so a run that is repeated in place gives the same
// results.
std::optional<size_t> input_written_into(Value value) {
  const std::optional<Node> scatter = behind_reshapes(value).producer("Scatter");
  if (!scatter || scatter->attrs().get_string("kind") != "replace") return std::nullopt;
  Value base = scatter->input(0);
  while (base.use_count() == 1 && base.producer("Reshape")) base = base.producer()->input(0);
  if (base.producer() || base.use_count() > 1 || base.extents() != value.extents())
    return std::nullopt;
  return base.index();
}

Items call_registered(Graph graph, const Statement& statement, const Attrs& attrs, Items inputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  Values operands;
  for (const Item& input : inputs) {
    if (!input.tensor) fail("input ", operands.size(), " is left out or is not a tensor");
    operands.push_back(input.tensor);
  }
  const Values results = graph.add_node(statement.qualified_op(), operands, attrs).outputs();
  return {results.begin(), results.end()};
}

// Only new nodes are labelled: an Identity does not become a source of what it passes on.
void label(Value value, const std::string& name, const std::string& source) {
  const std::optional<Node> node = value.producer();
  if (!node) return;
  if (value.name().empty()) value.set_name(name);
  if (fw_node_source_count(node->handle()) == 0) node->add_source(source);
}

}  // namespace

Item Scope::find(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer)
    if (const auto found = scope->names.find(name); found != scope->names.end())
      return found->second;
  return {};
}

void Importer::build() {
  Items arguments(model_.inputs.size());
  for (size_t port = 0; port < arguments.size(); ++port) {
    const std::optional<SymbolicType> type = request_.symbolic_type(port);
    if (!type) continue;
    arguments[port] = graph_.add_input(model_.inputs[port].name, *type);
    evaluator_.add_input(arguments[port].tensor, port);
  }
  const Items results = run(model_.body, {.opset = model_.opset}, arguments);
  std::set<size_t> caches;
  for (size_t i = 0; i < results.size(); ++i) {
    const Port& port = model_.outputs[i];
    const Value value = results[i].tensor;
    if (!value) fail("the output '", port.name, "' is not a tensor");
    if (port.dtype && value.dtype() != *port.dtype)
      fail("the output '", port.name, "' has the type ", value.dtype(), ", but is declared as ",
           *port.dtype);
    std::optional<size_t> updated = input_written_into(value);
    if (updated && !caches.insert(*updated).second) updated.reset();
    graph_.add_output(port.name, value, updated);
  }
  graph_.remove_dead();
}

Items Importer::run(const Body& body, Scope scope, const Items& arguments) {
  if (!body.unsupported_types.empty()) fail(gaps_);
  if (arguments.size() > body.inputs.size())
    fail("it passes ", arguments.size(), " inputs to a body that takes ", body.inputs.size());
  if (++depth_ > kDeepestNesting)
    fail("the nesting of functions and subgraphs exceeds the limit of ", kDeepestNesting);
  spend(1 + body.statements.size());

  scope.names.reserve(body.statements.size() + body.initializers.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (arguments[i]) scope.names.emplace(body.inputs[i], arguments[i]);
  for (const auto& [name, tensor] : body.initializers) {
    if (scope.names.contains(name)) continue;
    const Value constant = graph_.constant(tensor);
    constant.set_name(name);
    scope.names.emplace(name, constant);
  }
  for (const Statement& statement : body.statements)
    within([&] { return statement.label(); }, [&] { run(statement, scope); });

  Items results;
  for (const std::string& name : body.outputs) results.push_back(scope.find(name));
  --depth_;
  return results;
}

void Importer::run(const Statement& statement, Scope& scope) {
  const Items results = convert(statement, scope);
  const std::string source = scope.prefix + statement.name;
  for (size_t i = 0; i < statement.outputs.size(); ++i) {
    const std::string& name = statement.outputs[i];
    if (name.empty()) continue;
    if (i >= results.size())
      fail("it names ", statement.outputs.size(), " outputs, but has only ", results.size());
    scope.names.emplace(name, results[i]);
    if (results[i].tensor) label(results[i].tensor, name, source);
  }
}

Items Importer::convert(const Statement& statement, const Scope& scope) {
  Items inputs;
  inputs.reserve(statement.inputs.size());
  for (const std::string& name : statement.inputs)
    inputs.push_back(name.empty() ? Item() : scope.find(name));
  Attrs attrs = resolve_references(statement, scope);

  const Function* function = model_.callee(statement);
  const bool is_standard = statement.domain.empty();
  const Operator* op = find_operator(statement.qualified_op());
  // A plugin's own version of a vendor's operator comes before the table's.
  if (function == nullptr &&
      (is_standard || (op != nullptr && !graph_.has_operator(statement.qualified_op())))) {
    Call call(*this, statement, scope, attrs, std::move(inputs));
    if (op == nullptr || (is_standard && !op->is_known_in(call.opset()))) fail(gaps_);
    Results results = (statement.stage != nullptr ? statement.stage : op->convert)(call);
    call.expect_all_used();
    return std::move(results.items);
  }
  if (!statement.subgraphs.empty()) fail("a graph cannot be passed to this operator");
  if (function == nullptr) return call_registered(graph_, statement, attrs, std::move(inputs));

  for (size_t i = 0; i < function->defaults.size(); ++i)
    if (const fw_attr fallback = function->defaults.at(i); !attrs.has(fallback.name))
      attrs.set(fallback);
  const std::string prefix = scope.prefix + statement.name + '/';
  return run(function->body, {.arguments = &attrs, .opset = function->opset, .prefix = prefix},
             inputs);
}

void Importer::spend(size_t steps) {
  steps_ += steps;
  if (steps_ > kMostSteps)
    fail("with its loops and functions unrolled, the model exceeds the limit of ", kMostSteps,
         " nodes");
}

}  // namespace fusewright::onnx
