#include "script/flow.hpp"

#include <algorithm>

namespace fusewright::onnx {
namespace {

constexpr int64_t kMostComparedBytes = 256;

std::string identity_of(const Tensor& tensor) {
  if (tensor.bytes() > kMostComparedBytes) return text(tensor.type(), '#', tensor.id());
  return text(tensor.type(), '=', std::string_view(tensor.data<char>(), tensor.bytes()));
}

std::string contents_of(AttrsView attrs, fw_attr attr) {
  switch (attr.kind) {
    case FW_ATTR_BOOL: return text(attrs.get_bool(attr.name));
    case FW_ATTR_STRING: return attrs.get_string(attr.name);
    case FW_ATTR_TENSOR: return identity_of(attrs.get_tensor(attr.name));
    case FW_ATTR_STRINGS: {
      std::string all;
      for (const std::string& each : attrs.get_strings(attr.name)) all += each + '\0';
      return all;
    }
    default:
      return attr.count == 0 ? ""
                             : std::string(static_cast<const char*>(attr.data), 8 * attr.count);
  }
}

Slots captures_of(const Operation& operation, const Flow& flow) {
  std::set<Slot> captures;
  for (const Block* body : operation.bodies) {
    const auto note = [&](const Slots& slots) {
      for (const Slot slot : slots) {
        if (slot != kAbsent && flow[slot].block != body) captures.insert(slot);
      }
    };
    for (const Operation* inner : body->operations) note(inner->operands());
    note(body->outputs);
  }
  return {captures.begin(), captures.end()};
}

}  // namespace

Block* Operation::body(std::string_view role) const {
  const auto found = std::ranges::find(bodies, role, &Block::role);
  return found == bodies.end() ? nullptr : *found;
}

Slots Operation::operands() const {
  Slots all = inputs;
  std::erase(all, kAbsent);
  all.insert(all.end(), captures.begin(), captures.end());
  return all;
}

bool Operation::is_random() const {
  const auto holds_random = [](const Block* body) {
    return std::ranges::any_of(body->operations, &Operation::is_random);
  };
  return statement.op.starts_with("Random") || is("Bernoulli") || is("Multinomial") ||
         (is("Dropout") && input(2) != kAbsent) || std::ranges::any_of(bodies, holds_random);
}

Slot Flow::add_variable(const std::string& name) {
  std::string unique = name;
  while (!name_uses_.emplace(unique, 1).second) unique = text(name, '.', name_uses_[name]++);
  variables.push_back({.name = unique});
  return static_cast<Slot>(variables.size() - 1);
}

Slot Flow::add_literal(const std::string& name, const Tensor& value) {
  const auto [found, is_new] = literals_.emplace(identity_of(value), kAbsent);
  if (is_new) {
    found->second = add_variable(name);
    variables.back().literal = value;
  }
  return found->second;
}

std::string meaning_of(const Statement& statement) {
  std::string meaning = text(statement.qualified_op(), '\0', statement.opset, ' ',
                             reinterpret_cast<uintptr_t>(statement.stage), ' ');
  for (size_t i = 0; i < statement.attrs.size(); ++i) {
    const fw_attr attr = statement.attrs.at(i);
    const std::string contents = contents_of(statement.attrs, attr);
    meaning += text(attr.name, '\0', attr.kind, ' ', contents.size(), ' ', contents);
  }
  return text(meaning.size(), ' ', meaning);
}

Operation& add_operation(Operation operation, Block& block, Flow& flow) {
  operation.order = flow.operations.size();
  operation.captures = captures_of(operation, flow);
  Operation& added = flow.operations.emplace_back(std::move(operation));
  for (Block* body : added.bodies) body->owner = &added;
  for (size_t i = 0; i < added.outputs.size(); ++i) {
    if (added.outputs[i] == kAbsent) continue;
    Variable& result = flow[added.outputs[i]];
    result.block = &block;
    result.producer = &added;
    result.position = i;
  }
  block.operations.push_back(&added);
  return added;
}

}  // namespace fusewright::onnx
