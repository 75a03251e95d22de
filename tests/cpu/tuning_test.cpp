// Which schedule wins is a matter of timing, so these test only what holds whichever does.
#include <fusewright/build.hpp>

#include "support.hpp"

namespace fusewright::test {
namespace {

OwnedGraph wide_convolution(std::optional<int64_t> batch) {
  OwnedGraph graph = parse("");
  const Extent images = batch ? Extent(*batch) : graph.add_symbol("batch", 2);
  const Value x = graph.add_input("x", SymbolicType{DType::Float32, {images, 32, 10, 10}});
  const Value w = graph.constant(random_tensor({DType::Float32, {64, 32, 3, 3}}));
  graph.add_output("y", graph.add("Conv", {x, w}, {{"low", Ints{1, 1}}, {"high", Ints{1, 1}}}));
  return graph;
}

Pipeline tuning(const std::string& more = "") {
  return pipeline("backend: {name: cpu, tune: true}\npasses: [cluster]\n" + more);
}

std::string schedule_under(const Pipeline& pipeline) {
  const Program program(pipeline, wide_convolution(2));
  return program.report(program.plan().nodes("Fused").at(0)).get_string("schedule");
}

TEST(Tuning, KeepsItsVerdictsAndUsesThemOnlyWhileItIsOn) {
  const Scratch cache;
  const auto cached = [&](const Pipeline& pipeline) {
    pipeline.set("cache_directory", cache.path());
    return schedule_under(pipeline);
  };
  const std::string usual = cached(pipeline("backend: cpu\npasses: [cluster]"));
  const std::string tuned = cached(tuning());
  EXPECT_NE(tuned.find("x its price"), std::string::npos) << tuned;
  EXPECT_EQ(cached(tuning()), tuned);
  EXPECT_EQ(cached(pipeline("backend: cpu\npasses: [cluster]")), usual);
  EXPECT_EQ(cached(tuning("deterministic: true")).find("tuned"), std::string::npos);
}

TEST(Tuning, GivesAProgramThatIsRightAtOtherSizesToo) {
  const Session session(tuning(), Model(wide_convolution(std::nullopt)));
  for (const int64_t batch : {2, 3}) {
    const OwnedGraph fixed = wide_convolution(batch);
    const Tensors inputs = random_inputs(fixed);
    EXPECT_TRUE(close(session.run(inputs), interpret(fixed, inputs), 1e-4)) << batch;
  }
}

}  // namespace
}  // namespace fusewright::test
