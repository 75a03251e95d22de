#include <sys/stat.h>

#include <cmath>
#include <numeric>

#include "cases.hpp"

namespace fusewright::test {
namespace {

class Schedule : public ::testing::TestWithParam<std::string> {};

TEST_P(Schedule, IsChosenAndRight) {
  const OwnedGraph graph = graph_of(GetParam());
  const Program program(emulated(), graph);
  EXPECT_EQ(all_of(program, "schedule"), remark_in(GetParam(), "Schedule"));
  for (const uint64_t seed : {0, 1}) {
    const Tensors inputs = random_inputs(graph, seed);
    EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs)));
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, Schedule, ::testing::ValuesIn(names_in(CASES, ".fwir")),
                         [](const auto& info) { return info.param; });

// Every run takes its blocks in another order.
bool repeats_its_bits(const Program& program, const Tensors& inputs) {
  const Tensors first = program.run(inputs);
  for (int run = 0; run < 4; ++run) {
    if (!close(program.run(inputs), first, 0)) return false;
  }
  return true;
}

TEST(Deterministic, SumsInTwoStagesAndRepeatsItsBits) {
  for (const char* name : {"column_sum", "batch_norm", "scatter_sum"}) {
    const OwnedGraph graph = graph_of(name);
    const Tensors inputs = random_inputs(graph);
    const Program program(emulated({{"deterministic", "true"}}), graph);
    EXPECT_FALSE(has(all_of(program, "code"), "atomic")) << name;
    EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs))) << name;
    EXPECT_TRUE(repeats_its_bits(program, inputs)) << name;
    EXPECT_FALSE(repeats_its_bits(Program(emulated(), graph), inputs)) << name;
  }
}

TEST(Cooperative, OffGivesEachPhaseALaunch) {
  const Pipeline pipeline = emulated({{"backend.cooperative", "false"}});
  for (const char* name : {"normalise_by_total", "scatter_sum"}) {
    EXPECT_FALSE(has(all_of(Program(pipeline, graph_of(name)), "code"), "grid_barrier"));
    EXPECT_TRUE(matches_interpreter(pipeline, graph_of(name)));
  }
}

TEST(Float16, QuickFunctionsAreWithinOneUnitEverywhere) {
  const OwnedGraph graph = parse(
      "input x: float16[65536]\na = Exp(x)\nb = Sigmoid(x)\nc = Tanh(x)\noutput a\noutput "
      "b\noutput c");
  const Tensor x(graph.input(0).type());
  std::iota(x.data<uint16_t>(), x.data<uint16_t>() + x.elements(), 0);
  const Tensors got = Program(emulated(), graph).run({x});
  const Tensors wanted = interpret(graph, {x});
  for (size_t which = 0; which < got.size(); ++which) {
    for (int i = 0; i < 65536; ++i) {
      if (std::isnan(wanted[which].get_float(i)) && std::isnan(got[which].get_float(i))) continue;
      ASSERT_NEAR(got[which].data<uint16_t>()[i], wanted[which].data<uint16_t>()[i], 1)
          << which << ' ' << i;
    }
  }
}

TEST(AtomicSum, KeepsSubnormals) {
  const OwnedGraph graph =
      parse("input x: float32[65536]\ny = Reduce(x) {kind: sum, axes: [0]}\noutput y");
  const Program program(emulated(), graph);
  const Tensor x = tensor_of(graph.input(0).type(), std::vector<double>(65536, 0x1p-149));
  EXPECT_EQ(all_of(program, "schedule"), "clean, atomic sums");
  EXPECT_EQ(program.run({x})[0].get_float(0), 0x1p-133);
}

TEST(EmulatorFinds, NothingInCodeThatIsLeftAlone) {
  EXPECT_TRUE(is_right_after("s/no such text//", "normalise_by_total"));
}

TEST(EmulatorFinds, AMissingClean) {
  EXPECT_FALSE(is_right_after("/^  clean_.*(Argument/d", "column_sum"));
  EXPECT_FALSE(is_right_after("/^  clean_.*(Argument/d", "normalise_by_total"));
}

TEST(EmulatorFinds, AMissingBlockBarrier) {
  for (const char* name : {"rows_by_blocks", "transpose", "matmul"}) {
    EXPECT_FALSE(is_right_after("/^ *__syncthreads();/d", name)) << name;
  }
  // Only the one that keeps a fast warp from overwriting the tiles that a slow one still reads.
  EXPECT_FALSE(is_right_after("/^    __syncthreads();/{N;/\\n  }$/s/.*;//}", "matmul"));
}

TEST(EmulatorFinds, AMissingGridBarrier) {
  EXPECT_FALSE(
      is_right_after("s/^ *grid_barrier(status);/__syncthreads();/", "normalise_by_total"));
}

