#include "saving/region.hpp"

#include <algorithm>

namespace fusewright::core {
namespace {

constexpr size_t kMostMendings = 4;

}  // namespace

Region::Region(const Space& space, Ints witness, InputPattern pattern)
    : space_(&space),
      witness_(std::move(witness)),
      pattern_(std::move(pattern)),
      symbols_(witness_.size()),
      is_fixed_(witness_.size()),
      is_baked_(witness_.size()) {
  if (Symbols* symbols = pattern_.symbols()) {
    guards_ = symbols->guards();
    for (size_t i = 0; i < symbols->count(); ++i) values_.push_back(symbols->symbol(i).hint());
  }
  for (size_t v = 0; v < witness_.size(); ++v) {
    for (const NumberPlace& place : space.variables[v].places) {
      const InputRule& rule = pattern_.rules().at(place.input);
      const bool is_whole_value = place.is_element && rule.value;
      const Extents& extents = place.is_element ? rule.elements : rule.type->shape;
      if (!is_whole_value && extents.empty()) continue;
      const int64_t symbol = is_whole_value ? -1 : fw_extent_symbol(extents[place.index].c());
      if (symbol >= 0) {
        symbols_[v].push_back(symbol);
      } else {
        is_fixed_[v] = true;
        if (is_whole_value || witness_[v] >= FW_LEAST_SYMBOL) is_baked_[v] = true;
      }
    }
  }
}

const Ints& Region::symbols_at(const Ints& point) const {
  for (size_t v = 0; v < point.size(); ++v) {
    for (const size_t symbol : symbols_[v]) values_[symbol] = point[v];
  }
  return values_;
}

bool Region::contains(const Ints& point) const {
  for (size_t v = 0; v < point.size(); ++v) {
    if (is_fixed_[v] ? point[v] != witness_[v] : !symbols_[v].empty() && point[v] < FW_LEAST_SYMBOL)
      return false;
  }
  const int64_t* values = symbols_at(point).data();
  return std::ranges::all_of(guards_, [&](const Guard& guard) { return guard.holds_for(values); });
}

bool Region::depends_on(size_t variable) const {
  return is_fixed_[variable] || !symbols_[variable].empty();
}

const Guard* Region::pin_of(size_t variable) const {
  Ints far = witness_;
  far[variable] = 4 * far[variable] + 1;
  const int64_t* values = symbols_at(far).data();
  const auto found = std::ranges::find_if(
      guards_, [&](const Guard& guard) { return guard.pins && !guard.holds_for(values); });
  return found != guards_.end() ? &*found : nullptr;
}

bool Region::unites(size_t a, size_t b) const {
  if (symbols_[a].empty() || symbols_[b].empty()) return false;
  const Extent first = pattern_.symbols()->symbol(symbols_[a][0]);
  return !first.number() && first == pattern_.symbols()->symbol(symbols_[b][0]);
}

// The least value at which the difference has left the sign that it starts with. Guards are mostly
// monotonic, and the search tries other values besides.
std::optional<int64_t> Region::crossing(const Guard& guard, Ints point, size_t variable) const {
  if (symbols_[variable].empty()) return std::nullopt;
  const auto sign_at = [&](int64_t value) {
    point[variable] = value;
    return fw_extent_evaluate(guard.difference, symbols_at(point).data()) <=> 0;
  };
  int64_t low = space_->variables[variable].least;
  int64_t high = space_->variables[variable].most;
  const auto first = sign_at(low);
  if (sign_at(high) == first) return std::nullopt;
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (sign_at(middle) == first ? low : high) = middle;
  }
  return high;
}

Ints Region::turning_points(size_t variable) const {
  Ints values;
  for (const Guard& guard : guards_) {
    if (const std::optional<int64_t> at = crossing(guard, witness_, variable))
      values.insert(values.end(), {*at, *at - 1, *at + 1});
  }
  return values;
}

void Region::mend(const Ints& point, std::vector<bool> is_held, size_t first_guard,
                  std::vector<Ints>& found) const {
  for (size_t g = first_guard; g < guards_.size(); ++g) {
    const Guard& guard = guards_[g];
    if (guard.holds_for(symbols_at(point).data())) continue;
    const size_t known = found.size();
    for (size_t v = point.size(); v-- > 0 && found.size() < kMostMendings;) {
      const std::optional<int64_t> at = is_held[v] ? std::nullopt : crossing(guard, point, v);
      if (!at) continue;
      Ints other = point;
      other[v] = *at;
      if (!guard.holds_for(symbols_at(other).data())) --other[v];
      if (!guard.holds_for(symbols_at(other).data())) continue;
      is_held[v] = true;
      mend(other, is_held, g + 1, found);
      is_held[v] = false;
    }
    if (found.size() > known) return;
  }
  found.push_back(point);
}

std::vector<Ints> Region::mended(const Ints& point, size_t moved) const {
  std::vector<bool> is_held(point.size());
  is_held[moved] = true;
  std::vector<Ints> found;
  mend(point, is_held, 0, found);
  return found;
}

}  // namespace fusewright::core
