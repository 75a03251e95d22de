// Random graphs: every primitive, and the patterns that the passes and schedules look for.
// Each draw is a statement of its own or sits in a braced list, whose order C++ fixes.
#include <numeric>

#include "generate.hpp"
#include "pool.hpp"

namespace property {
namespace {

using fw::Extent;
using fw::Extents;
using fw::Ints;
using fw::Value;

const char* reduction_kind(Pool& pool, fw::DType dtype) {
  if (fw::is_complex(dtype)) return "sum";
  if (dtype == fw::DType::Bool) return pool.random.pick({"max", "min"});
  return pool.random.pick({"sum", "sum", "sum", "sum", "max", "max", "min", "prod"});
}

Ints draw_ints(Pool& pool, int64_t count, std::initializer_list<int64_t> choices) {
  Ints list(count);
  for (int64_t& each : list) each = pool.random.pick(choices);
  return list;
}

Extents draw_extents(Pool& pool, int64_t count, std::initializer_list<int64_t> choices) {
  return fw::to_extents(draw_ints(pool, count, choices));
}

// An operand with an axis that is not empty.
std::pair<Value, int64_t> value_and_axis(Pool& pool, TypeTest suits) {
  Value x = pool.value(suits, 1);
  const int64_t axis = pool.random.below(x.rank());
  fw::SymbolicType type = x.symbolic_type();
  if (type.shape[axis] == 0) {
    type.shape[axis] = 2;
    x = pool.value_of(type);
  }
  return {x, axis};
}

// ---- Element-wise ----

struct Family {
  TypeTest suits;
  int arity;
  std::vector<const char*> ops;
};

Value add_elementwise(Pool& pool) {
  static const std::vector<Family> families{
      {is_arithmetic, 2, {"Add", "Sub", "Mul"}},
      {is_arithmetic, 2, {"Add", "Sub", "Mul"}},
      {is_arithmetic, 2, {"Add", "Mul", "Div"}},
      {is_arithmetic, 1, {"Neg", "Abs"}},
      {is_number, 2, {"Rem", "Pow", "Div"}},
      {is_ordered, 2, {"Max", "Min", "Max", "Min", "Less", "LessEqual"}},
      {any_type, 2, {"Equal"}},
      {is_number, 1, {"Sign", "Neg"}},
      {fw::is_float, 1, {"Floor", "Ceil", "Round", "Sqrt", "Rsqrt", "Exp", "Log", "Sigmoid"}},
      {fw::is_float,
       1,
       {"Expm1", "Log1p", "Erf", "Erfc", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh",
        "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"}},
      {fw::is_float, 2, {"Atan2", "Pow", "Sub", "Mul"}},
      {has_bits, 2, {"And", "Or", "Xor"}},
      {has_bits, 1, {"Not"}},
      {fw::is_integer, 2, {"ShiftLeft", "ShiftRight"}},
      {is_wide_float, 2, {"Complex"}},
      {fw::is_complex, 1, {"Real", "Imag"}},
  };
  // Rare families would otherwise fill every graph with casts to their types.
  const fw::DType recent = pool.values().back().dtype();
  Family family = pool.random.pick(families);
  while (!family.suits(recent) && pool.random.percent(80)) family = pool.random.pick(families);
  fw::Values operands{pool.value(family.suits)};
  if (family.arity == 2)
    operands.push_back(pool.partner(operands[0].dtype(), operands[0].extents()));
  if (pool.random.percent(30)) std::ranges::reverse(operands);
  return pool.graph.add(pool.random.pick(family.ops), operands);
}

Value add_select(Pool& pool) {
  const Value a = pool.value(any_type);
  const Value b = pool.partner(a.dtype(), a.extents());
  const Extents shape = fw::apply("Equal", a, b).extents();
  const bool compares = is_ordered(a.dtype()) && pool.random.percent(40);
  return fw::select(compares ? fw::apply("Less", a, b) : pool.partner(fw::DType::Bool, shape), a,
                    b);
}

Value add_cast(Pool& pool) {
  const bool keeps_bits = pool.random.percent(15);
  const Value x = pool.value(keeps_bits ? is_number : any_type);
  fw::DType to = pool.dtype(pool.random.percent(40) ? fw::is_float : any_type);
  while (keeps_bits && (!is_number(to) || fw::bytes_of(to) != fw::bytes_of(x.dtype())))
    to = pool.dtype(is_number);
  return pool.graph.add(keeps_bits ? "BitCast" : "Cast", {x}, {{"to", to}});
}

Value add_source(Pool& pool) {
  const Value like = pool.value(any_type, 1);
  if (!like.extent(0).number() && pool.random.percent(40))
    return fw::cast(pool.graph.extent_value(like.extent(0) - 3), pool.dtype(is_ordered));
  if (pool.random.percent(60)) {
    return pool.graph.add("Iota", {},
                          {{"dtype", pool.dtype(is_ordered)},
                           {"shape", like.extents()},
                           {"axis", pool.random.below(like.rank())}});
  }
  fw::Values step;
  if (pool.random.percent(50)) step.push_back(pool.value_of({fw::DType::Int64, {}}));
  return pool.graph.add("Random", step,
                        {{"dtype", pool.dtype(is_wide_float)},
                         {"shape", like.extents()},
                         {"seed", pool.random.below(3)}});
}

// ---- Movement ----

Value add_reshape(Pool& pool) {
  const Value x = pool.value(any_type);
  Extents shape = x.extents();
  for (int64_t edits = pool.random.between(1, 3); edits > 0; --edits) {
    const int64_t at = pool.random.between(0, std::ssize(shape));
    if (at + 1 < std::ssize(shape) && pool.random.percent(60)) {
      shape[at] *= shape[at + 1];
      shape.erase(shape.begin() + at + 1);
    } else {
      int64_t factor =
          at < std::ssize(shape) ? std::gcd(shape[at].hint(), pool.random.between(2, 12)) : 1;
      // A guard on divisibility rules most other sizes out, so it is kept rare.
      if (factor > 1 && !shape[at].divided_by(factor) && pool.random.percent(70)) factor = 1;
      if (factor > 1) shape[at] = floor_div(shape[at], factor);
      shape.insert(shape.begin() + at, factor);
    }
  }
  if (pool.random.percent(25)) pool.random.shuffle(shape);
  return pool.graph.add("Reshape", {x}, {{"shape", shape}});
}

Value add_transpose(Pool& pool) {
  const Value x = pool.value(any_type, 2);
  Ints perm(x.rank());
  std::iota(perm.begin(), perm.end(), 0);
  pool.random.shuffle(perm);
  return fw::transpose(x, perm);
}

Value add_broadcast(Pool& pool) {
  const Value x = pool.value(any_type);
  Extents shape = x.extents();
  if (pool.random.percent(50)) shape.insert(shape.begin(), 1);
  for (Extent& extent : shape) extent = extent == 1 ? pool.extent(70) : extent;
  return pool.graph.add("Broadcast", {x}, {{"shape", shape}});
}

Value add_slice(Pool& pool) {
  const Value x = pool.value(any_type, 1);
  Extents shape = x.extents();
  Extents starts(x.rank());
  Ints steps(x.rank(), 1);
  for (const int64_t axis : pool.axes(x.rank())) {
    const Extent extent = shape[axis];
    if (extent == 0) continue;
    const int64_t step = steps[axis] = pool.random.pick({1, 1, 1, 2, 3, -1, -1, -2});
    Extent skipped = pool.random.percent(40) ? 0 : pool.random.below(extent.least());
    if (!extent.number() && pool.random.percent(25))
      skipped = pool.random.pick({extent - 1, floor_div(extent, 2), max(extent - 4, 0)});
    const Extent most = floor_div(extent - 1 - skipped, std::abs(step)) + 1;
    starts[axis] = step > 0 ? skipped : extent - 1 - skipped;
    shape[axis] = pool.random.percent(60) ? most : min(most, pool.random.between(1, most.hint()));
  }
  return pool.graph.add("Slice", {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
}

Value add_pad(Pool& pool) {
  const Value x = pool.value(any_type, 1);
  Extents low = draw_extents(pool, x.rank(), {0, 0, 0, 1, 3});
  Extents high = draw_extents(pool, x.rank(), {0, 0, 0, 1, 2});
  if (!x.extent(-1).number() && pool.random.percent(30)) high.back() = floor_mod(-x.extent(-1), 4);
  if (!x.extent(0).number() && pool.random.percent(20)) low.front() = pool.extent(9);
  return pool.graph.add("Pad", {x, pool.value_of({x.dtype(), {}})}, {{"low", low}, {"high", high}});
}

Value add_concat(Pool& pool) {
  fw::Values pieces{pool.value(any_type, 1)};
  const int64_t axis = pool.random.below(pieces[0].rank());
  for (int more = pool.random.pick({0, 1, 1, 1, 2, 2, 9}); more > 0; --more) {
    fw::SymbolicType type = pieces[0].symbolic_type();
    if (pool.random.percent(50)) type.shape[axis] = pool.random.pick({0, 1, 1, 2, 3, 8});
    if (!all_numbers(type.shape) && pool.random.percent(25)) type.shape[axis] = pool.extent(33);
    pieces.push_back(pool.value_of(type));
  }
  pool.random.shuffle(pieces);
  return pool.graph.add("Concat", pieces, {{"axis", axis}});
}

Value add_gather(Pool& pool) {
  const auto [x, axis] = value_and_axis(pool, any_type);
  const int64_t batch_dims = pool.random.percent(30) ? pool.random.between(0, axis) : 0;
  const Extents from = x.extents();
  Extents shape = draw_extents(pool, pool.random.between(0, 2), {1, 2, 3, 9});
  if (!all_numbers(from) && !shape.empty()) shape[0] = pool.extent(17);
  shape.insert(shape.begin(), from.begin(), from.begin() + batch_dims);
  return pool.graph.add("Gather", {x, pool.indices(shape, from[axis])},
                        {{"axis", axis}, {"batch_dims", batch_dims}});
}

Value add_window(Pool& pool) {
  const Value x = pool.value(any_type, 1);
  const int64_t count = pool.random.between(1, std::min<int64_t>(x.rank(), 2));
  Ints sizes = draw_ints(pool, count, {1, 2, 2, 3});
  const Ints dilations = draw_ints(pool, count, {1, 1, 1, 2});
  for (int64_t i = 0; i < count; ++i) {
    if ((sizes[i] - 1) * dilations[i] >= x.extent(i - count).hint()) sizes[i] = 1;
  }
  const Ints strides = draw_ints(pool, count, {1, 2, 3});
  const Value windows = pool.graph.add(
      "Window", {x}, {{"sizes", sizes}, {"strides", strides}, {"dilations", dilations}});
  if (pool.random.percent(30)) return windows;
  return fw::reduce(reduction_kind(pool, x.dtype()), windows, count == 1 ? Ints{-1} : Ints{-2, -1},
                    false);
}

// ---- Reductions ----

Value add_reduce(Pool& pool) {
  const Value x = pool.value(any_type);
  const Ints axes = pool.axes(x.rank());
  const bool keep_dims = pool.random.percent(60);
  const Value total = fw::reduce(reduction_kind(pool, x.dtype()), x, axes, keep_dims);
  if (!keep_dims || !is_arithmetic(x.dtype()) || pool.random.percent(50)) return total;
  pool.offer(total);
  return fw::apply(pool.random.pick({"Sub", "Mul", "Add"}), x, total);
}

Value add_accumulate(Pool& pool) {
  const Value x = pool.value(is_number, 1);
  const Ints axes = pool.axes(x.rank());
  const fw::SymbolicType type = fw::reduce("sum", x, axes, pool.random.percent(50)).symbolic_type();
  const Value start =
      pool.random.percent(50)
          ? pool.value_of(type)
          : pool.graph.add("Clean", {}, {{"dtype", type.dtype}, {"shape", type.shape}});
  return pool.graph.add("Accumulate", {start, x}, {{"axes", axes}});
}

Value add_along_axis(Pool& pool) {
  const auto [x, axis] = value_and_axis(pool, is_ordered);
  const fw::Attrs attrs{{"axis", axis}};
  const auto set_flags = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) attrs.set(name, pool.random.percent(40));
  };
  switch (pool.random.below(3)) {
    case 0:
      attrs.set("kind", pool.random.pick({"max", "min"}));
      set_flags({"keep_dims", "last"});
      return pool.graph.add("ArgReduce", {x}, attrs);
    case 1:
      attrs.set("kind", reduction_kind(pool, x.dtype()));
      set_flags({"reverse", "exclusive"});
      return pool.graph.add("Scan", {x}, attrs);
    default:
      set_flags({"descending"});
      const fw::Node sort = pool.graph.add_node("Sort", {x}, attrs);
      const size_t first = pool.random.below(2);
      if (pool.random.percent(50)) pool.offer(sort.output(1 - first));
      return sort.output(first);
  }
}

Value add_scatter(Pool& pool) {
  const Value updates = pool.value(is_ordered, 1);
  const Extents given = updates.extents();
  const auto split = given.begin() + pool.random.between(0, std::min<int64_t>(updates.rank(), 2));
  fw::SymbolicType type{updates.dtype(), Extents(split, given.end())};
  type.shape.insert(type.shape.begin(), pool.random.pick({1, 2, 5, 9}));
  if (!all_numbers(given) && pool.random.percent(40)) type.shape[0] = max(pool.extent(33), 1);
  const Value base = pool.random.percent(35)
                         ? fw::broadcast(fw::scalar_like(updates, 0), type.shape)
                         : pool.value_of(type);
  const Value indices = pool.indices(Extents(given.begin(), split), type.shape[0]);
  const char* kind = pool.random.percent(30) ? "replace" : reduction_kind(pool, type.dtype);
  return pool.graph.add("Scatter", {base, indices, updates}, {{"kind", kind}});
}

// ---- Contractions, and patterns of models ----

Value add_matmul(Pool& pool) {
  const Value x = pool.value(is_arithmetic, 2);
  Extents shape = x.extents();
  shape.resize(shape.size() - 2);
  shape.erase(shape.begin(), shape.begin() + pool.random.between(0, std::ssize(shape)));
  for (Extent& extent : shape) extent = pool.random.percent(25) ? 1 : extent;
  const Extent free_extent = pool.extent(130);
  const bool x_is_left = pool.random.percent(75);
  const Extent depth = x.extent(x_is_left ? -1 : -2);
  const bool is_transposed = pool.random.percent(30);
  shape.insert(shape.end(), {depth, free_extent});
  if (x_is_left == is_transposed) std::swap(shape.back(), shape[shape.size() - 2]);
  Value other = pool.value_of({x.dtype(), shape});
  if (is_transposed) {
    Ints perm(shape.size());
    std::iota(perm.begin(), perm.end(), 0);
    std::swap(perm.back(), perm[perm.size() - 2]);
    other = fw::transpose(other, perm);
  }
  return x_is_left ? fw::apply("MatMul", x, other) : fw::apply("MatMul", other, x);
}

Value add_conv(Pool& pool) {
  const Value x = pool.value(is_number, pool.random.pick({3, 4, 4}));
  const int64_t count = x.rank() - 2;
  const int64_t channels = x.extent(1).factor();
  const int64_t groups =
      std::gcd(channels, pool.random.pick<int64_t>({1, 1, 2, 3, channels + (channels == 0)}));
  Extents kernel = draw_extents(pool, count, {1, 1, 2, 3, 3});
  const Ints dilations = draw_ints(pool, count, {1, 1, 1, 2});
  Ints low = draw_ints(pool, count, {0, 0, 1, 1, 2, -1});
  Ints high = draw_ints(pool, count, {0, 0, 1, 1, -1});
  for (int64_t i = 0; i < count; ++i)
    high[i] =
        std::max(high[i], ((kernel[i] - 1) * dilations[i] + 1 - x.extent(i + 2) - low[i]).hint());
  const int64_t outputs = groups * (groups > 3 ? 1 : pool.random.pick({1, 2, 3, 8, 17}));
  kernel.insert(kernel.begin(), {outputs, floor_div(x.extent(1), groups)});
  const Value weights = pool.value_of({x.dtype(), kernel});
  return pool.graph.add("Conv", {x, weights},
                        {{"strides", draw_ints(pool, count, {1, 1, 2})},
                         {"input_dilations", draw_ints(pool, count, {1, 1, 1, 1, 2})},
                         {"dilations", dilations},
                         {"low", low},
                         {"high", high},
                         {"groups", groups}});
}

Value softmax_along(Value x, const Ints& axes) {
  const Value e = fw::apply("Exp", x - fw::reduce("max", x, axes, true));
  return e / fw::reduce("sum", e, axes, true);
}

Value add_normalisation(Pool& pool) {
  const Value x = pool.value(fw::is_float, 1);
  const Ints axes = pool.axes(x.rank());
  if (pool.random.percent(40)) return softmax_along(x, axes);
  const Value total = fw::reduce("sum", x, axes, true);
  const Extent elements = max(product_of(x.extents()), 1);
  const Value length =
      fw::extent_like(x, elements.divided_by(product_of(total.extents())).value_or(1));
  const Value centred = pool.random.percent(50) ? x - total / length : x;
  const Value squares = fw::reduce("sum", centred * centred, axes, true);
  return centred * fw::apply("Rsqrt", squares / length + 0.125);
}

Value add_attention(Pool& pool) {
  const Value queries = pool.value(fw::is_float, 2);
  fw::SymbolicType keys = queries.symbolic_type();
  const size_t rows = keys.shape.size() - 2;
  keys.shape[rows] = pool.extent(70);
  fw::SymbolicType transposed = keys;
  std::swap(transposed.shape[rows], transposed.shape.back());
  const Value scores = fw::apply("MatMul", queries, pool.value_of(transposed)) * 0.125;
  if (scores.hinted_type().elements() > 300000) return queries;
  const Value weights = softmax_along(scores, {-1});
  return fw::apply("MatMul", weights, pool.value_of(keys));
}

Value add_step(Pool& pool) {
  struct Step {
    Value (*add)(Pool&);
    int weight;
  };
  static constexpr Step kSteps[] = {
      {add_elementwise, 36}, {add_select, 3},     {add_cast, 6},          {add_source, 2},
      {add_reshape, 6},      {add_transpose, 6},  {add_broadcast, 3},     {add_slice, 4},
      {add_pad, 2},          {add_concat, 3},     {add_gather, 3},        {add_window, 2},
      {add_reduce, 10},      {add_accumulate, 1}, {add_along_axis, 3},    {add_scatter, 2},
      {add_matmul, 4},       {add_conv, 2},       {add_normalisation, 3}, {add_attention, 1},
  };
  for (;;) {
    const Step& step = kSteps[pool.random.below(std::ssize(kSteps))];
    if (pool.random.below(kSteps[0].weight) < step.weight) return step.add(pool);
  }
}

void add_outputs(Pool& pool) {
  fw::Values unwritten = pool.graph.inputs();
  const fw::Values values = pool.values();
  for (const Value value : values) {
    const bool is_end = value.use_count() == 0 && value.producer();
    if (value != values.back() && !pool.random.percent(is_end ? 70 : 12)) continue;
    pool.random.shuffle(unwritten);
    const auto target = std::ranges::find(unwritten, value.symbolic_type(), &Value::symbolic_type);
    std::optional<size_t> updates;
    if (target != unwritten.end() && pool.random.percent(35)) {
      updates = target->index();
      unwritten.erase(target);
    }
    for (int copies = pool.random.percent(4) ? 2 : 1; copies > 0; --copies) {
      pool.graph.add_output(fw::text('y', pool.graph.output_count()), value, updates);
      updates.reset();
    }
  }
}

}  // namespace

fw::OwnedGraph random_graph(const fw::Host& host, uint64_t seed, bool has_free_extents) {
  fw::OwnedGraph graph(host.handle());
  graph.labels().set("seed", seed);
  Pool pool(graph, seed, has_free_extents);
  for (int steps = pool.random.pick({2, 4, 6, 9, 14, 24}); steps > 0; --steps)
    pool.offer(add_step(pool));
  add_outputs(pool);
  graph.remove_dead();
  for (const fw::Node node : graph.nodes()) {
    if (node.op() != "Constant" && pool.random.percent(1)) node.labels().set("skip", true);
  }
  return graph;
}

}  // namespace property
