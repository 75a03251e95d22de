// From a model's bodies and functions to a Flow. Statements that repeat another are dropped, since
// exporters write a NonZero for each use of one mask, and each would be a cut.
#include <algorithm>
#include <unordered_map>

#include "script/flow.hpp"

namespace fusewright::onnx {
namespace {

constexpr size_t kMostFlattened = 1'000'000;
constexpr int kDeepestFlattened = 64;

// The model is one that only the importer can judge.
struct LeftToImporter {};

struct Naming {
  const Naming* outer = nullptr;
  const Attrs* arguments = nullptr;
  int64_t opset = 0;
  std::string prefix{};
  std::unordered_map<std::string_view, Slot> slots{};

  Slot find(const std::string& name) const {
    for (const Naming* naming = this; naming != nullptr; naming = naming->outer) {
      if (const auto found = naming->slots.find(name); found != naming->slots.end())
        return found->second;
    }
    return kAbsent;
  }
};

// The statement without its connections, and with the attributes that its function was given.
Statement detached(const Statement& source, const Naming& naming) {
  Statement statement;
  statement.name = naming.prefix + source.name;
  statement.domain = source.domain;
  statement.op = source.op;
  statement.attrs = source.attrs;
  statement.opset = naming.opset;
  for (const AttributeReference& reference : source.references) {
    if (naming.arguments == nullptr) throw LeftToImporter();
    fw_attr passed = fw_attrs_find(naming.arguments->handle(), reference.source.c_str());
    passed.name = reference.name.c_str();
    if (passed.kind != 0) statement.attrs.set(passed);
  }
  return statement;
}

// What a Constant holds, in the forms that matter to the analysis.
Tensor constant_of(const Operation& operation) {
  const Attrs& attrs = operation.statement.attrs;
  if (!operation.is("Constant") || !operation.inputs.empty() || attrs.size() != 1) return {};
  const fw_attr attr = attrs.at(0);
  const std::string_view name = attr.name;
  if (name == "value" && attr.kind == FW_ATTR_TENSOR) return attrs.get_tensor("value");
  if (name != "value_int" || attr.kind != FW_ATTR_INT) return {};
  Tensor number(Type{DType::Int64, {}});
  number.set_int(0, attrs.get_int("value_int"));
  return number;
}

class Flattener {
public:
  Flattener(const Model& model, Flow& flow) : model_(model), flow_(flow) {}

  void flatten_model() {
    Block& block = new_block(model_.body);
    Slots arguments = block.inputs;
    // The register of an input with a default may be empty, so a part has to choose.
    std::unordered_map<std::string_view, Tensor> defaults;
    for (const auto& [name, value] : model_.body.initializers) defaults.emplace(name, value);
    for (Slot& slot : arguments) {
      const std::string& name = model_.body.inputs[slot];
      if (!defaults.contains(name)) continue;
      flow_[slot].literal = defaults[name];
      Operation choice{.statement = {}, .inputs = {slot}, .outputs = {flow_.add_variable(name)}};
      choice.statement.name = name;
      choice.statement.op = "Identity";
      choice.statement.opset = std::max<int64_t>(model_.opset, 1);
      slot = add_operation(std::move(choice), block, flow_).outputs[0];
    }
    block.outputs = inline_body(model_.body, {.opset = model_.opset}, arguments, block);
  }

private:
  Block& new_block(const Body& body) {
    Block& block = flow_.blocks.emplace_back(Block{.source = &body, .role = body.role});
    for (const std::string& name : body.inputs) {
      const Slot slot = flow_.add_variable(name);
      flow_[slot].block = &block;
      flow_[slot].position = block.inputs.size();
      block.inputs.push_back(slot);
    }
    return block;
  }

