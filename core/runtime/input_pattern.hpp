// Which inputs a program serves, and what they make of its symbols.
#pragma once

#include <functional>
#include <fusewright/types.hpp>

#include "extents/symbols.hpp"

namespace fusewright::core {

using TensorList = std::span<fw_tensor* const>;

struct InputRule {
  std::optional<SymbolicType> type{};  // None if the input must be left out.
  // For an input that decides a shape: its very bytes, or its elements as extents.
  Tensor value{};
  Extents elements{};
};

class InputPattern {
public:
  InputPattern() = default;
  // `symbols` may be null. Its guards are taken as they are now.
  InputPattern(std::vector<InputRule> rules, Symbols* symbols);

  const std::vector<InputRule>& rules() const { return rules_; }
  Symbols* symbols() const { return symbols_.get(); }  // May be null.
  // Whether it serves inputs of only one shape.
  bool is_exact() const { return hints_.empty(); }
  // Whether it serves the inputs; if so, `values` has those of the symbols. Once that has room for
  // them, nothing is allocated.
  bool bind(TensorList inputs, Ints& values) const;
  // Why `bind` says no. `name` gives that of an input.
  std::string explain(TensorList inputs, const std::function<std::string(size_t)>& name) const;

private:
  // The first input that breaks its rule, if any.
  std::optional<size_t> read_symbols(TensorList inputs, Ints& values) const;
  const Guard* broken_guard(const Ints& values) const;

  SymbolsRef symbols_;
  std::vector<InputRule> rules_;
  std::vector<Guard> guards_;
  Ints hints_;
};

}  // namespace fusewright::core
