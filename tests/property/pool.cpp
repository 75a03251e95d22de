#include "pool.hpp"

#include <numeric>

#include "sizes.hpp"

namespace property {
namespace {

bool broadcasts_with(const fw::Extents& a, const fw::Extents& b) {
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const fw::Extent x = a[a.size() - i];
    const fw::Extent y = b[b.size() - i];
    if (x != y && x != 1 && y != 1) return false;
  }
  return true;
}

}  // namespace

Pool::Pool(fw::Graph graph, uint64_t seed, bool has_free_extents)
    : graph(graph),
      random(seed),
      // Large values are slow, but only they are shared among threads.
      most_elements_(random.pick({60, 600, 600, 6000, 6000, 100000})),
      has_empty_shapes_(random.percent(10)) {
  if (random.percent(55)) usual_dtype_ = static_cast<fw::DType>(random.between(1, FW_COMPLEX128));
  if (has_free_extents) {
    fw::Extents sizes{0};
    for (int count = random.pick({1, 2, 2, 3}); count > 0; --count)
      sizes.push_back(graph.add_symbol("n", std::clamp<int64_t>(extent().hint(), 2, 257)));
    graph.add_input(kSizesInput, {fw::DType::Bool, sizes});
    symbols_.assign(sizes.begin() + 1, sizes.end());
  }
  const fw::SymbolicType type{usual_dtype_, shape()};
  values_.push_back(graph.add_input("x", type));
}

fw::DType Pool::dtype(TypeTest suits) {
  if (suits(usual_dtype_) && random.percent(50)) return usual_dtype_;
  for (;;) {
    const auto drawn = static_cast<fw::DType>(random.between(FW_BOOL, FW_COMPLEX128));
    if (suits(drawn)) return drawn;
  }
}

fw::Extent Pool::extent(int64_t most) {
  if (!symbols_.empty() && random.percent(45)) {
    const fw::Extent symbol = random.pick(symbols_);
    if (symbol.hint() <= most) return symbol;
  }
  if (has_empty_shapes_ && random.percent(15)) return 0;
  if (most_elements_ > 1000 && random.percent(40))
    return std::min<int64_t>(most, random.pick({32, 48, 64, 67, 128, 130, 257, 1000, 4099}));
  return random.pick({1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 33});
}

fw::Extents Pool::shape(int64_t least_rank) {
  for (;;) {
    fw::Extents drawn(
        std::max<int64_t>(least_rank, random.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5})));
    int64_t size = 1;  // Of the shape without its zeros, which a reduction may remove.
    for (fw::Extent& each : drawn) size *= std::max<int64_t>((each = extent()).hint(), 1);
    if (size <= most_elements_) return drawn;
  }
}

fw::Ints Pool::axes(int64_t rank) {
  fw::Ints list(rank);
  std::iota(list.begin(), list.end(), 0);
  if (rank > 0 && random.percent(30)) return {rank - 1};
  random.shuffle(list);
  list.resize(random.between(std::min<int64_t>(rank, random.percent(95) ? 1 : 0), rank));
  return list;
}

fw::Value Pool::value(TypeTest suits, int64_t least_rank) {
  const int64_t count = std::ssize(values_);
  fw::Value drawn;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const int64_t reach = std::min(count, random.pick<int64_t>({1, 1, 3, count}));
    drawn = values_[count - 1 - random.below(reach)];
    if (suits(drawn.dtype()) && drawn.rank() >= least_rank) return drawn;
  }
  if (!suits(drawn.dtype())) drawn = fw::cast(drawn, dtype(suits));
  fw::Extents lifted = drawn.extents();
  while (std::ssize(lifted) < least_rank)
    lifted.insert(lifted.begin() + random.between(0, std::ssize(lifted)), 1);
  return fw::reshape(drawn, lifted);
}

fw::Value Pool::leaf(const fw::SymbolicType& type) {
  if (!all_numbers(type.shape) || random.percent(type.elements() == 1 ? 30 : 70)) {
    const fw::Value input = graph.add_input(fw::text('x', graph.input_count()), type);
    if (random.percent(30)) values_.insert(values_.begin(), input);
    return input;
  }
  const fw::Tensor tensor = random_tensor(type.hinted(), random);
  // The numbers that algebraic rules look for.
  if (random.percent(type.elements() == 1 ? 65 : 25)) {
    const auto number = random.pick<double>({0, -0.0, 1, 1, -1, 2, 3, 4, 0.5, -0.5});
    for (int64_t i = 0; i < tensor.elements(); ++i) tensor.set_float(i, number);
  }
  return graph.constant(tensor);
}

fw::Value Pool::value_of(const fw::SymbolicType& type) {
  fw::Values found = values_;
  std::erase_if(found, [&](fw::Value each) { return each.symbolic_type() != type; });
  return !found.empty() && random.percent(60) ? random.pick(found) : leaf(type);
}

fw::Value Pool::partner(fw::DType dtype, const fw::Extents& shape) {
  fw::Values found = values_;
  const bool converts = random.percent(15);
  std::erase_if(found, [&](fw::Value each) {
    return (each.dtype() != dtype && !converts) || !broadcasts_with(each.extents(), shape);
  });
  if (!found.empty() && random.percent(55)) return fw::cast(random.pick(found), dtype);
  fw::Extents drawn = shape;
  if (random.percent(65)) {
    drawn.erase(drawn.begin(), drawn.begin() + random.between(0, std::ssize(drawn)));
    for (fw::Extent& each : drawn)
      each = random.percent(30) ? 1 : each == 1 ? random.between(1, 3) : each;
  }
  return leaf({dtype, drawn});
}

fw::Value Pool::indices(const fw::Extents& shape, fw::Extent extent) {
  const fw::DType type = random.percent(60) ? fw::DType::Int64 : dtype(fw::is_integer);
  // The extent must fit even an int8.
  const fw::Extent bound = fw::bytes_of(type) < 4 ? min(extent, 127) : extent;
  if (!all_numbers(shape) || random.percent(60)) {
    const fw::Value any = value_of({type, shape});
    return fw::apply("Rem", any, fw::extent_like(any, bound));
  }
  const int64_t end = bound.least();
  const fw::Tensor known(fw::Type{type, hints_of(shape)});
  const bool is_regular = random.percent(40);
  const int64_t first = fw::is_signed(type) ? -end : 0;
  for (int64_t i = 0; i < known.elements(); ++i)
    known.set_int(i, is_regular ? i % end : random.between(first, end - 1));
  return graph.constant(known);
}

void Pool::offer(fw::Value value) {
  int64_t size = 1;
  for (const int64_t each : value.hinted_type().shape) size *= std::max<int64_t>(each, 1);
  if (size <= 3 * most_elements_ && value.rank() <= 6) values_.push_back(value);
}

}  // namespace property