  Slots inline_body(const Body& body, Naming naming, const Slots& arguments, Block& block) {
    statements_ += 1 + body.statements.size();
    if (++depth_ > kDeepestFlattened || statements_ > kMostFlattened ||
        arguments.size() > body.inputs.size())
      throw LeftToImporter();
    block.unsupported_types.insert(body.unsupported_types.begin(), body.unsupported_types.end());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i] != kAbsent) naming.slots.emplace(body.inputs[i], arguments[i]);
    }
    for (const auto& [name, value] : body.initializers) {
      if (value && !naming.slots.contains(name))
        naming.slots.emplace(name, flow_.add_literal(name, value));
    }
    for (const Statement& statement : body.statements) {
      const Slots results = results_of(statement, naming, block);
      for (size_t i = 0; i < statement.outputs.size(); ++i) {
        if (statement.outputs[i].empty()) continue;
        if (i >= results.size()) throw LeftToImporter();
        naming.slots.emplace(statement.outputs[i], results[i]);
      }
    }
    Slots results;
    for (const std::string& name : body.outputs) results.push_back(naming.find(name));
    --depth_;
    return results;
  }

  Block& subgraph(const Body& body, const Naming& outer) {
    Block& block = new_block(body);
    block.outputs = inline_body(body, {&outer, outer.arguments, outer.opset, outer.prefix},
                                block.inputs, block);
    if (!block.unsupported_types.empty()) {
      block.operations.clear();
      std::ranges::fill(block.outputs, kAbsent);
    }
    return block;
  }

  Slots call_function(const Function& function, const Operation& call, Block& block) {
    const Attrs& attrs = call.statement.attrs;
    for (size_t i = 0; i < function.defaults.size(); ++i) {
      if (const fw_attr fallback = function.defaults.at(i); !attrs.has(fallback.name))
        attrs.set(fallback);
    }
    return inline_body(function.body, {nullptr, &attrs, function.opset, call.statement.name + '/'},
                       call.inputs, block);
  }

  Slots results_of(const Statement& statement, const Naming& naming, Block& block) {
    Operation operation{detached(statement, naming)};
    for (const std::string& name : statement.inputs)
      operation.inputs.push_back(name.empty() ? kAbsent : naming.find(name));
    if (const Function* function = model_.callee(statement)) {
      if (!statement.subgraphs.empty()) throw LeftToImporter();
      return call_function(*function, operation, block);
    }
    if (statement.outputs.size() == 1 && statement.subgraphs.empty()) {
      if (const Tensor value = constant_of(operation))
        return {flow_.add_literal(naming.prefix + statement.outputs[0], value)};
      const bool passes_on = operation.is("Identity") || operation.is("Optional");
      if (passes_on && operation.inputs.size() == 1 && operation.inputs[0] != kAbsent)
        return operation.inputs;
    }
    for (const Body& body : statement.subgraphs)
      operation.bodies.push_back(&subgraph(body, naming));

    Slots unmerged;
    Slots& results =
        may_merge(operation) ? earlier_[&block][key_of(operation, statement)] : unmerged;
    if (!results.empty()) return results;
    for (const std::string& name : statement.outputs)
      results.push_back(name.empty() ? kAbsent : flow_.add_variable(naming.prefix + name));
    operation.outputs = results;
    if (operation.is("LSTM") || operation.is("GRU") || operation.is("RNN")) {
      add_recurrent_loops(operation, block, flow_);
    } else {
      add_operation(std::move(operation), block, flow_);
    }
    return results;
  }

  static bool may_merge(const Operation& operation) {
    return operation.statement.domain.empty() && operation.bodies.empty() && !operation.is_random();
  }

  static std::string key_of(const Operation& operation, const Statement& statement) {
    std::string key = meaning_of(operation.statement);
    for (const Slot slot : operation.inputs) key += text(' ', slot);
    for (const std::string& name : statement.outputs) key += name.empty() ? '-' : '+';
    return key;
  }

  const Model& model_;
  Flow& flow_;
  std::unordered_map<const Block*, std::unordered_map<std::string, Slots>> earlier_;
  size_t statements_ = 0;
  int depth_ = 0;
};

}  // namespace

bool flatten(const Model& model, Flow& flow) {
  try {
    Flattener(model, flow).flatten_model();
    return true;
  } catch (const LeftToImporter&) {
    return false;
  }
}

}  // namespace fusewright::onnx
