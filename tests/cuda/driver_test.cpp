// The path of a real device, against the stand-ins of mock.hpp. NVRTC is the real one.
#include <cuda.h>
#include <dlfcn.h>

#include <filesystem>
#include <fusewright/device.hpp>
#include <fusewright/saved.hpp>
#include <future>

#include "mock.hpp"
#include "support.hpp"

namespace fusewright::test {
namespace {

using Work = std::vector<std::string>;

constexpr const char* normalise = R"(
  input x: float32[200, 256]
  total = Reduce(x) {kind: sum, axes: [0, 1]}
  y = Div(x, total)
  output y)";

constexpr const char* product_with_epilogue = R"(
  input a: float32[256, 256]
  b = Constant() {value: float32[256, 256] (0.5)}
  product = MatMul(a, b)
  y = Tanh(product)
  output y)";

class Driver : public ::testing::Test {
protected:
  void SetUp() override { mock::state() = {}; }
  void TearDown() override { expect_tidy(); }

  static void expect_tidy() {
    EXPECT_EQ(mock::state().misuses, Work());
    EXPECT_EQ(mock::state().live_objects, 0);
    EXPECT_EQ(mock::state().context_depth, 0);
  }

  static Pipeline cuda(const char* key = "backend.device", const char* value = "gpu") {
    static const Scratch cache;
    Pipeline pipeline(host(), "cuda");
    pipeline.set("cache_directory", cache.path());
    pipeline.set(key, value);
    return pipeline;
  }

  static void run(const Pipeline& pipeline, const char* fwir) {
    const OwnedGraph graph = parse(fwir);
    Program(pipeline, graph).run(random_inputs(graph));
  }
};

TEST_F(Driver, ReplaysOneGraphWithItsCleanAndSizesTheGridByOccupancy) {
  const OwnedGraph graph = parse(normalise);
  const Program program(cuda(), graph);
  program.run(random_inputs(graph));
  const std::map<std::string, int> before = mock::state().counts;
  program.run(random_inputs(graph));
  EXPECT_EQ(mock::state().work, (Work{"kernel clean", "cooperative atomic_sums 24", "kernel clean",
                                      "cooperative atomic_sums 24"}));
  EXPECT_EQ(mock::state().counts["cuGraphLaunch"], 2);
  for (const char* once : {"cuMemAlloc_v2", "cuLaunchKernel", "cuGraphInstantiateWithFlags"}) {
    EXPECT_EQ(mock::state().counts[once], before.at(once)) << once;
  }
}

