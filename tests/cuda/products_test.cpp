// Products on tensor cores and of few rows: what they read, and what the emulator finds in them.
#include "cases.hpp"

namespace fusewright::test {
namespace {

// The inputs whose names start with `w` become constants.
OwnedGraph with_weights(const std::string& fwir) {
  const OwnedGraph given = parse(fwir);
  OwnedGraph graph(given.host());
  std::unordered_map<Value, Value> copies;
  for (const Value input : given.inputs()) {
    if (!input.name().starts_with('w')) {
      copies[input] = graph.add_input(input.name(), input.symbolic_type());
      continue;
    }
    const Tensor weights = random_tensor(input.type(), copies.size());
    for (int64_t i = 0; is_integer(input.dtype()) && i < weights.elements(); ++i)
      weights.data<uint8_t>()[i] = i * i / 7;
    copies[input] = graph.constant(weights);
  }
  for (const Node node : given.nodes()) {
    Values operands = node.inputs();
    for (Value& operand : operands) operand = copies.at(operand);
    copies[node.output()] = graph.add_node(node.op(), operands, node.attrs()).output();
  }
  graph.add_output("y", copies.at(given.output(0)));
  return graph;
}

::testing::AssertionResult finds(const char* edit, const char* name, const char* words) {
  return fails_with([&] { is_right_after(edit, name) ? void() : fail("a wrong result"); }, words);
}

TEST(TensorCores, AMissingWaitIsFound) {
  EXPECT_TRUE(finds("/^ *wait_for_copies<Stages/d", "tensor_product", "not been waited for"));
  EXPECT_TRUE(finds("s/wait_for_copies<Stages - 2>/wait_for_copies<Stages - 1>/", "tensor_product",
                    "not been waited for"));
}

TEST(TensorCores, EachMissingBarrierIsFound) {
  for (const char* barrier : {"Between steps", "Before parking", "After parking", "After joining"})
    EXPECT_TRUE(finds(text('/', barrier, "/d").c_str(), "tensor_product_in_parts", "")) << barrier;
}

TEST(TensorCores, OperandsMeetNoBankConflictThanksToTheSwizzle) {
  // One tile, as deep as it is asked to be: only the epilogue's conflicts do not grow with that.
  const auto conflicts = [](int depth, const Settings& settings = {}) {
    return counted(parse(text("input a: float16[32, ", depth, "]\ninput b: float16[", depth,
                              ", 32]\ny = MatMul(a, b)\noutput y")),
                   settings)
        .bank_conflicts;
  };
  const int64_t shallow = conflicts(128);
  EXPECT_EQ(conflicts(384), shallow);
  const Scratch scratch;
  EXPECT_GT(conflicts(128, edited(scratch, "s/byte ^ swizzle/byte/")), shallow + 100);
}

TEST(TensorCores, WeightsOfAnOddWidthAreCopiedInWholeSectors) {
  const Counted run = counted(with_weights(
      "input a: float16[16, 256]\ninput w: float16[256, 31]\ny = MatMul(a, w)\noutput y"));
  EXPECT_EQ(run.schedule, "tensor cores");
  EXPECT_FALSE(has(run.code, "terms"));
  EXPECT_LE(run.global_bytes, 2 * (16 + 31) * 256 + 16 * 96);
}

TEST(TensorCores, PartsAreJoinedInAFixedOrder) {
  const OwnedGraph graph = graph_of("tensor_product_in_parts");
  const Program program(emulated(), graph);
  const Tensors inputs = random_inputs(graph);
  EXPECT_TRUE(close(program.run(inputs), program.run(inputs), 0));
}

TEST(TensorCores, TakeFloat32OnlyWhenAsked) {
  for (const char* name : {"matmul", "convolution"}) {
    const OwnedGraph graph = graph_of(name);
    const Program program(emulated({{"backend.tf32", "true"}}), graph);
    const Tensors inputs = random_inputs(graph);
    EXPECT_EQ(all_of(program, "schedule"), "tensor cores");
    EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs), 2e-3));
    EXPECT_FALSE(close(program.run(inputs), interpret(graph, inputs), 1e-5));
  }
}

