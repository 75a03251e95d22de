// Sets of cuts. Equal sets have one number, and the operations that wait for one set form one part.
#pragma once

#include <bit>

#include "script/flow.hpp"

namespace fusewright::onnx {

class CutSets {
public:
  CutSets() { number_of({}); }

  CutSet with(CutSet set, size_t cut) {
    Bits bits = *sets_[set];
    bits.resize(std::max(bits.size(), cut / 64 + 1));
    bits[cut / 64] |= uint64_t{1} << cut % 64;
    return number_of(std::move(bits));
  }

  CutSet united(CutSet a, CutSet b) {
    if (a == b || a == 0 || b == 0) return std::max(a, b);
    Bits bits = *sets_[a];
    const Bits& others = *sets_[b];
    bits.resize(std::max(bits.size(), others.size()));
    for (size_t i = 0; i < others.size(); ++i) bits[i] |= others[i];
    return number_of(std::move(bits));
  }

  // One more than its last cut, and its size. A set sorts after its subsets by this.
  std::pair<size_t, size_t> rank(CutSet set) const {
    const Bits& bits = *sets_[set];
    size_t size = 0;
    for (const uint64_t word : bits) size += std::popcount(word);
    return {bits.empty() ? 0 : 64 * bits.size() - std::countl_zero(bits.back()), size};
  }

private:
  using Bits = std::vector<uint64_t>;

  CutSet number_of(Bits bits) {
    const auto [found, is_new] = numbers_.emplace(std::move(bits), sets_.size());
    if (is_new) sets_.push_back(&found->first);
    return found->second;
  }

  std::map<Bits, CutSet> numbers_;
  std::vector<const Bits*> sets_;
};

}  // namespace fusewright::onnx
