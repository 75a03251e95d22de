#include "import/call.hpp"

#include <algorithm>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

// Lists of extents, axes and parts are short. A longer one is refused before it is computed.
constexpr int64_t kLongestList = 1 << 20;

// A longer table is left to the kernel, which computes it far faster than the interpreter.
constexpr int64_t kLongestSettledTable = 1 << 18;

Value as_list(Value value, size_t index) {
  if (value.hinted_type().elements() > kLongestList)
    fail("input ", index, " is too large: ", value.hinted_type());
  return value;
}

}  // namespace

Call::Call(Importer& importer, const Statement& statement, const Scope& scope, AttrsView attrs,
           Items inputs)
    : importer_(importer),
      statement_(statement),
      scope_(scope),
      attrs_(attrs),
      inputs_(std::move(inputs)),
      used_inputs_(inputs_.size()) {}

bool Call::wants_output(size_t index) const {
  return index < output_count() && !statement_.outputs[index].empty();
}

Item Call::item(size_t index) {
  if (index >= inputs_.size()) return {};
  used_inputs_[index] = true;
  return inputs_[index];
}

Value Call::optional_input(size_t index) {
  const Item given = item(index);
  if (given.sequence) fail("input ", index, " is a sequence, not a tensor");
  return given.tensor;
}

Value Call::input(size_t index) {
  const Value value = optional_input(index);
  if (!value) fail("input ", index, " is missing");
  return value;
}

Value Call::float_input(size_t index) {
  const Value value = input(index);
  if (!is_float(value.dtype()))
    fail("input ", index, " needs a floating-point type, not ", value.dtype());
  return value;
}

Values Call::all_inputs() {
  Values values{input(0)};
  for (size_t i = 1; i < inputs_.size(); ++i) values.push_back(input(i));
  return values;
}

const Values& Call::sequence(size_t index) {
  if (!item(index).sequence) fail("input ", index, " must be a sequence");
  return *inputs_[index].sequence;
}

Extents Call::known_extents(size_t index) {
  const Value value = as_list(input(index), index);
  if (!is_integer(value.dtype()))
    fail("input ", index, " needs an integer type, not ", value.dtype());
  return known_extents(value);
}

Ints Call::known_ints(size_t index) { return pin_all(known_extents(index)); }

Value Call::settled(Value table, bool is_fixed) const {
  const bool is_short = table.hinted_type().elements() <= kLongestSettledTable;
  return is_fixed && is_short ? graph().constant(importer_.evaluator().table(table)) : table;
}

std::vector<double> Call::known_floats(size_t index) {
  const Tensor tensor = known(as_list(input(index), index));
  std::vector<double> list(tensor.elements());
  for (int64_t i = 0; i < std::ssize(list); ++i) list[i] = tensor.get_float(i);
  return list;
}

int64_t Call::known_int(size_t index) { return known_extent(index).pin(); }

Extent Call::known_extent(size_t index) {
  const Extents list = known_extents(index);
  if (list.size() != 1) fail("input ", index, " must hold one number, not ", list.size());
  return list[0];
}

bool Call::known_truth(const Item& item) const {
  if (!item.tensor || item.tensor.dtype() != DType::Bool || item.tensor.elements() != 1)
    fail("a condition must be a tensor of one bool");
  return known(item.tensor).get_int(0) != 0;
}

std::optional<Extents> Call::moved_extents(const char* name, size_t index, int64_t moved) {
  if (opset() < moved) return has(name) ? std::optional(to_extents(get_ints(name))) : std::nullopt;
  return optional_input(index) ? std::optional(known_extents(index)) : std::nullopt;
}

std::optional<Ints> Call::moved_ints(const char* name, size_t index, int64_t moved) {
  const std::optional<Extents> list = moved_extents(name, index, moved);
  return list ? std::optional(pin_all(*list)) : std::nullopt;
}

std::string_view Call::choice(const char* name, std::initializer_list<std::string_view> choices) {
  if (!has(name)) return *choices.begin();
  const std::string given = get_string(name);
  std::string listed;
  for (const std::string_view candidate : choices) {
    if (candidate == given) return candidate;
    listed += text(listed.empty() ? "" : ", ", candidate);
  }
  fail("attribute '", name, "' is '", given, "', which is none of: ", listed);
}

Attrs Call::forward(std::initializer_list<const char*> names) {
  Attrs present;
  for (const char* name : names)
    if (has(name)) present.set(fw_attrs_find(attrs_.handle(), name));
  return present;
}

const Body& Call::subgraph(const char* role) const {
  const auto found = std::ranges::find(statement_.subgraphs, role, &Body::role);
  if (found == statement_.subgraphs.end()) fail("attribute '", role, "' must hold a graph");
  return *found;
}

Items Call::run(const Body& subgraph, const Items& arguments) const {
  if (arguments.size() != subgraph.inputs.size())
    fail("its ", subgraph.role, " takes ", subgraph.inputs.size(), " inputs, not ",
         arguments.size());
  return importer_.run(subgraph, {&scope_, scope_.arguments, scope_.opset, scope_.prefix},
                       arguments);
}

Items Call::standard_results(const std::string& op, Items inputs, const Attrs& attrs,
                             int64_t opset) const {
  Statement statement;
  statement.op = op;
  statement.outputs = {op};
  statement.opset = opset;
  Call call(importer_, statement, scope_, attrs, std::move(inputs));
  Results results = find_operator(op)->convert(call);
  call.expect_all_used();
  return std::move(results.items);
}

const AttrsView& Call::use(const char* name) {
  used_attributes_.emplace_back(name);
  return attrs_;
}

void Call::expect_all_used() const {
  for (size_t i = 0; i < inputs_.size(); ++i)
    if (inputs_[i] && !used_inputs_[i]) fail("it takes no input ", i, " in opset ", opset());
  for (size_t i = 0; i < attrs_.size(); ++i) {
    const std::string_view name = attrs_.at(i).name;
    // Tools mark nodes with attributes of two leading underscores, which ONNX leaves unchecked.
    if (!name.starts_with("__") && std::ranges::count(used_attributes_, name) == 0)
      fail("it takes no attribute '", name, "' in opset ", opset());
  }
}

}  // namespace fusewright::onnx
