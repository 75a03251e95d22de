#include "runtime/input_pattern.hpp"

#include <algorithm>

namespace fusewright::core {
namespace {

// Asks `fits` about each extent of the rule, with the input's number for it.
template <class Fits>
bool all_extents(const InputRule& rule, fw_tensor* input, const Fits& fits) {
  if (input == nullptr) return true;
  const fw_type type = fw_tensor_type(input);
  for (size_t axis = 0; axis < type.rank; ++axis) {
    if (!fits(rule.type->shape[axis], type.dims[axis])) return false;
  }
  if (rule.elements.empty()) return true;
  if (element_count({type.dims, type.rank}) != std::ssize(rule.elements)) return false;
  for (int64_t i = 0; i < std::ssize(rule.elements); ++i) {
    if (!fits(rule.elements[i], fw_tensor_get_int(input, i))) return false;
  }
  return true;
}

bool has_form(const InputRule& rule, fw_tensor* input) {
  if (input == nullptr || !rule.type) return input == nullptr && !rule.type;
  const fw_type type = fw_tensor_type(input);
  if (static_cast<DType>(type.dtype) != rule.type->dtype || type.rank != rule.type->shape.size())
    return false;
  const Tensor& value = rule.value;
  return !value || (element_count({type.dims, type.rank}) == value.elements() &&
                    std::equal(value.data<char>(), value.data<char>() + value.bytes(),
                               static_cast<const char*>(fw_tensor_data(input))));
}

}  // namespace

InputPattern::InputPattern(std::vector<InputRule> rules, Symbols* symbols)
    : rules_(std::move(rules)) {
  if (symbols == nullptr) return;
  symbols_ = symbols->shared_from_this();
  guards_ = symbols->guards();
  for (size_t i = 0; i < symbols->count(); ++i) hints_.push_back(symbols->symbol(i).hint());
}

std::optional<size_t> InputPattern::read_symbols(TensorList inputs, Ints& values) const {
  values.assign(hints_.begin(), hints_.end());
  const auto take = [&](Extent extent, int64_t number) {
    if (extent.c().formula == nullptr) return extent.hint() == number;
    const int64_t symbol = fw_extent_symbol(extent.c());
    if (symbol >= 0) values[symbol] = number;
    return symbol < 0 || (number >= FW_LEAST_SYMBOL && number <= FW_GREATEST_SYMBOL);
  };
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (!has_form(rules_[i], inputs[i]) || !all_extents(rules_[i], inputs[i], take)) return i;
  }
  // A symbol may stand in several places, or inside a formula.
  const auto agrees = [&](Extent extent, int64_t number) { return extent.at(values) == number; };
  for (size_t i = 0; !is_exact() && i < rules_.size(); ++i) {
    if (!all_extents(rules_[i], inputs[i], agrees)) return i;
  }
  return std::nullopt;
}

const Guard* InputPattern::broken_guard(const Ints& values) const {
  for (const Guard& guard : guards_) {
    if (!guard.holds_for(values.data())) return &guard;
  }
  return nullptr;
}

bool InputPattern::bind(TensorList inputs, Ints& values) const {
  return inputs.size() == rules_.size() && !read_symbols(inputs, values) &&
         broken_guard(values) == nullptr;
}

std::string InputPattern::explain(TensorList inputs,
                                  const std::function<std::string(size_t)>& name) const {
  Ints values;
  if (const std::optional<size_t> wrong = read_symbols(inputs, values)) {
    const InputRule& rule = rules_[*wrong];
    const std::string input = text("input '", name(*wrong), "'");
    if (inputs[*wrong] == nullptr) return input + " is missing";
    if (!rule.type) return input + " was left out before";
    const Type given = Tensor(inputs[*wrong]).type();
    if (given == rule.type->hinted()) {
      if (rule.value || !rule.elements.empty())
        return text("the value of ", input, " decides a shape");
    }
    return text(input, " has the wrong ", given.dtype != rule.type->dtype ? "type" : "shape",
                ": expected ", *rule.type, ", given ", given);
  }
  const Guard* guard = broken_guard(values);
  if (guard == nullptr) return "";
  return text("the inputs break the guard ", guard_text(*guard), ", which ", guard->asker,
              " recorded");
}

}  // namespace fusewright::core
