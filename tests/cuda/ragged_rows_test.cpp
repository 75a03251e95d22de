// Vectors in rows that are not aligned.
#include "cases.hpp"

namespace fusewright::test {
namespace {

bool has_ragged_rows(const std::string& code) { return has(code, "const Index head"); }

TEST(RaggedRows, MoveInVectorsUnlessTurnedOff) {
  for (const char* name : {"ragged_softmax", "ragged_row_sums", "ragged_pointwise"}) {
    const OwnedGraph graph = graph_of(name);
    const Counted wide = counted(graph);
    const Counted narrow = counted(graph, {{"backend.ragged_rows", "false"}});
    EXPECT_TRUE(has(wide.code, "load_lanes<8>(in")) << name;
    EXPECT_FALSE(has(narrow.code, "load_lanes")) << name;
    EXPECT_EQ(wide.schedule, narrow.schedule) << name;
  }
}

// A warp that reads single halves from such a row takes three sectors for the worth of two.
TEST(RaggedRows, WasteFewSectors) {
  const OwnedGraph graph =
      parse("input x: float16[8, 50257]\ny = Reduce(x) {kind: max, axes: [1]}\noutput y");
  const double needed = 8 * 50257 * 2;
  const Counted wide = counted(graph);
  EXPECT_EQ(wide.schedule, "partial results, merge");
  EXPECT_LT(wide.global_bytes, 1.1 * needed);
  EXPECT_GT(counted(graph, {{"backend.ragged_rows", "false"}}).global_bytes, 1.35 * needed);
}

TEST(RaggedRows, ServeASymbolicLengthThatIsShorterThanItsHead) {
  const auto sums = [](const std::string& start, const std::string& length) {
    return parse(text(start, "input x: int8[17, ", length, R"(]
      wide = Cast(x) {to: int32}
      y = Reduce(wide) {kind: sum, axes: [1]}
      output y)"));
  };
  const OwnedGraph free = sums("fwir 2\nextent n = 1001\n", "n");
  EXPECT_TRUE(has(all_of(Program::symbolic(emulated(), free), "code"), "load_lanes<16>(in"));
  const Session session(emulated(), Model(free));
  for (const int length : {1001, 2, 15, 16, 17, 31, 33, 1024}) {
    const OwnedGraph pinned = sums("", text(length));
    const Tensors inputs = random_inputs(pinned);
    EXPECT_TRUE(close(session.run(inputs), interpret(pinned, inputs), 0)) << length;
  }
  EXPECT_EQ(session.compilations(), 1U);
}

TEST(RaggedRows, NeedAllOperandsToStartAlike) {
  const auto is_ragged = [](const char* other) {
    const OwnedGraph graph = parse(text("input x: float32[5, 1001]\ninput w: float32", other, R"(
      terms = Mul(x, w)
      y = Reduce(terms) {kind: sum, axes: [1]}
      output y)"));
    return has_ragged_rows(counted(graph).code);
  };
  EXPECT_TRUE(is_ragged("[5, 1001]"));
  EXPECT_FALSE(is_ragged("[1, 1001]"));
}

}  // namespace
}  // namespace fusewright::test
