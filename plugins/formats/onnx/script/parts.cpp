#include "script/parts.hpp"

#include <algorithm>

#include "import/importer.hpp"
#include "script/traits.hpp"

namespace fusewright::onnx {
namespace {

class PartReader : public ModelReader {
public:
  PartReader(Model model, std::string gaps) : model_(std::move(model)), gaps_(std::move(gaps)) {}

  std::vector<Port> inputs() const override { return model_.inputs; }
  std::vector<Port> outputs() const override { return model_.outputs; }
  void build(Request request, Graph graph) const override {
    Importer(model_, gaps_, request, graph).build();
  }

private:
  Model model_;
  std::string gaps_;
};

// An operand that is a single number, on which no shape depends.
struct Parameter {
  const Operation* operation;
  size_t input;

  Slot slot() const { return operation->inputs[input]; }
};

// What a group reads, and a text that is equal for the groups that can share a part.
class Outline {
public:
  Outline(Group& group, const Flow& flow) : group(&group), flow_(flow) {
    for (const Operation* operation : group.operations) describe(*operation, true);
    for (const Slot slot : group.outputs) read(slot);
  }

  Group* group;
  std::string signature;
  Slots inputs;
  std::set<Slot> literals;
  std::vector<Parameter> parameters;

private:
  void define(const Slots& slots) {
    for (const Slot slot : slots) {
      signature += slot == kAbsent ? '-' : '+';
      if (slot != kAbsent) numbers_.emplace(slot, numbers_.size());
    }
  }

  void read(Slot slot) {
    if (slot != kAbsent && flow_[slot].literal) literals.insert(slot);
    if (slot == kAbsent || flow_[slot].literal) signature += text(" c", slot);
    if (slot == kAbsent || flow_.is_literal(slot)) return;
    const auto [found, is_new] = numbers_.emplace(slot, numbers_.size());
    if (is_new) inputs.push_back(slot);
    signature += text(is_new ? " i" : " v", found->second);
  }

  bool is_parameter(const Operation& operation, size_t input) const {
    const Slot slot = operation.inputs[input];
    if (slot == kAbsent || !flow_.is_literal(slot) || flow_[slot].literal.elements() != 1)
      return false;
    const bool fills = operation.is("Expand") && !operation.outputs.empty() &&
                       operation.outputs[0] != kAbsent && flow_[operation.outputs[0]].varies;
    return takes_any_value(operation, input) && (operation.role == Role::Anchored || fills);
  }

  void describe(const Operation& operation, bool is_outermost) {
    signature += '\n' + meaning_of(operation.statement);
    if (operation.is_random()) signature += text(" r", operation.order);
    for (size_t i = 0; i < operation.inputs.size(); ++i) {
      if (is_outermost && is_parameter(operation, i)) {
        parameters.push_back({&operation, i});
        signature += text(" p", flow_[operation.inputs[i]].literal.type());
      } else {
        read(operation.inputs[i]);
      }
    }
    for (const Block* body : operation.bodies) {
      signature += text('{', body->role, '\0', body->unsupported_types.size());
      define(body->inputs);
      for (const Operation* inner : body->operations) describe(*inner, false);
      for (const Slot slot : body->outputs) read(slot);
      signature += '}';
    }
    define(operation.outputs);
  }

  const Flow& flow_;
  std::map<Slot, size_t> numbers_;
};

std::vector<std::string> names_of(const Slots& slots, const Flow& flow) {
  std::vector<std::string> names;
  names.reserve(slots.size());
  for (const Slot slot : slots) names.push_back(slot == kAbsent ? "" : flow[slot].name);
  return names;
}

Statement restated(const Operation& operation, const Flow& flow) {
  Statement statement = operation.statement;
  statement.inputs = names_of(operation.inputs, flow);
  statement.outputs = names_of(operation.outputs, flow);
  for (const Block* block : operation.bodies) {
    Body& body = statement.subgraphs.emplace_back();
    body.role = block->role;
    body.inputs = names_of(block->inputs, flow);
    body.outputs = names_of(block->outputs, flow);
    body.unsupported_types = block->unsupported_types;
    for (const Operation* inner : block->operations)
      body.statements.push_back(restated(*inner, flow));
  }
  return statement;
}

// The model of the first outline. It gives each group its arguments.
Model shared_model(const std::vector<Outline>& outlines, Flow& flow) {
  const Outline& first = outlines[0];
  const std::vector<const Operation*>& operations = first.group->operations;
  Model model;
  Body& body = model.body;
  body.inputs = names_of(first.inputs, flow);
  body.outputs = names_of(first.group->outputs, flow);
  for (const Operation* operation : operations)
    body.statements.push_back(restated(*operation, flow));
  for (const Outline& outline : outlines) outline.group->arguments = outline.inputs;

  std::set<Slot> literals = first.literals;
  for (size_t i = 0; i < first.parameters.size(); ++i) {
    const Parameter& parameter = first.parameters[i];
    const auto agrees = [&](const Outline& other) {
      return other.parameters[i].slot() == parameter.slot();
    };
    if (std::ranges::all_of(outlines, agrees)) {
      literals.insert(parameter.slot());
      continue;
    }
    const auto place =
        std::ranges::lower_bound(operations, parameter.operation->order, {}, &Operation::order);
    body.inputs.push_back(flow[flow.add_variable("parameter")].name);
    body.statements[place - operations.begin()].inputs[parameter.input] = body.inputs.back();
    for (const Outline& outline : outlines)
      outline.group->arguments.push_back(outline.parameters[i].slot());
  }
  for (const Slot slot : literals)
    body.initializers.push_back({flow[slot].name, flow[slot].literal});
  for (const std::string& name : body.inputs) model.inputs.push_back({.name = name});
  for (const std::string& name : body.outputs) model.outputs.push_back({.name = name});
  return model;
}

}  // namespace

size_t add_part(Script script, Model part, const std::string& gaps) {
  return script.add_part(std::make_unique<PartReader>(std::move(part), gaps));
}

void add_parts(Script script, Flow& flow, Plan& plan, const std::string& gaps) {
  std::vector<Group*> groups;
  for (auto& [block, own] : plan.groups) {
    for (auto& [cuts, group] : own) groups.push_back(&group);
  }
  for (auto& [loop, group] : plan.without_trips) groups.push_back(&group);
  std::ranges::sort(groups, {}, [](const Group* group) { return group->outputs[0]; });

  std::map<std::string, size_t> kinds;
  std::vector<std::vector<Outline>> outlines;
  for (Group* group : groups) {
    Outline outline(*group, flow);
    const auto [kind, is_new] = kinds.emplace(std::move(outline.signature), outlines.size());
    if (is_new) outlines.emplace_back();
    outlines[kind->second].push_back(std::move(outline));
  }
  for (const std::vector<Outline>& alike : outlines) {
    const size_t part = add_part(script, shared_model(alike, flow), gaps);
    for (const Outline& outline : alike) outline.group->part = part;
  }
}

}  // namespace fusewright::onnx
