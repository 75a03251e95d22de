#include "price_memo.hpp"

namespace splitter {
namespace {

void append_word(std::string& key, uint64_t word) {
  key.append(reinterpret_cast<const char*>(&word), sizeof(word));
}

void append_outside_value(std::string& key, fw::Value value) {
  key += is_constant(value) ? 'c' : 'v';
  key += static_cast<char>(value.dtype());
  append_word(key, value.rank());
  for (const fw::Extent extent : value.extents())
    append_word(key, extent.number() ? extent.hint() : ~extent.hint());
}

}  // namespace

// The operators, their wiring, the operands' types, and which results leave the kernel.
std::string PriceMemo::structure_of(const fw::Nodes& nodes) {
  std::string key;
  fw::Values outside;
  std::vector<size_t> uses_inside(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const fw::Node node = nodes[i];
    places_[node] = i;
    key.append(node.op()).push_back('\0');
    append_word(key, node.attrs().hash());
    append_word(key, node.input_count());
    for (size_t slot = 0; slot < node.input_count(); ++slot) {
      const fw::Value operand = node.input(slot);
      const auto producer = operand.producer();
      const size_t place = producer ? places_.get(*producer) : i;
      if (place < i && nodes[place] == *producer) {
        ++uses_inside[place];
        append_word(key, place);
        continue;
      }
      const size_t ordinal = std::ranges::find(outside, operand) - outside.begin();
      append_word(key, ~ordinal);
      if (ordinal < outside.size()) continue;
      outside.push_back(operand);
      append_outside_value(key, operand);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i)
    key += nodes[i].output().use_count() > uses_inside[i] ? '+' : '-';
  return key;
}

fw::Price PriceMemo::price(const fw::Nodes& nodes) {
  const auto has_one_result = [](fw::Node node) { return node.output_count() == 1; };
  if (!std::ranges::all_of(nodes, has_one_result)) return context_.price(nodes);
  std::string key = structure_of(nodes);
  const auto known = prices_.find(key);
  if (known != prices_.end()) return known->second;
  return prices_[std::move(key)] = context_.price(nodes);
}

}  // namespace splitter
