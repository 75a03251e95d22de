#include "script/traits.hpp"

#include <algorithm>

namespace fusewright::onnx {
namespace {

bool is_one_of(const Operation& operation, std::initializer_list<std::string_view> ops) {
  return operation.statement.domain.empty() && std::ranges::count(ops, operation.statement.op) > 0;
}

int64_t int_attribute(const Operation& operation, const char* name) {
  const Attrs& attrs = operation.statement.attrs;
  return fw_attrs_find(attrs.handle(), name).kind == FW_ATTR_INT ? attrs.get_int(name) : 0;
}

}  // namespace

Slots deciding_inputs(const Operation& operation) {
  static const std::map<std::string_view, std::vector<size_t>> kDeciding{
      {"AffineGrid", {1}},
      {"BlackmanWindow", {0}},
      {"CenterCropPad", {1}},
      {"Col2Im", {1, 2}},
      {"ConstantOfShape", {0}},
      {"CumProd", {1}},
      {"CumSum", {1}},
      {"DFT", {1, 2}},
      {"Dropout", {1, 2}},
      {"Expand", {1}},
      {"HammingWindow", {0}},
      {"HannWindow", {0}},
      {"MaxUnpool", {2}},
      {"MelWeightMatrix", {0, 1, 2, 3, 4}},
      {"OneHot", {1}},
      {"Pad", {1, 3}},
      {"Range", {0, 1, 2}},
      {"Reduce", {1}},
      {"Reshape", {1}},
      {"Resize", {1, 2, 3}},
      {"STFT", {1, 3}},
      {"SequenceAt", {1}},
      {"SequenceErase", {1}},
      {"SequenceInsert", {2}},
      {"Slice", {1, 2, 3, 4}},
      {"Split", {1}},
      {"SplitToSequence", {1}},
      {"Squeeze", {1}},
      {"Tile", {1}},
      {"TopK", {1}},
      {"Unpack", {1}},
      {"Unsqueeze", {1}},
      {"Upsample", {1}},
      {"com.microsoft.Attention", {6}},
      {"com.microsoft.GroupQueryAttention", {6}},
      {"com.microsoft.MultiHeadAttention", {8}},
  };
  const std::string op = operation.statement.qualified_op();
  const auto found = kDeciding.find(op.starts_with("Reduce") ? "Reduce" : op);
  if (found == kDeciding.end()) return {};
  Slots slots;
  for (const size_t index : found->second) slots.push_back(operation.input(index));
  std::erase(slots, kAbsent);
  return slots;
}

bool keeps_numbers(const Operation& operation, size_t input) {
  constexpr int64_t kInt32 = 6;
  constexpr int64_t kInt64 = 7;
  if (operation.is("Cast")) {
    const int64_t to = int_attribute(operation, "to");
    return to == kInt32 || to == kInt64;
  }
  return is_one_of(operation, {"Add", "Concat", "Div", "Max", "Min", "Mod", "Mul", "Neg", "Sub"}) ||
         (input == 0 &&
          is_one_of(operation, {"Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze"}));
}

bool takes_any_value(const Operation& operation, size_t input) {
  if (operation.is("Expand")) return input == 0;
  if (operation.is("Gather")) return input == 1;
  return is_one_of(operation, {"Add", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual",
                               "Mul", "Sub", "Where"});
}

const HostForm* host_form(const Operation& operation) {
  static const std::map<std::string_view, HostForm> kForms{
      {"Compress", {FW_STEP_CALL, "sizing.Compress"}},
      {"Concat", {FW_STEP_CALL, "sizing.Concat"}},
      {"ConcatFromSequence", {FW_STEP_CALL, "sizing.Concat"}},
      {"NonMaxSuppression", {FW_STEP_CALL, "sizing.NonMaxSuppression"}},
      {"NonZero", {FW_STEP_CALL, "sizing.NonZero"}},
      {"Optional", {FW_STEP_COPY, "", 1}},
      {"OptionalGetElement", {FW_STEP_GET_VALUE, "", 1}},
      {"OptionalHasElement", {FW_STEP_HAS_VALUE, "", 1}},
      {"Range", {FW_STEP_CALL, "sizing.Range"}},
      {"SequenceAt", {FW_STEP_AT, "", 2}},
      {"SequenceConstruct", {FW_STEP_SEQUENCE}},
      {"SequenceEmpty", {FW_STEP_SEQUENCE}},
      {"SequenceErase", {FW_STEP_ERASE, "", 2}},
      {"SequenceInsert", {FW_STEP_INSERT, "", 3}},
      {"SequenceLength", {FW_STEP_LENGTH, "", 1}},
      {"SplitToSequence", {FW_STEP_CALL_FOR_SEQUENCE, "sizing.Split"}},
      {"Unique", {FW_STEP_CALL, "sizing.Unique"}},
  };
  const auto found = kForms.find(operation.statement.op);
  if (!operation.statement.domain.empty() || found == kForms.end()) return nullptr;
  const HostForm& form = found->second;
  const bool fits = (form.inputs == 0 || operation.inputs.size() <= form.inputs) &&
                    (form.kind == FW_STEP_CALL || operation.outputs.size() == 1);
  return fits ? &form : nullptr;
}

std::optional<LoopLayout> loop_layout(const Operation& operation) {
  Block* body = operation.body("body");
  const size_t count = operation.inputs.size();
  if (body == nullptr || body->inputs.size() != count) return std::nullopt;
  LoopLayout layout{body, 0, 0, 0};
  if (operation.is("Loop")) {
    if (count < 2 || body->outputs.empty()) return std::nullopt;
    const bool may_stop = operation.inputs[1] != kAbsent && body->outputs[0] != body->inputs[1];
    if (operation.inputs[0] == kAbsent && !may_stop) return std::nullopt;
    layout = {body, 1, count - 1, 1};
  } else if (operation.is("Scan") && operation.statement.opset >= 9) {
    const int64_t scanned = int_attribute(operation, "num_scan_inputs");
    if (scanned < 1 || static_cast<size_t>(scanned) > count) return std::nullopt;
    layout.carried = count - scanned;
  } else if (!operation.is("SequenceMap") || count == 0) {
    return std::nullopt;
  }
  const size_t given = body->outputs.size();
  if (given < layout.carried || given < layout.hidden + operation.outputs.size())
    return std::nullopt;
  return layout;
}

}  // namespace fusewright::onnx
