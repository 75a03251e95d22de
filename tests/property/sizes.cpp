#include "sizes.hpp"

namespace property {
namespace {

constexpr int kSizesTried = 7;
constexpr int64_t kMostElements = 400'000;

int64_t other_size(Random& random, int64_t hint) {
  switch (random.below(6)) {
    case 0: return random.pick({2, 3, 5, 7, 13, 17, 31, 67, 131});
    case 1: return hint + random.pick({-1, 1, 2, 8});
    case 2: return hint * random.pick({2, 3, 8});
    case 3: return random.pick({2, 4, 6, 8, 12, 16, 24, 48, 96});
    case 4: return random.pick({0, 1, 1, 2, 2, 3});
    default: return hint;
  }
}

}  // namespace

std::vector<std::vector<std::optional<fw::Type>>> sizes_to_try(fw::Graph graph) {
  const fw::Shape declared = graph.input(0).hinted_type().shape;
  const fw::Ints hints(declared.begin() + 1, declared.end());
  Random random(graph.labels().get_int("seed", 0));
  std::vector<std::vector<std::optional<fw::Type>>> sizes(kSizesTried);
  for (auto& types : sizes) {
    fw::Ints symbols = hints;
    if (&types != &sizes.front()) {
      for (int64_t& value : symbols) value = other_size(random, value);
      if (random.percent(20)) symbols.assign(symbols.size(), symbols.front());
    }
    for (const fw::Value input : graph.inputs()) {
      fw::Type& type = types.emplace_back(fw::Type{input.dtype(), {}}).value();
      for (const fw::Extent extent : input.extents()) type.shape.push_back(extent.at(symbols));
    }
  }
  return sizes;
}

bool is_too_large(fw::Graph graph) {
  const auto is_large = [](fw::Value value) { return value.elements() > kMostElements; };
  return std::ranges::any_of(graph.inputs(), is_large) ||
         std::ranges::any_of(graph.nodes(), is_large, [](fw::Node node) { return node.output(); });
}

}  // namespace property
