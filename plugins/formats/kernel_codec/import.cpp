// From a Kernel to nodes. A store mutates nothing: it only changes what its target's name means.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "rules.hpp"

namespace fusewright::kernel_codec {
namespace {

// One message for all the ops that are lacking.
void refuse_unknown_ops(const Kernel& kernel) {
  std::unordered_set<std::string> seen;
  std::string names;
  for (const Op& op : kernel.ops) {
    if (op.name == "Custom")
      fail("the op Custom is not supported: its meaning is a script, which is never run");
    if (find_rule(op.name) == nullptr && seen.insert(op.name).second)
      names += text(names.empty() ? "" : ", ", op.name);
  }
  if (!seen.empty()) fail("unsupported ", seen.size() == 1 ? "op: " : "ops: ", names);
}

class Importer {
public:
  Importer(const Kernel& kernel, Graph graph, const Values& inputs)
      : kernel_(kernel), graph_(graph) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      define(kernel.inputs[i], inputs[i]);
      tensors_[kernel.inputs[i].name].is_input = true;
    }
  }

  void add(const Op& op) {
    const Rule* rule = find_rule(op.name);
    const Values results = rule != nullptr ? Values{by_rule(op, *rule)} : by_name(op);
    if (results.size() != op.outputs.size())
      fail("it declares ", op.outputs.size(), " results, but has ", results.size());
    for (size_t i = 0; i < results.size(); ++i) define(op.outputs[i], results[i]);
    if (op.name == "Assign" || op.name == "InplaceAssign") store(op);

    const std::optional<Node> node = results.front().producer();
    if (node && node->sources().empty()) node->add_source(op.outputs.front().name);
  }

  std::vector<Result> results() const {
    std::vector<Result> list;
    std::unordered_set<std::string> listed;
    for (const Mention& output : kernel_.outputs) {
      const Known& known = look_up(output);
      if (!listed.insert(output.name).second)
        fail("the output '", output.name, "' is listed twice");
      if (!known.is_placeholder && !known.is_overwritten)
        list.push_back({output.name, known.value});
    }
    for (size_t i = 0; i < kernel_.inputs.size(); ++i) {
      const Known& known = look_up(kernel_.inputs[i]);
      if (known.is_overwritten) list.push_back({kernel_.inputs[i].name, known.value, i});
    }
    return list;
  }

private:
  struct Known {
    Value value;
    bool is_input = false;
    bool is_overwritten = false;
    bool is_placeholder = false;
  };

  void define(const Mention& mention, Value value) {
    if (at_least_rank_one(value.type()) != mention.type)
      fail("tensor '", mention.name, "' is declared as ", mention.type, ", but is ", value.type());
    if (!tensors_.emplace(mention.name, Known{reshape(value, mention.type.shape)}).second)
      fail("tensor '", mention.name, "' is defined twice");
  }

  const Known& look_up(const Mention& mention) const {
    const auto found = tensors_.find(mention.name);
    if (found == tensors_.end())
      fail("tensor '", mention.name, "' is neither an input nor the result of an earlier op");
    if (found->second.value.type() != mention.type)
      fail("tensor '", mention.name, "' is mentioned as ", mention.type, ", but is ",
           found->second.value.type());
    return found->second;
  }

  Value read(const Mention& mention, bool scalars_have_rank_zero = false) const {
    if (!mention.value) return look_up(mention).value;
    if (mention.type.shape != Shape{1})
      return broadcast(graph_.constant(mention.value), mention.type.shape);
    return graph_.constant(scalars_have_rank_zero ? mention.value
                                                  : mention.value.view(mention.type));
  }

  Values operands(const Op& op, bool scalars_have_rank_zero) const {
    Values list;
    for (const Mention& input : op.inputs) list.push_back(read(input, scalars_have_rank_zero));
    return list;
  }

  Value by_rule(const Op& op, const Rule& rule) const {
    if (op.inputs.size() < rule.least_operands || op.inputs.size() > rule.most_operands)
      fail("it cannot take ", op.inputs.size(), " operands");
    if (op.outputs.size() != 1) fail("it must have one result, not ", op.outputs.size());
    const Values given = operands(op, rule.elementwise);
    if (!rule.elementwise) return rule.build(op, given);
    const Value result = rule.build(op, align_layouts(op, given));
    // Kernels for Ascend may declare a comparison as 0 or 1 in its operands' type.
    const DType declared = op.outputs.front().type.dtype;
    const bool as_number = result.dtype() == DType::Bool && declared == given.front().dtype();
    return as_number ? cast(result, declared) : result;
  }

  Values by_name(const Op& op) const {
    return graph_.add_node(op.name, operands(op, true), op.attrs).outputs();
  }

  // An accumulator is zero on entry by contract, so adding into it is storing too.
  void store(const Op& op) {
    const Mention& target = op.inputs[0];
    if (target.value || !look_up(target).is_input)
      fail("the target '", target.name, "' is not an input of the kernel");
    if (op.inputs[1].type != target.type)
      fail("it stores ", op.inputs[1].type, " into '", target.name, "', which is ", target.type);
    Known& known = tensors_.at(target.name);
    if (known.is_overwritten) fail("the input '", target.name, "' is written twice");
    known.value = read(op.inputs[1]);
    known.is_overwritten = true;
    tensors_.at(op.outputs.front().name).is_placeholder = op.attrs.get_bool("fake_output", false);
  }

  const Kernel& kernel_;
  Graph graph_;
  std::unordered_map<std::string, Known> tensors_;
};

}  // namespace

std::vector<Result> import_kernel(const Kernel& kernel, Graph graph, const Values& inputs,
                                  Vocabulary vocabulary) {
  if (vocabulary == Vocabulary::Format) refuse_unknown_ops(kernel);
  Importer importer(kernel, graph, inputs);
  for (size_t i = 0; i < kernel.ops.size(); ++i) {
    try {
      importer.add(kernel.ops[i]);
    } catch (const Error& error) {
      fail("op ", i, " (", kernel.ops[i].name, "): ", error.what());
    }
  }
  return importer.results();
}

}  // namespace fusewright::kernel_codec
