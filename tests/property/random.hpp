// Random choices that are the same with every compiler and standard library.
#pragma once

#include <algorithm>
#include <fusewright/session.hpp>

namespace property {
namespace fw = fusewright;

class Random {
public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // SplitMix64.
  uint64_t bits() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }
  int64_t below(int64_t end) { return static_cast<int64_t>(bits() % end); }
  int64_t between(int64_t first, int64_t last) { return first + below(last - first + 1); }
  bool percent(int64_t chance) { return below(100) < chance; }

  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(std::ssize(items))];
  }
  template <class Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(std::ssize(items))];
  }
  template <class Item>
  void shuffle(std::vector<Item>& items) {
    for (int64_t i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

private:
  uint64_t state_;
};

// A complex tensor as pairs of floats, on a last axis of its own; any other as it is.
fw::Tensor as_real(const fw::Tensor& tensor);

// Eighths, whose sums are exact; or any numbers of moderate size; or these with edge values.
fw::Tensor random_tensor(const fw::Type& type, Random& random);

// They follow from the graph's label `seed` and each input's name, so shrinking keeps them.
fw::Tensors inputs_for(fw::Graph graph);

}  // namespace property
