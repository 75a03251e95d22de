// Each schedule is chosen for its graph, and is right at fixed sizes.
#include <cstdlib>
#include <random>

#include "cases.hpp"

namespace fusewright::test {
namespace {

TEST(Schedules, AreChosenForTheirGraphs) {
  const Pipeline pipeline = one_kernel(2, "avx2");
  for (const Case& item : cases) {
    const Program program(pipeline, graph_of(item, item.sizes));
    std::string report;
    for (const Node kernel : program.plan().nodes("Fused")) {
      const Attrs facts = program.report(kernel);
      report += facts.get_string("schedule") + '\n' + facts.get_string("code");
    }
    EXPECT_NE(report.find(item.expected), std::string::npos) << item.name << '\n' << report;
  }
}

TEST(Schedules, MatchTheInterpreter) {
  for (const Pipeline& pipeline : {one_kernel(2, "native"), one_kernel(3, "sse2")}) {
    for (const Case& item : cases) {
      EXPECT_TRUE(matches_interpreter(pipeline, graph_of(item, item.sizes), 1e-4)) << item.name;
    }
  }
}

// FUSEWRIGHT_TEST_ROUNDS makes this run for longer.
TEST(Schedules, MatchTheInterpreterAtOtherSizes) {
  const char* asked = std::getenv("FUSEWRIGHT_TEST_ROUNDS");
  std::mt19937 random(3);
  for (int round = asked != nullptr ? std::stoi(asked) : 2; round > 0; --round) {
    const auto threads = static_cast<int64_t>(1 + random() % 5);
    const Pipeline pipeline = one_kernel(threads, "native");
    for (const Case& item : cases) {
      std::array<int64_t, 3> sizes = item.sizes;
      for (int64_t& size : sizes) {
        const int64_t unit = random() % 2 == 0 ? 1 : 8;
        size = unit * static_cast<int64_t>(1 + random() % (size * 3 / 2 / unit + 1));
      }
      EXPECT_TRUE(matches_interpreter(pipeline, graph_of(item, sizes), 1e-4))
          << text(item.name, " at ", Ints(sizes.begin(), sizes.end()), " on ", threads, " threads");
    }
  }
}

TEST(Schedules, CompileForOtherProcessors) {
  for (const char* isa : {"avx512", "neon"}) {
    const Pipeline pipeline = one_kernel(2, isa);
    for (const Case& item : cases) {
      EXPECT_NO_THROW(Program(pipeline, graph_of(item, item.sizes))) << item.name << ' ' << isa;
    }
  }
}

}  // namespace
}  // namespace fusewright::test
