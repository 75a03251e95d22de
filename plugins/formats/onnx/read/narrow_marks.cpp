// Follows the narrow types through a body. A carrier does not show what it holds, so whoever must
// know gets a mark, and any other reader of such a value makes the type unsupported.
#include <algorithm>
#include <unordered_map>

#include "codes.hpp"
#include "narrow.hpp"
#include "read/read.hpp"

namespace fusewright::onnx {
namespace {

struct NarrowValue {
  int64_t code = 0;
  const Statement* unpacking = nullptr;  // If it is stored in the file.
};

struct NarrowNames {
  const NarrowNames* outer = nullptr;
  std::unordered_map<std::string, NarrowValue> own{};

  NarrowValue find(const std::string& name) const {
    const auto found = own.find(name);
    if (found != own.end()) return found->second;
    return outer == nullptr ? NarrowValue() : outer->find(name);
  }
};

bool is_among(const std::string& op, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, op) > 0;
}

int64_t named_narrow_type(const Statement& statement, const char* name) {
  if (fw_attrs_find(statement.attrs.handle(), name).kind != FW_ATTR_INT) return 0;
  const int64_t code = statement.attrs.get_int(name);
  return find_narrow(code) != nullptr ? code : 0;
}

// Marks the statement, and gives the narrow type of its result, or 0. None if it takes no such
// inputs.
std::optional<int64_t> mark_statement(Statement& statement, const NarrowNames& names) {
  const auto input = [&](size_t index) {
    return index < statement.inputs.size() ? names.find(statement.inputs[index]) : NarrowValue();
  };
  const auto marked = [&](int64_t code) {
    if (code != 0) statement.attrs.set(kNarrowMark, code);
    return code;
  };
  const std::string op = statement.qualified_op();
  if (op == "Constant") return named_narrow_type(statement, kNarrowMark);
  if (op == "Cast") return marked(named_narrow_type(statement, "to"));
  if (op == "CastLike") return marked(input(1).code);
  if (is_among(op, {"QuantizeLinear", "com.microsoft.QuantizeLinear"}))
    return marked(input(2).code != 0 ? input(2).code
                                     : named_narrow_type(statement, "output_dtype"));
  if (is_among(op, {"DequantizeLinear", "com.microsoft.DequantizeLinear"})) {
    marked(input(0).code);
    return 0;
  }
  if (op == "com.microsoft.GatherBlockQuantized") {
    const NarrowValue table = input(0);
    if (marked(table.code) != 0 && table.unpacking != nullptr) {
      statement.inputs[0] = table.unpacking->inputs[0];
      statement.attrs.set(kNarrowShape, table.unpacking->attrs.get_ints(kNarrowShape));
    }
    return 0;
  }
  if (is_among(op, {"Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice",
                    "Split", "Squeeze", "Transpose", "Unsqueeze"}))
    return input(0).code;
  if (is_among(op, {"Shape", "Size"})) return 0;
  return std::nullopt;
}

void mark_body(Body& body, const NarrowNames* outer) {
  NarrowNames names{outer};
  // A subgraph's own names hide those outside.
  if (outer != nullptr) {
    for (const std::string& name : body.inputs) names.own[name] = {};
    for (const Initializer& initializer : body.initializers) names.own[initializer.name] = {};
  }
  const auto refuse = [&](const std::string& name, const auto&... use) {
    if (const int64_t code = names.find(name).code; code != 0)
      body.unsupported_types.insert(text(name_of_code(code), use...));
  };
  for (Statement& statement : body.statements) {
    const std::optional<int64_t> result = mark_statement(statement, names);
    if (!result) {
      for (const std::string& name : statement.inputs)
        refuse(name, " as an input of ", statement.qualified_op());
    }
    for (Body& subgraph : statement.subgraphs) mark_body(subgraph, &names);
    const bool is_stored = statement.op == "Constant" && statement.inputs.size() == 1;
    for (const std::string& name : statement.outputs) {
      if (!name.empty() && (result.value_or(0) != 0 || outer != nullptr))
        names.own[name] = {result.value_or(0), is_stored ? &statement : nullptr};
    }
  }
  for (const std::string& name : body.outputs) refuse(name, " as an output");
}

}  // namespace

void mark_narrow_types(Body& body) { mark_body(body, nullptr); }

}  // namespace fusewright::onnx