TEST(Products, EachScheduleCanBeTurnedOff) {
  const auto without = [](const char* option, const char* name, const char* fact = "schedule") {
    return all_of(Program(emulated({{text("backend.", option), "false"}}), graph_of(name)), fact);
  };
  EXPECT_EQ(without("tensor_cores", "tensor_product"), "tiled matmul");
  EXPECT_EQ(without("split_k", "tensor_product_in_parts"), "tensor cores");
  EXPECT_EQ(without("few_rows", "few_rows"), "tensor cores in parts");
  EXPECT_NE(without("channels_last", "tensor_convolution", "code"),
            without("graphs", "tensor_convolution", "code"));
}

constexpr const char* four_bits = R"(
  input w: uint8[24, 16, 16, 1]
  input w_scales: float32[24, 16, 1]
  shifts = Constant() {value: uint8[2] (0, 4)}
  mask = Constant() {value: uint8[] (15)}
  zero = Constant() {value: float32[] (8)}
  shifted = ShiftRight(w, shifts)
  codes = And(shifted, mask)
  blocks = Reshape(codes) {shape: [24, 16, 32]}
  wide = Cast(blocks) {to: float32}
  centred = Sub(wide, zero)
  scaled = Mul(centred, w_scales)
  rows = Reshape(scaled) {shape: [24, 512]}
  unpacked = Transpose(rows) {perm: [1, 0]}
  y = MatMul(x, unpacked)
  output y)";

TEST(FewRows, UnpackFourBitsAsTheyRead) {
  for (const int rows : {1, 3}) {
    const Counted run = counted(with_weights(text("input x: float32[", rows, ", 512]", four_bits)));
    EXPECT_EQ(run.schedule, "few rows");
    EXPECT_TRUE(has(run.code, "load_lanes<4>(constant"));
    EXPECT_FALSE(has(run.code, "temporary"));
  }
}

TEST(FewRows, AreARegimeOfASymbolicExtent) {
  const Session session(emulated(),
                        Model(with_weights(text("fwir 2\ninput x: float32[n, 512]", four_bits))));
  for (const int rows : {5, 2, 8, 9, 20}) {
    const OwnedGraph pinned = with_weights(text("input x: float32[", rows, ", 512]", four_bits));
    const Tensors inputs = random_inputs(pinned);
    EXPECT_TRUE(close(session.run(inputs), interpret(pinned, inputs))) << rows;
  }
  EXPECT_EQ(session.compilations(), 2U);
}

TEST(FewRows, ReadEachWeightOnce) {
  const Counted halves = counted(with_weights(
      "input x: float16[1, 256]\ninput w: float16[256, 40]\ny = MatMul(x, w)\noutput y"));
  EXPECT_EQ(halves.schedule, "few rows");
  // Each column reads the row again, from the cache, and stores into a sector.
  EXPECT_EQ(halves.global_bytes, 40 * (512 + 512 + 32));
}

TEST(Products, OfBytesAreExact) {
  for (const int rows : {1, 19}) {
    const Counted run = counted(with_weights(text("input x: uint8[", rows, R"(, 96]
      input w: int8[96, 22]
      zero = Constant() {value: int32[] (3)}
      a = Cast(x) {to: int32}
      wide = Cast(w) {to: int32}
      b = Sub(wide, zero)
      y = MatMul(a, b)
      output y)")));
    EXPECT_EQ(run.schedule, rows == 1 ? "few rows" : "tiled matmul");
  }
}

TEST(Depthwise, ReadsItsWeightsInVectors) {
  const Counted run = counted(with_weights(R"(
    input x: float16[1, 9, 9, 16]
    input w: float16[16, 1, 3, 3]
    planes = Transpose(x) {perm: [0, 3, 1, 2]}
    filtered = Conv(planes, w) {groups: 16, low: [1, 1], high: [1, 1]}
    y = Transpose(filtered) {perm: [0, 2, 3, 1]}
    output y)"));
  EXPECT_TRUE(has(run.code, "load_lanes<8>(constant"));
  EXPECT_TRUE(has(run.code, "load_lanes<8>(in"));
}

}  // namespace
}  // namespace fusewright::test
