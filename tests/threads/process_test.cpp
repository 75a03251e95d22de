// The CPU backend's threads as a program meets them.
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.hpp"

namespace fusewright::test {
namespace {

OwnedGraph product(int rows) {
  return parse(text("input x: float32[", rows, R"(, 200]
    input w: float32[200, 200]
    y = MatMul(x, w)
    total = Reduce(y) {kind: sum, axes: [0]}
    output total)"));
}

Pipeline with_pool(const char* pool, int threads) {
  return pipeline(text("backend: {name: cpu, threads: ", threads, ", thread_pool: ", pool, "}"));
}

bool holds_in_a_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Process, AForkedChildAndItsOwnChildRunAndCompile) {
  for (const char* pool : {"own", "openmp"}) {
    const Pipeline cpu = with_pool(pool, 3);
    const OwnedGraph graph = product(100);
    const Program program(cpu, graph);
    const Tensors inputs = random_inputs(graph);
    const Tensors expected = program.run(inputs);
    const auto runs = [&] { return static_cast<bool>(close(program.run(inputs), expected, 0)); };
    EXPECT_TRUE(holds_in_a_child([&] {
      return runs() && matches_interpreter(cpu, product(50)) && holds_in_a_child(runs);
    })) << pool;
    EXPECT_TRUE(runs()) << pool;
  }
}

TEST(Process, BitsDoNotDependOnWhoTookATask) {
  const OwnedGraph graph = product(300);
  const Tensors inputs = random_inputs(graph);
  const Tensors expected = Program(with_pool("openmp", 6), graph).run(inputs);
  const Program program(with_pool("own", 6), graph);
  for (int run = 0; run < 50; ++run) ASSERT_TRUE(close(program.run(inputs), expected, 0));
}

TEST(Process, AffinityLimitsTheDefaultNumberOfThreads) {
  EXPECT_TRUE(holds_in_a_child([] {
    unsetenv("OMP_NUM_THREADS");
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    return Program(with_pool("own", 0), product(1)).report().get_int("threads") == 1;
  }));
}

TEST(Process, AnUnknownPoolIsRefused) {
  EXPECT_TRUE(fails_with([] { Program(with_pool("tbb", 2), product(1)); }, "own or openmp"));
}

}  // namespace
}  // namespace fusewright::test
