// Counts the host's allocations, by taking the place of operator new in the whole process.
#include <cstdlib>
#include <fusewright/backend.hpp>

#include "scripted.hpp"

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

// Does nothing, so that whatever is allocated is the host's.
struct Idle : Backend, Executable, RunContext {
  Idle() = default;
  Idle(AttrsView, AttrsView) {}
  Target target() const override { return {}; }
  Price price(Graph) const override { return {}; }
  std::unique_ptr<Executable> compile(Graph) override { return std::make_unique<Idle>(); }
  std::unique_ptr<RunContext> new_context() const override { return std::make_unique<Idle>(); }
  void run(std::span<fw_tensor* const>, std::span<fw_tensor* const>, double*) override {}
};

TEST(Session, ARunIntoGivenOutputsAllocatesNothing) {
  if (allocations == 0) GTEST_SKIP() << "this build keeps its own operator new";
  const Host own;
  own.add_plugin("idle", [](const Registry& registry) { add_backend<Idle>(registry, "idle", ""); });
  const OwnedGraph graph =
      parse("input a: float32[9]\ninput b: float32[9]\ny = Add(a, b)\noutput y");
  const Session session(Pipeline::parse(own, "backend: idle"), Model(graph));
  const Tensors inputs = random_inputs(graph);
  const size_t before_first = allocations;
  Tensors outputs = session.run(inputs);
  const size_t after_first = allocations;
  session.run(inputs, outputs);
  EXPECT_EQ(allocations, after_first);
  EXPECT_GT(after_first, before_first + 10);  // The library's own calls are counted.
}

TEST(Script, ARunIntoGivenOutputsAllocatesNothing) {
  if (allocations == 0) GTEST_SKIP() << "this build keeps its own operator new";
  const Scripted scripted(Scripted::negating_loop());
  scripted.host.add_plugin(
      "idle", [](const Registry& registry) { add_backend<Idle>(registry, "idle", ""); });
  const Session session(Pipeline::parse(scripted.host, "backend: idle"), scripted.model);
  const Tensors inputs{Tensor(Type{DType::Float32, {50, 4000}})};
  Tensors outputs{Tensor(inputs[0].type())};
  session.run(inputs, outputs);
  const size_t after_first = allocations;
  session.run(inputs, outputs);
  EXPECT_EQ(allocations, after_first);
}

}  // namespace
}  // namespace fusewright::test
