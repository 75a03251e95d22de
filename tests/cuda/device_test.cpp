// Tensors on a device, which here is the emulator.
#include <fusewright/device.hpp>

#include "cases.hpp"

namespace fusewright::test {
namespace {

// One step of generation: a token's row joins the cache, and the best column of its sum comes next.
constexpr const char* generation_step = R"(fwir 2
  input token: int64[1]
  input cache: float32[past, 8]
  input table: float32[8, 8]
  row = Gather(table, token)
  longer = Concat(cache, row) {axis: 0}
  total = Reduce(longer) {kind: sum, axes: [0], keep_dims: true}
  next = ArgReduce(total) {kind: max, axis: 1}
  output next
  output longer)";

class OnDevice : public ::testing::Test {
protected:
  Pipeline cuda_ = emulated();
  Device device_{cuda_};

  Tensors downloaded(const RunOperands& results) const {
    Tensors all;
    for (const RunOperand& result : results) all.push_back(result.on_device.download());
    return all;
  }

  RunOperands uploaded(const Tensors& inputs) const {
    RunOperands all;
    for (const Tensor& input : inputs) all.emplace_back(DeviceTensor(device_, input));
    return all;
  }
};

TEST_F(OnDevice, AGenerationLoopCopiesOnlyTokens) {
  const Scratch scratch;
  const Model model(host(), scratch.write("step.fwir", generation_step));
  const Session session(cuda_, model);
  const Session reference(pipeline("pin_shapes: true"), model);
  Tensors on_host{tensor_of({DType::Int64, {1}}, {3}), Tensor(Type{DType::Float32, {0, 8}}),
                  random_tensor({DType::Float32, {8, 8}})};
  RunOperands inputs = uploaded(on_host);
  inputs[0] = on_host[0];
  const CopiedBytes before = device_.copied();
  constexpr uint64_t tokens = 40;
  for (uint64_t step = 0; step < tokens; ++step) {
    RunOperands results{Tensor(Type{DType::Int64, {1}}), {}};
    run_on(session, device_, nullptr, inputs, results);
    std::ranges::copy(results, inputs.begin());
    std::ranges::copy(reference.run(on_host), on_host.begin());
    ASSERT_EQ(inputs[0].on_host.get_int(0), on_host[0].get_int(0)) << step;
  }
  EXPECT_EQ(device_.copied().to_device - before.to_device, tokens * 8);
  EXPECT_EQ(device_.copied().to_host - before.to_host, tokens * 8);
  EXPECT_LE(session.compilations(), 4U);
  EXPECT_TRUE(close({inputs[1].on_device.download()}, {on_host[1]}, 0));
}

TEST_F(OnDevice, OutputsMayBeInputsConstantsOrEmpty) {
  const OwnedGraph graph = parse(R"(
    input x: float32[5]
    input none: int8[0]
    c = Constant() {value: int32[3] (1, 2, 3)}
    y = Neg(x)
    output y
    output x
    output c
    output none)");
  const Tensors inputs = random_inputs(graph);
  RunOperands results(4);
  run_on(Program(cuda_, graph), device_, nullptr, uploaded(inputs), results);
  EXPECT_EQ(device_.copied().to_host, 0U);
  EXPECT_TRUE(close(downloaded(results), interpret(graph, inputs), 0));
}

TEST_F(OnDevice, UpdatesInPlaceAndTakesAddressesThatAreNotAlignedForVectors) {
  const OwnedGraph graph = parse(R"(
    input x: float32[64, 64]
    y = Transpose(x) {perm: [1, 0]}
    output y updates x)");
  const Program program(cuda_, graph);
  const Tensor x = random_inputs(graph)[0];
  const DeviceTensor memory(device_, Type{DType::Float32, {64 * 64 + 1}});
  for (const int offset : {0, 1}) {
    const auto state =
        DeviceTensor::wrap(device_, x.type(), static_cast<float*>(memory.address()) + offset);
    state.upload(x);
    RunOperands results{state};
    run_on(program, device_, nullptr, {state}, results);
    EXPECT_TRUE(close(downloaded(results), interpret(graph, {x}), 0)) << offset;
  }
}

// Checks a run whose first input and output share their memory. Gives the sectors that it moved.
int64_t sectors_in_place(const std::string& statements) {
  const OwnedGraph graph =
      parse("input cache: float16[4096, 64]\ninput row: float16[1, 64]\ninput at: int64[1]\n" +
            statements);
  const Pipeline counting = emulated({{"backend.count_accesses", "true"}});
  const Device device(counting);
  const Program program(counting, graph);
  Tensors inputs = random_inputs(graph);
  inputs[2] = tensor_of({DType::Int64, {1}}, {7});
  const DeviceTensor cache(device, inputs[0]);
  RunOperands results(graph.output_count());
  results[0] = cache;
  run_on(program, device, nullptr, {cache, inputs[1], inputs[2]}, results);
  Tensors got;
  for (const RunOperand& result : results) got.push_back(result.on_device.download());
  EXPECT_TRUE(close(got, interpret(graph, inputs))) << statements;
  return program.report().get_int("global_sectors");
}

TEST(ABoundCache, IsNotCopied) {
  EXPECT_LT(sectors_in_place("next = Scatter(cache, at, row)\noutput next updates cache"), 20);
  EXPECT_LT(sectors_in_place(R"(
    before = Slice(cache) {starts: [0, 0], shape: [7, 64]}
    after = Slice(cache) {starts: [8, 0], shape: [4088, 64]}
    next = Concat(before, row, after) {axis: 0}
    output next updates cache)"),
            20);
}

TEST(ABoundCache, KeepsItsOldRowsForOtherReaders) {
  for (const char* reader : {"y = Gather(cache, at)", "y = Sub(next, cache)", "y = Neg(cache)"}) {
    sectors_in_place(text("next = Scatter(cache, at, row)\n", reader,
                          "\nz = Reduce(next) {kind: max, axes: [1]}",
                          "\noutput next updates cache\noutput y\noutput z"));
  }
}

TEST_F(OnDevice, OtherBackendsGetCopiesOnTheHost) {
  const OwnedGraph graph = graph_of("pointwise");
  const Tensors inputs = random_inputs(graph);
  RunOperands results(1);
  run_on(Program(pipeline("passes: []"), graph), device_, nullptr, uploaded(inputs), results);
  EXPECT_GT(device_.copied().to_host, 0U);
  EXPECT_TRUE(close(downloaded(results), interpret(graph, inputs)));
}

TEST_F(OnDevice, ABadIndexIsReportedByTheNextSynchronisationOrRun) {
  const Program program(cuda_,
                        parse("input x: float32[3]\ninput i: int8[1]\ny = Gather(x, i)\noutput y"));
  const auto gather = [&](double index) {
    RunOperands results(1);
    run_on(program, device_, nullptr,
           uploaded({tensor_of({DType::Float32, {3}}, {5, 6, 7}),
                     tensor_of({DType::Int8, {1}}, {index})}),
           results);
    return results[0].on_device;
  };
  gather(3);
  EXPECT_TRUE(fails_with([&] { device_.synchronise(); }, "index 3 is out of range"));
  EXPECT_TRUE(fails_with([&] { gather(4).download(); }, "index 4 is out of range"));
  gather(5);
  EXPECT_TRUE(fails_with([&] { gather(0); }, "index 5 is out of range"));
  EXPECT_EQ(gather(1).download().get_float(0), 6);
}

TEST_F(OnDevice, MistakesAreNamed) {
  const OwnedGraph graph = parse("input x: float32[4]\ny = Neg(x)\noutput y");
  const Program program(cuda_, graph);
  const RunOperands inputs = uploaded(random_inputs(graph));
  const auto refuses = [&](const Program& which, RunOperands results, const char* words) {
    return fails_with([&] { run_on(which, device_, nullptr, inputs, results); }, words);
  };
  EXPECT_TRUE(refuses(program, inputs, "shares memory with input 'x'"));
  EXPECT_TRUE(refuses(program, {DeviceTensor(device_, Type{DType::Float32, {5}})}, "wrong shape"));
  EXPECT_TRUE(refuses(Program(emulated(), graph), RunOperands(1), "of another pipeline"));
  EXPECT_TRUE(fails_with([&] { inputs[0].on_device.upload(Tensor(Type{DType::Int32, {4}})); },
                         "cannot copy"));
  EXPECT_TRUE(fails_with([] { Device{pipeline("passes: []")}; }, "offers no device memory"));
  EXPECT_TRUE(fails_with([] { Device{emulated({{"backend.device", "sm_90"}})}; }, "only compiles"));
}

TEST_F(OnDevice, DlpackSharesTheMemoryAndKeepsItAlive) {
  for (const DType dtype : {DType::Bool, DType::UInt16, DType::BFloat16, DType::Complex64}) {
    const Tensor contents = random_tensor({dtype, {2, 3}});
    DeviceTensor first(device_, contents);
    const void* address = first.address();
    const DeviceTensor second =
        DeviceTensor::from_dlpack(device_, std::exchange(first, {}).to_dlpack());
    EXPECT_EQ(second.address(), address);
    EXPECT_TRUE(close({second.download()}, {contents}, 0));
  }
}

}  // namespace
}  // namespace fusewright::test