TEST_F(Driver, AReplayedGraphTakesNewExtentsAndAddresses) {
  const Session session(cuda(), Model(parse(R"(fwir 2
    extent n = 1024
    input x: float32[n, 4]
    y = Exp(x)
    output y)")));
  for (const int64_t rows : {1024, 100000, 512, 512})
    session.run({random_tensor({DType::Float32, {rows, 4}})});
  EXPECT_EQ(mock::state().blocks, (std::vector<unsigned>{4, 391, 2, 2}));
  EXPECT_EQ(mock::state().counts["cuStreamBeginCapture_v2"], 1);
  EXPECT_EQ(mock::state().counts["cuGraphExecKernelNodeSetParams_v2"], 2);
  EXPECT_EQ(session.compilations(), 1U);
}

TEST_F(Driver, CublasTakesEachRunsSizes) {
  const char* body = "input b: float32[256, 256]\ny = MatMul(a, b)\noutput y";
  const Session session(
      cuda(), Model(parse(text("fwir 2\nextent n = 256\ninput a: float32[n, 256]\n", body))));
  for (const int rows : {256, 7, 3, 3, 3}) {
    const OwnedGraph pinned = parse(text("input a: float32[", rows, ", 256]\n", body));
    const Tensors inputs = random_inputs(pinned);
    if (rows == 256) {
      session.run(inputs);
    } else {
      EXPECT_TRUE(close(session.run(inputs), interpret(pinned, inputs)));
    }
  }
  // Sizes that come twice in a row are worth a graph.
  EXPECT_EQ(mock::state().counts["cuStreamBeginCapture_v2"], 2);
  EXPECT_EQ(mock::state().work, Work(5, "gemm"));
}

TEST_F(Driver, ASavedProgramRunsOnTheDevicesThatItsCodeIsFor) {
  const Scratch scratch;
  const std::string path = scratch.path("product.fwp");
  const OwnedGraph graph = parse(product_with_epilogue);
  save(Session(cuda(), Model(graph)), path, {{"backend.isa=sm_90", "backend.isa=sm_80"}});
  const auto run_saved = [&](int architecture) {
    mock::state().architecture = architecture;
    Session(cuda(), Model(host(), path)).run(random_inputs(graph));
  };
  for (const int architecture : {80, 86, 90}) {
    mock::state().work.clear();
    run_saved(architecture);
    EXPECT_EQ(mock::state().work, (Work{"gemm", "kernel pointwise"})) << architecture;
  }
  for (const int other : {75, 100})
    EXPECT_TRUE(fails_with([&] { run_saved(other); }, text("this device is sm_", other)));
}

// A stream of the caller's, who has the context current meanwhile.
class CallersStream {
public:
  CallersStream() {
    cuCtxPushCurrent(nullptr);
    cuStreamCreate(&handle, 0);
  }
  CallersStream(const CallersStream&) = delete;
  CallersStream& operator=(const CallersStream&) = delete;
  ~CallersStream() {
    cuStreamDestroy(handle);
    cuCtxPopCurrent(nullptr);
  }

  CUstream handle = nullptr;
};

constexpr const char* negation = "input x: float32[64]\ny = Neg(x)\noutput y";

TEST_F(Driver, ARunOnAStreamUsesTensorsWhereTheyAreAndDoesNotWait) {
  const CallersStream stream;
  const Pipeline pipeline = cuda();
  const Device device(pipeline);
  const Program program(pipeline, parse(negation));
  const Type type{DType::Float32, {64}};
  const DeviceTensor first(device, random_tensor(type), stream.handle);
  RunOperands second(1);
  RunOperands third(1);
  run_on(program, device, stream.handle, {first}, second);
  run_on(program, device, stream.handle, second, third);
  EXPECT_EQ(mock::state().work, Work());
  device.synchronise(stream.handle);
  EXPECT_EQ(mock::state().first_operands,
            (std::vector<const void*>{first.address(), second[0].on_device.address()}));
  EXPECT_EQ(mock::state().counts["cuStreamBeginCapture_v2"], 1);
  EXPECT_EQ(device.copied().to_host, 0U);
}

TEST_F(Driver, ARunJoinsTheCallersGraphWhichOutlivesItsProgram) {
  const CallersStream stream;
  const Pipeline pipeline = cuda();
  const Device device(pipeline);
  const Type type{DType::Float32, {64}};
  const RunOperands inputs{DeviceTensor(device, type, stream.handle)};
  RunOperands outputs{DeviceTensor(device, type, stream.handle)};
  std::optional<DeviceTensor> spare(std::in_place, device, type, stream.handle);
  cuStreamBeginCapture(stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
  {
    const Program program(pipeline, parse(negation));
    run_on(program, device, stream.handle, inputs, outputs);
    RunOperands missing(1);
    EXPECT_TRUE(fails_with([&] { run_on(program, device, stream.handle, inputs, missing); },
                           "since output 0 is not given on the device"));
    const Program elsewhere(test::pipeline("passes: []"), parse(negation));
    EXPECT_TRUE(fails_with([&] { run_on(elsewhere, device, stream.handle, inputs, outputs); },
                           "since the backend 'reference' runs a part"));
    spare.reset();
  }
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  cuStreamEndCapture(stream.handle, &graph);
  cuGraphInstantiateWithFlags(&replay, graph, 0);
  for (int time = 0; time < 2; ++time) cuGraphLaunch(replay, stream.handle);
  device.synchronise(stream.handle);
  EXPECT_EQ(mock::state().work, Work(2, "kernel pointwise"));
  cuGraphExecDestroy(replay);
  cuGraphDestroy(graph);
}

TEST_F(Driver, GraphsCanBeLeftOut) {
  run(cuda("backend.graphs", "false"), normalise);
  EXPECT_EQ(mock::state().work, (Work{"kernel clean", "cooperative atomic_sums 24"}));
  EXPECT_EQ(mock::state().counts["cuGraphLaunch"], 0);
}

TEST_F(Driver, UploadsWeightsOnceAndKeepsTheEpilogueOutOfCublas) {
  const OwnedGraph graph = parse(product_with_epilogue);
  const Pipeline pipeline = cuda();
  const Program first(pipeline, graph);
  const Program second(pipeline, graph);
  EXPECT_EQ(mock::state().uploaded_bytes, 256U * 256 * 4);
  second.run(random_inputs(graph));
  EXPECT_EQ(mock::state().work, (Work{"gemm", "kernel pointwise"}));
}

TEST_F(Driver, CublasCanBeLeftOut) {
  run(cuda("backend.cublas", "false"), product_with_epilogue);
  EXPECT_EQ(mock::state().work, Work{"kernel tiled_matmul"});
  EXPECT_EQ(mock::state().counts["cublasCreate_v2"], 0);
}

TEST_F(Driver, CublasIsToldTheRightLayouts) {
  for (const char* fwir : {
           R"(input x: float32[2, 200, 310]
              input w: float32[2, 160, 290]
              a = Slice(x) {starts: [0, 3, 5], shape: [2, 190, 290]}
              b = Transpose(w) {perm: [0, 2, 1]}
              y = MatMul(a, b)
              output y)",
           R"(input x: bfloat16[300, 240]
              input b: bfloat16[300, 250]
              a = Transpose(x) {perm: [1, 0]}
              y = MatMul(a, b)
              output y)"}) {
    mock::state().work.clear();
    const OwnedGraph graph = parse(fwir);
    const Tensors inputs = random_inputs(graph);
    EXPECT_TRUE(close(Program(cuda("backend.tensor_cores", "false"), graph).run(inputs),
                      interpret(graph, inputs)));
    EXPECT_EQ(mock::state().work, Work{"gemm"});
  }
}

TEST_F(Driver, CublasLtTakesABiasWhereThatRoundsAsTheGraphDoes) {
  const auto biased = [](const char* type) {
    return text("input a: ", type, "[200, 320]\ninput w: ", type, "[264, 320]\ninput bias: ", type,
                R"([264]
      b = Transpose(w) {perm: [1, 0]}
      product = MatMul(a, b)
      y = Add(bias, product)
      output y)");
  };
  const auto work_of = [](const Pipeline& pipeline, const std::string& fwir) {
    mock::state().work.clear();
    pipeline.set("backend.tensor_cores", "false");
    const OwnedGraph graph = parse(fwir);
    const Tensors inputs = random_inputs(graph);
    const Tensors results = Program(pipeline, graph).run(inputs);
    if (mock::state().work.size() == 1) {
      EXPECT_TRUE(close(results, interpret(graph, inputs)));
    }
    return mock::state().work;
  };
  const Work apart{"gemm", "kernel pointwise"};
  EXPECT_EQ(work_of(cuda(), biased("float32")), Work{"gemm with a bias"});
  EXPECT_EQ(work_of(cuda("backend.cublas_bias", "false"), biased("float32")), apart);
  EXPECT_EQ(work_of(cuda(), biased("bfloat16")), apart);
  EXPECT_EQ(work_of(cuda("fast_math", "true"), biased("bfloat16")), Work{"gemm with a bias"});
}

TEST_F(Driver, TimesEachKernelByEvents) {
  const OwnedGraph graph = parse(normalise);
  Tensors outputs;
  double seconds = 0;
  Program(cuda(), graph).run(random_inputs(graph), outputs, &seconds);
  EXPECT_NEAR(seconds, 2e-3, 1e-9);
}

TEST_F(Driver, EveryFailingCallIsReportedAndLeaksNothing) {
  for (const char* fwir : {normalise, product_with_epilogue}) {
    mock::state() = {};
    run(cuda(), fwir);
    const int calls = mock::state().calls;
    ASSERT_GT(calls, 20);
    for (int call = 1; call <= calls; ++call) {
      mock::state() = {};
      mock::state().failing_call = call;
      std::string message;
      try {
        run(cuda(), fwir);
      } catch (const Error& error) {
        message = error.what();
      }
      EXPECT_NE(message.find(mock::state().failed + " failed"), std::string::npos) << call;
      expect_tidy();
    }
  }
}

TEST_F(Driver, AProgramThatEndsWaitsForAnotherThreadsCapture) {
  const OwnedGraph graph = parse(product_with_epilogue);
  std::optional<Program> ending(std::in_place, cuda(), graph);
  ending->run(random_inputs(graph));
  std::future<void> ended;
  mock::state().in_capture = [&] {
    ended = std::async(std::launch::async, [&] { ending.reset(); });
    EXPECT_EQ(ended.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
  };
  run(cuda(), normalise);
  ended.get();
}

TEST_F(Driver, TakesNoNvrtcThatIsNewerThanTheDriver) {
  mock::state().driver_version = 12040;
  if (dlopen("libnvrtc.so.12", RTLD_LAZY) != nullptr) {
    const Scratch dump;
    run(cuda("backend.dump", dump.path().c_str()), normalise);
    for (const auto& file : std::filesystem::directory_iterator(dump.path())) {
      if (file.path().extension() != ".cu") continue;
      EXPECT_TRUE(dump.read(file.path().filename()).starts_with("// NVRTC 12."));
    }
  } else {
    EXPECT_TRUE(fails_with([] { run(cuda(), normalise); }, "up to CUDA 12.4: libnvrtc.so.12"));
  }
  mock::state().driver_version = 11080;
  EXPECT_TRUE(fails_with([] { run(cuda(), normalise); }, "supports only CUDA 11.8"));
}

TEST_F(Driver, GivesPtxToADeviceThatNvrtcDoesNotKnow) {
  run(cuda(), normalise);
  EXPECT_EQ(mock::state().ptx_target, "");
  mock::state().architecture = 99;
  mock::state().work.clear();
  run(cuda(), normalise);
  EXPECT_EQ(mock::state().ptx_target, "sm_90");
  EXPECT_EQ(mock::state().work, (Work{"kernel clean", "cooperative atomic_sums 24"}));
}

TEST_F(Driver, RefusesWhatTheDeviceCannotDo) {
  EXPECT_TRUE(fails_with([] { run(cuda("backend.device", "gpu1"), normalise); }, "no device 1"));
  EXPECT_TRUE(fails_with(
      [] {
        run(cuda(), R"(input x: int8[]
      wide = Broadcast(x) {shape: [1200000000]}
      sums = Scan(wide) {kind: sum, axis: 0}
      y = Reduce(sums) {kind: max, axes: [0]}
      output y)");
      },
      "no room"));
  mock::state().blocks_a_multiprocessor = 0;
  EXPECT_TRUE(fails_with([] { run(cuda(), normalise); }, "fits on the device"));
  mock::state().architecture = 70;
  EXPECT_TRUE(fails_with([] { run(cuda(), normalise); }, "older than sm_75"));
}

}  // namespace
}  // namespace fusewright::test
