#include <algorithm>
#include <random>

#include "support.hpp"

namespace fusewright::test {
namespace {

TEST(Folding, LeavesWeightsInTheirOwnTensor) {
  const Tensor weights = random_tensor({DType::Float32, {64 * 48}});
  const OwnedGraph graph(host().handle());
  const Value x = graph.add_input("x", {DType::Float32, {2, 64}});
  const Value rows = reshape(graph.constant(weights), {48, 64});
  graph.add_output("y", graph.add("MatMul", {x, transpose(rows, {1, 0})}));

  pipeline("passes: [simplify]").run(graph);
  EXPECT_EQ(count(graph, "Reshape"), 0U);
  ASSERT_EQ(count(graph, "Transpose"), 1U);
  EXPECT_EQ(graph.nodes("Transpose")[0].input(0).constant().id(), weights.id());
}

TEST(Folding, JoinsTransposedWeightsThatABackendCannotPackThrough) {
  const OwnedGraph graph(host().handle());
  const Value x = graph.add_input("x", {DType::Float32, {2, 64}});
  Values parts;
  for (const uint64_t seed : {1, 2})
    parts.push_back(transpose(graph.constant(random_tensor({x.dtype(), {48, 64}}, seed)), {1, 0}));
  graph.add_output("y", graph.add("MatMul", {x, graph.add("Concat", parts, {{"axis", 1}})}));

  const Pipeline passes = pipeline("passes: [simplify]");
  EXPECT_TRUE(matches_interpreter(passes, graph));
  passes.run(graph);
  EXPECT_EQ(graph.nodes().size(), 2U);
}

Value random_weights(Graph graph, const Shape& shape) {
  return graph.constant(random_tensor({DType::Float32, shape}, graph.nodes().size()));
}

TEST(SiblingProducts, MergesOnlyNarrowMatricesThatAreConstant) {
  const OwnedGraph graph(host().handle());
  const Value x = graph.add_input("x", {DType::Float32, {2, 400, 96}});
  const Values rights{random_weights(graph, {96, 4}), random_weights(graph, {96, 48}),
                      transpose(random_weights(graph, {20, 96}), {1, 0}),
                      graph.add_input("given", {DType::Float32, {96, 8}}),
                      cast(graph.constant(random_tensor({DType::Int8, {96, 8}})), DType::Float32)};
  for (const Value right : rights)
    graph.add_output(text('y', graph.output_count()), graph.add("MatMul", {x, right}));

  const Pipeline passes = pipeline("passes: [sibling_products]");
  EXPECT_TRUE(matches_interpreter(passes, graph));
  passes.run(graph);
  EXPECT_EQ(count(graph, "MatMul"), 4U);
  EXPECT_EQ(graph.output(2).producer()->input(0).shape(), (Shape{2, 400, 24}));
}

TEST(SiblingProducts, MergesOnlyConvolutionsWithTheSameWindows) {
  const OwnedGraph graph(host().handle());
  const Value x = graph.add_input("x", {DType::Float32, {1, 12, 80, 71}});
  const auto head = [&](const Shape& weights, const Ints& low) {
    graph.add_output(text('y', graph.output_count()),
                     graph.add("Conv", {x, random_weights(graph, weights)}, {{"low", low}}));
  };
  head({4, 12, 3, 3}, {1, 1});
  head({4, 12, 3, 3}, {0, 1});
  head({4, 12, 1, 3}, {1, 1});
  head({7, 12, 3, 3}, {1, 1});

  const Pipeline passes = pipeline("passes: [sibling_products]");
  EXPECT_TRUE(matches_interpreter(passes, graph));
  passes.run(graph);
  EXPECT_EQ(count(graph, "Conv"), 3U);
  EXPECT_EQ(graph.output(3).producer()->input(0).shape(), (Shape{1, 11, 79, 70}));
}

Value random_slice(Value x, std::mt19937& random) {
  Ints starts;
  Ints steps;
  Shape shape;
  for (const int64_t extent : x.dims()) {
    const int64_t step = std::array{1, 1, 1, 2, -1, -2}.at(random() % 6);
    const int64_t skipped = random() % 2 == 0 ? 0 : random() % extent;
    const int64_t most = (extent - 1 - skipped) / std::abs(step) + 1;
    starts.push_back(step > 0 ? skipped : extent - 1 - skipped);
    steps.push_back(step);
    shape.push_back(random() % 2 == 0 ? most : 1 + random() % most);
  }
  return x.graph().add("Slice", {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
}

// Keeps the rank at 3.
Value random_movement(Value x, std::mt19937& random) {
  const Graph graph = x.graph();
  const int64_t axis = random() % 3;
  const int64_t other = random() % 3;
  Shape shape = x.shape();
  Ints list{0, 1, 2};
  switch (random() % 12) {
    case 0: std::swap(list[axis], list[other]); return transpose(x, list);
    case 1:
      std::swap(shape[axis], shape[other]);
      return graph.add("Reshape", {x}, {{"shape", shape}});
    case 2: return graph.add("Concat", {x, -x}, {{"axis", axis}});
    case 3:
      list = {0, other, axis};
      return graph.add("Pad", {x, scalar_like(x, 7)}, {{"low", list}, {"high", Ints{other, 0, 0}}});
    case 4: {
      const Tensor indices(Type{DType::Int32, {1 + other}});
      for (int64_t i = 0; i <= other; ++i)
        indices.set_int(i, static_cast<int64_t>(random() % (2 * shape[axis])) - shape[axis]);
      return graph.add("Gather", {x, graph.constant(indices)}, {{"axis", axis}});
    }
    case 5:
      std::ranges::replace(shape, 1, 1 + other);
      return graph.add("Broadcast", {x}, {{"shape", shape}});
    case 6: return reduce("max", x, {axis}, true);
    case 7: shape[axis] = 1; return reshape(reduce("sum", x, {axis}, false), shape);
    case 8:
      shape[other] *= std::exchange(shape[(other + 1) % 3], 1);
      std::swap(list[axis], list[random() % 3]);
      return transpose(reshape(x, shape), list);
    default: return random_slice(x, random);
  }
}

TEST(Movement, RandomChainsKeepTheirElements) {
  const Pipeline passes = pipeline("passes: [simplify, axis_normalizer, simplify]");
  size_t removed = 0;
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    const OwnedGraph graph(host().handle());
    Value x = graph.add_input("x", {DType::Int32, {3, 4, 5}});
    for (int i = 0; i < 5; ++i) x = random_movement(x, random);
    graph.add_output("y", x);
    const Tensor input(graph.input(0).type());
    for (int64_t i = 0; i < input.elements(); ++i) input.set_int(i, 10 + i);

    const OwnedGraph simpler = graph.clone();
    passes.run(simpler);
    ASSERT_TRUE(close(interpret(simpler, {input}), interpret(graph, {input}))) << graph.print();
    removed += graph.nodes().size() - simpler.nodes().size();
  }
  EXPECT_GT(removed, 1500U);
}

// A recursive or quadratic pass would not get through this.
TEST(Scale, LongChainsAndWideFansCollapseInOneRun) {
  const OwnedGraph graph(host().handle());
  const Value x = graph.add_input("x", {DType::Float32, {2, 3}});
  Value chain = x;
  for (int i = 0; i < 20000; ++i) {
    const Value moved = transpose(transpose(chain * 1.0, {1, 0}), {1, 0});
    chain = apply("Max", moved, apply("Exp", x));
  }
  graph.add_output("y", chain);

  pipeline("passes: [simplify, cse, dead_code]").run(graph);
  EXPECT_EQ(count(graph, "Exp"), 1U);
  EXPECT_EQ(graph.nodes().size(), 20001U);
}

TEST(Scale, ANarrowingCastClimbsAWholeChain) {
  const OwnedGraph graph(host().handle());
  Value chain = graph.add_input("x", {DType::Float32, {4}});
  for (int i = 0; i < 100; ++i) chain = -chain;
  graph.add_output("y", cast(chain, DType::Float16));

  pipeline("passes: [reorder_casts]").run(graph);
  EXPECT_EQ(graph.input(0).uses().at(0).node.op(), "Cast");
}

}  // namespace
}  // namespace fusewright::test
