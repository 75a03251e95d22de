// Each schedule with symbolic extents: right at every size, and compiled only a few times.
#include <algorithm>
#include <cstdlib>
#include <random>
#include <regex>

#include "cases.hpp"

namespace {
thread_local size_t allocations = 0;
}

// A sanitiser has an operator new of its own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__clang__)
void* operator new(size_t size) {
  ++allocations;
  void* memory = std::malloc(size + 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

namespace fusewright::test {
namespace {

using Sizes = std::array<int64_t, 3>;

// The sizes of weights stay numbers.
bool is_free(const Case& item, size_t size) {
  return std::string_view(item.graph).find(text('$', size)) != std::string_view::npos &&
         !std::regex_search(item.graph, std::regex(text("weights: .*\\$", size)));
}

OwnedGraph symbolic_graph(const Case& item, const Sizes& hints) {
  std::string start = "fwir 2\n";
  std::array<std::string, 3> words;
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = is_free(item, i) ? text('s', i) : text(hints[i]);
    if (is_free(item, i)) start += text("extent ", words[i], " = ", hints[i], '\n');
  }
  return graph_of(item, start, words);
}

::testing::AssertionResult is_right(const Session& session, const Case& item, const Sizes& sizes) {
  const OwnedGraph pinned = graph_of(item, sizes);
  const Tensors inputs = random_inputs(pinned);
  const Tensors expected = interpret(pinned, inputs);
  return close(session.run(inputs), expected, 1e-4)
         << text(" in ", item.name, " at ", Ints(sizes.begin(), sizes.end()));
}

const Case& case_named(std::string_view name) {
  return *std::ranges::find(cases, name, &Case::name);
}

// Compiles at a first size, and then runs at others from `least` up.
void expect_few_programs(const Pipeline& pipeline, const Case& item, std::mt19937& random,
                         bool starts_small) {
  // Below this, the results of some convolutions have an extent of 1, and so programs of their own.
  const int64_t least =
      std::string_view(item.graph).find("low: [") != std::string_view::npos ? 5 : 2;
  const auto draw = [&](int64_t divisor) {
    Sizes sizes = item.sizes;
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (!is_free(item, i)) continue;
      const int64_t size = least + static_cast<int64_t>(random() % (sizes[i] / divisor + 2));
      sizes[i] = random() % 4 == 0 ? (size + 7) / 8 * 8 : size;
    }
    return sizes;
  };
  const Sizes first = starts_small ? draw(16) : item.sizes;
  const Session session(pipeline, Model(symbolic_graph(item, first)));
  EXPECT_TRUE(is_right(session, item, first));
  for (const int64_t divisor : {1, 1000, 4, 2}) EXPECT_TRUE(is_right(session, item, draw(divisor)));
  std::string guards;
  const auto programs = session.guards();
  for (const ExtentGuard& guard : programs.at(0))
    guards += text('\n', guard.condition, " by ", guard.asker);
  EXPECT_EQ(session.compilations(), 1) << item.name << guards;
}

// FUSEWRIGHT_TEST_ROUNDS makes this run for longer.
TEST(SymbolicSchedules, ServeAllSizesWithOneProgram) {
  const char* asked = std::getenv("FUSEWRIGHT_TEST_ROUNDS");
  std::mt19937 random(4);
  for (int round = 0; round < (asked != nullptr ? std::stoi(asked) : 2); ++round) {
    const Pipeline pipeline = one_kernel(2 + round % 3, round % 4 == 1 ? "sse2" : "native");
    for (const Case& item : cases) expect_few_programs(pipeline, item, random, round % 3 != 0);
  }
}

TEST(SymbolicSchedules, AreThoseOfFixedSizes) {
  for (const char* name : {"softmax", "fission", "transpose", "packed_matmul", "weight_gradient",
                           "attention", "winograd"}) {
    const Case& item = case_named(name);
    const Program program =
        Program::symbolic(one_kernel(2, "avx2"), symbolic_graph(item, item.sizes));
    std::string report;
    for (const Node kernel : program.plan().nodes("Fused")) {
      const Attrs facts = program.report(kernel);
      report += facts.get_string("schedule") + '\n' + facts.get_string("code");
    }
    EXPECT_NE(report.find(item.expected), std::string::npos) << name << '\n' << report;
    EXPECT_NE(report.find("s0"), std::string::npos) << name << '\n' << report;
  }
}

TEST(SymbolicSchedules, CompileForOtherProcessors) {
  for (const char* isa : {"avx512", "neon"}) {
    for (const char* name : {"softmax", "transposed_bytes", "attention"}) {
      const Case& item = case_named(name);
      EXPECT_NO_THROW(Program::symbolic(one_kernel(2, isa), symbolic_graph(item, item.sizes)))
          << name;
    }
  }
}

TEST(SymbolicSchedules, ASumThatGrowsLongGetsAProgramThatKeepsItAccurate) {
  const Session session(one_kernel(2, "native"), Model(parse(R"(fwir 2
    extent n = 10
    input x: float32[n, 16]
    y = Reduce(x) {kind: sum, axes: [0]}
    output y)")));
  for (const int64_t rows : {10, 1000, 300000, 77}) {
    const Tensor x(Type{DType::Float32, {rows, 16}});
    std::fill_n(x.data<float>(), x.elements(), 0.1F);
    EXPECT_NEAR(session.run({x})[0].get_float(5) / rows, 0.1, 2e-6) << rows;
  }
  EXPECT_EQ(session.compilations(), 2);
}

TEST(SymbolicSchedules, ReportAnIndexPastASymbolicExtent) {
  const Session session(one_kernel(2, "native"), Model(parse(R"(fwir 2
    extent n = 10
    extent m = 3
    input table: float32[n]
    input which: int64[m]
    y = Gather(table, which)
    output y)")));
  const Tensor which = tensor_of({DType::Int64, {3}}, {0, -7, 6});
  EXPECT_NO_THROW(session.run({random_tensor({DType::Float32, {7}}), which}));
  EXPECT_TRUE(fails_with([&] { session.run({random_tensor({DType::Float32, {6}}), which}); },
                         "out of range for an axis of 6 elements"));
  EXPECT_EQ(session.compilations(), 1);
}

TEST(SymbolicSchedules, AllocateNothingAtShapesAlreadyMet) {
  if (allocations == 0) GTEST_SKIP() << "this build keeps its own operator new";
  const Case& item = case_named("attention");
  const Session session(one_kernel(2, "native"), Model(symbolic_graph(item, item.sizes)));
  const std::array inputs{random_inputs(graph_of(item, Sizes{2, 9, 5})),
                          random_inputs(graph_of(item, item.sizes))};
  std::array outputs{session.run(inputs[0]), session.run(inputs[1])};
  const size_t before = allocations;
  for (const size_t i : {0, 1, 0}) session.run(inputs[i], outputs[i]);
  EXPECT_EQ(allocations, before);
}

}  // namespace
}  // namespace fusewright::test