TEST(EmulatorFinds, StrayAccessesAndEndlessWaits) {
  const auto finds = [](const char* edit, const char* name, const char* words) {
    return fails_with([&] { is_right_after(edit, name) ? void() : fail("a wrong result"); }, words);
  };
  EXPECT_TRUE(finds("s/if (row < [0-9]*)//", "pointwise", "outside its buffers"));
  EXPECT_TRUE(finds("s/load_lanes<4>(in0/& + 1/", "pointwise", "misaligned"));
  EXPECT_TRUE(finds("s/^  __syncthreads();/if (threadIdx.x > 0)&/", "transpose", "for ever"));
}

TEST(Operands, MoreThanTheParametersHold) {
  std::string fwir;
  std::string operands;
  for (int i = 0; i < 520; ++i) {
    fwir += text("input x", i, ": int32[2]\n");
    operands += text(i > 0 ? ", x" : "x", i);
  }
  const OwnedGraph graph = parse(text(fwir, "y = Concat(", operands, ") {axis: 0}\noutput y"));
  const Program program(pipeline("backend: {name: cuda, device: emulate}"), graph);
  EXPECT_TRUE(has(all_of(program, "code"), "load(operands + 520)"));
  const Tensors inputs = random_inputs(graph);
  EXPECT_TRUE(close(program.run(inputs), interpret(graph, inputs)));
}

TEST(Indices, OutOfRangeFailsThatRunOnly) {
  const OwnedGraph graph =
      parse("input x: float32[3]\ninput i: int8[2]\ny = Gather(x, i)\noutput y");
  const Program program(emulated(), graph);
  const auto gather = [&](double index) {
    return program.run(
        {tensor_of({DType::Float32, {3}}, {5, 6, 7}), tensor_of({DType::Int8, {2}}, {0, index})});
  };
  EXPECT_TRUE(fails_with([&] { gather(-4); }, "index -4 is out of range for an axis of 3"));
  EXPECT_EQ(values_of(gather(-1)[0]), (std::vector<double>{5, 7}));
}

TEST(Indices, PastTwoToThe31AreWide) {
  const OwnedGraph graph = parse("input x: int8[3000000000]\ny = Neg(x)\noutput y");
  EXPECT_TRUE(has(all_of(Program(emulated(), graph), "code"), "typedef int64 Index"));
}

TEST(Emulator, TellsNoTime) {
  const OwnedGraph graph = graph_of("pointwise");
  const Program program(emulated(), graph);
  Tensors outputs;
  double seconds = 0;
  EXPECT_TRUE(program.report().get_bool("emulated"));
  EXPECT_TRUE(fails_with([&] { program.run(random_inputs(graph), outputs, &seconds); }, "no time"));
}

// A process such as Python's has none that the kernels could find.
TEST(Emulator, NeedsNoRuntimeOfTheLanguage) {
  const Scratch scratch;
  const std::string compiler = scratch.write("compiler", R"(#!/bin/sh
    c++ "$@" || exit
    for word; do case $word in *.so) ! grep -q __gxx_personality "$word" || exit;; esac; done)");
  chmod(compiler.c_str(), S_IRWXU);
  counted(graph_of("attention"), {{"backend.host_compiler", compiler}, {"cache_directory", ""}});
}

TEST(Options, BadOnesAreNamed) {
  const auto refuses = [](const char* key, const char* value, const char* words) {
    return fails_with([&] { Program(emulated({{key, value}}), graph_of("pointwise")); }, words);
  };
  EXPECT_TRUE(refuses("backend.device", "gpux", "`device` must be"));
  EXPECT_TRUE(refuses("backend.device", "sm_70", "older than sm_75"));
  EXPECT_TRUE(refuses("backend.host_compiler", "no-such-compiler", "cannot start"));
  EXPECT_TRUE(refuses("backend.dump", CASES "/sort.fwir/folder", "cannot write"));
}

TEST(WithoutADevice, ARunSaysSo) {
  const OwnedGraph graph = graph_of("pointwise");
  const Program program(emulated({{"backend.device", "gpu999"}}), graph);
  EXPECT_TRUE(fails_with([&] { program.run(random_inputs(graph)); }, "there is no GPU to run on"));
}

TEST(Dump, HasSourcePtxAndResourcesForEachArchitecture) {
  for (const char* architecture : {"sm_75", "sm_90"}) {
    const Scratch scratch;
    const Program program(
        emulated({{"backend.device", architecture}, {"backend.dump", scratch.path()}}),
        graph_of("transpose_half"));
    const std::set<std::string> names = names_in(scratch.path(), ".cu");
    ASSERT_EQ(names.size(), 1U);
    const std::string ptx = scratch.read(*names.begin() + ".ptx");
    EXPECT_TRUE(has(scratch.read(*names.begin() + ".cu"), "FW_KERNEL(256) tiled_transpose_"));
    EXPECT_TRUE(has(ptx, architecture) && has(ptx, "ld.global.nc.v4") && has(ptx, "st.global.v4"));
    EXPECT_TRUE(has(scratch.read(*names.begin() + ".txt"), " 0 bytes spill stores"));
  }
}

}  // namespace
}  // namespace fusewright::test
