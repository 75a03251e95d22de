// One ONNX node, as the function that converts it sees it.
#pragma once

#include "import/importer.hpp"

namespace fusewright::onnx {

// What a converter gives back: a value, or a list of values or items.
struct Results {
  Results(Value value) : items{value} {}
  Results(const Item& item) : items{item} {}
  Results(const Values& values) : items(values.begin(), values.end()) {}
  Results(Items list) : items(std::move(list)) {}

  Items items;
};

// Remembers which inputs and attributes were asked for. Any other is refused afterwards, so that
// nothing that could change a node's meaning is ignored.
class Call {
public:
  Call(Importer& importer, const Statement& statement, const Scope& scope, AttrsView attrs,
       Items inputs);

  Graph graph() const { return importer_.graph(); }
  const std::string& op() const { return statement_.op; }
  int64_t opset() const { return statement_.opset != 0 ? statement_.opset : scope_.opset; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return statement_.outputs.size(); }
  bool wants_output(size_t index) const;
  std::string output_name() const { return output_count() > 0 ? statement_.outputs[0] : ""; }
  int64_t entropy() const { return importer_.entropy(); }

  // Empty if the input is left out.
  Item item(size_t index);
  Value input(size_t index);
  // Null if the input is left out.
  Value optional_input(size_t index);
  Value float_input(size_t index);
  Values all_inputs();
  const Values& sequence(size_t index);

  // Contents that must be known now. The first three keep formulas over symbols; the rest pin them.
  Extents known_extents(Value value) const { return importer_.evaluator().extents(value); }
  Extents known_extents(size_t index);
  Extent known_extent(size_t index);
  Tensor known(Value value) const { return importer_.evaluator().numbers(value); }
  // A constant in place of a short table that depends on no symbol; any other value itself.
  Value settled(Value table, bool is_fixed) const;
  Ints known_ints(size_t index);
  std::vector<double> known_floats(size_t index);
  int64_t known_int(size_t index);
  bool known_truth(const Item& item) const;
  // A list that was an attribute until it became an input in opset `moved`. None if left out.
  std::optional<Extents> moved_extents(const char* name, size_t index, int64_t moved);
  std::optional<Ints> moved_ints(const char* name, size_t index, int64_t moved);

  bool has(const char* name) { return use(name).has(name); }
  void ignore(const char* name) { use(name); }
  bool flag(const char* name, bool fallback = false) {
    return get_int(name, fallback ? 1 : 0) != 0;
  }
  int64_t get_int(const char* name) { return use(name).get_int(name); }
  int64_t get_int(const char* name, int64_t fallback) { return use(name).get_int(name, fallback); }
  double get_float(const char* name) { return use(name).get_float(name); }
  double get_float(const char* name, double fallback) {
    return use(name).get_float(name, fallback);
  }
  Ints get_ints(const char* name) { return use(name).get_ints(name); }
  Ints get_ints(const char* name, const Ints& fallback) {
    return use(name).get_ints(name, fallback);
  }
  std::vector<double> get_floats(const char* name) { return use(name).get_floats(name); }
  std::string get_string(const char* name) { return use(name).get_string(name); }
  std::vector<std::string> get_strings(const char* name) { return use(name).get_strings(name); }
  Tensor get_tensor(const char* name) { return use(name).get_tensor(name); }
  // One of `choices`; the first if the attribute is absent.
  std::string_view choice(const char* name, std::initializer_list<std::string_view> choices);
  // Those of the named attributes that are present, to hand on to a recipe.
  Attrs forward(std::initializer_list<const char*> names);

  const Body& subgraph(const char* role) const;
  Items run(const Body& subgraph, const Items& arguments) const;

  // One of ONNX's own operators, for an operator that is made of such: its results, or the first.
  static constexpr int64_t kUsualOpset = 21;
  Items standard_results(const std::string& op, Items inputs, const Attrs& attrs,
                         int64_t opset) const;
  Value standard(const std::string& op, Items inputs, const Attrs& attrs = {},
                 int64_t opset = kUsualOpset) const {
    return standard_results(op, std::move(inputs), attrs, opset)[0].tensor;
  }

  void expect_all_used() const;

private:
  const AttrsView& use(const char* name);

  Importer& importer_;
  const Statement& statement_;
  const Scope& scope_;
  AttrsView attrs_;
  Items inputs_;
  std::vector<bool> used_inputs_;
  std::vector<std::string_view> used_attributes_;
};

}  // namespace fusewright::onnx
