// Makes up small graphs that a pattern may match, and values to run them on.
#pragma once

#include <random>

#include "rewrite/rule.hpp"

namespace fusewright::core {

class Dice {
public:
  // The engine's numbers are the same everywhere, unlike those of the standard distributions.
  int64_t below(int64_t end) {
    return static_cast<int64_t>(engine_() % static_cast<uint64_t>(end));
  }
  bool one_in(int64_t count) { return below(count) == 0; }
  template <class List>
  auto pick(const List& items) {
    return *std::next(std::begin(items), below(std::ssize(items)));
  }
  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(std::ssize(items))];
  }

private:
  std::mt19937_64 engine_{1};
};

// With `specials`, many elements are zeros, infinities, NaN and the ends of the type's range.
Tensor draw_tensor(const Type& type, bool specials, Dice& dice);

// Adds the pattern to an empty graph, mostly in `dtype`, and gives its first result. `size` grows
// from 0, which gives scalars. Throws an Error where what it drew does not fit together.
Value draw_instance(const Rule& rule, Graph graph, DType dtype, int64_t size, Dice& dice);

}  // namespace fusewright::core
