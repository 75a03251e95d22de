// Random operators. The primitive Random is a pure function of a seed and a step, so each use of
// it gets a seed of its own, and the step is a number that the session changes for every run.
#include <bit>

#include "codes.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

Value run_counter(Graph graph) {
  const size_t count = graph.input_count();
  if (count > 0 && graph.input(count - 1).name() == FW_RUN_COUNTER) return graph.input(count - 1);
  return graph.add_input(FW_RUN_COUNTER, Type{DType::Int64, {}});
}

// FNV-1a, since a seed must mean the same in every build.
int64_t stable_hash(const std::string& bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
  return static_cast<int64_t>(hash);
}

// `op` is Random or StandardNormal. Half types get float32 noise.
Value draw_noise(Call& call, const char* op, DType dtype, const Extents& shape) {
  const Graph graph = call.graph();
  const Value counter = run_counter(graph);
  // The count tells apart the copies of one node, in a function or an unrolled loop.
  const auto stated = std::bit_cast<int64_t>(call.get_float("seed", 0));
  const int64_t seed = stable_hash(text(stated, ' ', counter.use_count(), ' ', call.output_name()));
  // A seed is part of a kernel's code, and a constant is not, so the kernel cache still serves.
  const Value step = call.has("seed") ? counter : counter + int_constant(graph, call.entropy());
  const DType wide = dtype == DType::Float64 ? dtype : DType::Float32;
  return graph.add(op, {step}, {{"dtype", wide}, {"shape", shape}, {"seed", seed}});
}

DType stated_dtype(Call& call, DType fallback) {
  return call.has("dtype") ? dtype_of_code(call.get_int("dtype")) : fallback;
}

SymbolicType type_of_noise(Call& call) {
  const SymbolicType usual = call.op().ends_with("Like")
                                 ? call.input(0).symbolic_type()
                                 : SymbolicType{DType::Float32, to_extents(call.get_ints("shape"))};
  const DType dtype = stated_dtype(call, usual.dtype);
  if (!is_float(dtype)) fail("the result must have a float type, not ", dtype);
  return {dtype, usual.shape};
}

Results random_uniform(Call& call) {
  const auto [dtype, shape] = type_of_noise(call);
  const double low = call.get_float("low", 0);
  const double range = call.get_float("high", 1) - low;
  return cast(draw_noise(call, "Random", dtype, shape) * range + low, dtype);
}

Results random_normal(Call& call) {
  const auto [dtype, shape] = type_of_noise(call);
  const Value noise = draw_noise(call, "StandardNormal", dtype, shape);
  return cast(noise * call.get_float("scale", 1) + call.get_float("mean", 0), dtype);
}

Results bernoulli(Call& call) {
  const Value chances = widened(call.float_input(0));
  const Value noise = draw_noise(call, "Random", chances.dtype(), chances.extents());
  return cast(apply("Less", noise, chances), stated_dtype(call, call.input(0).dtype()));
}

// A point is drawn on a line that the classes share by their weights, and its class is the number
// of classes that end at or before it. In float32, the rare classes of a long line would vanish.
Results multinomial(Call& call) {
  const Value logits = cast(call.float_input(0), DType::Float64);
  expect_rank(logits, 2, 2);
  if (!holds(logits.extent(1) >= 1)) fail("there is no class to choose");
  const DType dtype = stated_dtype(call, DType::Int32);
  if (!is_integer(dtype)) fail("the result must have an integer type, not ", dtype);
  const Value weights = apply("Exp", logits - reduce("max", logits, {1}, true));
  const Value ends = call.graph().add("Scan", {weights}, {{"kind", "sum"}, {"axis", 1}});
  const Extents shape{logits.extent(0), call.get_int("sample_size", 1)};
  const Value points = draw_noise(call, "Random", DType::Float64, shape) *
                       slice_axis(ends, 1, logits.extent(1) - 1, 1);
  const Value passed = apply("LessEqual", insert_axis(ends, 1), insert_axis(points, 2));
  return reduce("sum", cast(passed, dtype), {2}, false);
}

// 0 unless it is training.
double dropout_ratio(Call& call) {
  call.ignore(call.opset() < 12 ? "ratio" : "seed");
  if (call.opset() < 12) return 0;
  const bool is_given = static_cast<bool>(call.item(1));
  if (!call.item(2) || !call.known_truth(call.item(2))) return 0;
  const std::vector<double> ratio = is_given ? call.known_floats(1) : std::vector{0.5};
  expect_count(ratio.size(), 1, "ratio");
  if (ratio[0] >= 0 && ratio[0] < 1) return ratio[0];
  fail("the ratio must be at least 0 and below 1, not ", ratio[0]);
}

Results dropout(Call& call) {
  const Value x = call.input(0);
  if (const double ratio = dropout_ratio(call); ratio > 0) {
    const Value noise = draw_noise(call, "Random", DType::Float32, x.extents());
    const Attrs attrs{{"keep_prob", 1 - ratio}};
    const Node kept = call.graph().add_node("GkDropout", {x, noise}, attrs);
    return Values{kept.output(0), cast(kept.output(1), DType::Bool)};
  }
  if (!call.wants_output(1)) return x;
  const DType mask_type = call.opset() < 10 ? x.dtype() : DType::Bool;
  return Values{x, broadcast(int_constant(call.graph(), 1, mask_type), x.extents())};
}

}  // namespace

Family noise_family() {
  return {"Random numbers",
          {
              {"Bernoulli", 15, bernoulli},
              {"Dropout", 7, dropout, "Known: `training_mode`, and `ratio` if that is true."},
              {"Multinomial", 7, multinomial},
              {"RandomNormal", 1, random_normal},
              {"RandomNormalLike", 1, random_normal},
              {"RandomUniform", 1, random_uniform},
              {"RandomUniformLike", 1, random_uniform},
          }};
}

}  // namespace fusewright::onnx
