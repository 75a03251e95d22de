#include "jit/jit.hpp"

#include <sys/sysinfo.h>

#include <fstream>
#include <thread>

#include "jit/builder.hpp"
#include "jit/object_cache.hpp"
#include "support.hpp"

namespace fusewright::cpu {
namespace {

// int64 answer() gives `number`, plus what `callee` gives.
void build_answer(Builder& builder, int64_t number, const char* callee = nullptr) {
  Ty int64 = builder.int_type(64);
  builder.begin_function("answer", int64, {});
  Val more = callee != nullptr ? builder.call(callee, int64, {}) : builder.index(0);
  LLVMBuildRet(builder.ir(), LLVMBuildAdd(builder.ir(), builder.index(number), more, ""));
}

std::shared_ptr<Code> load_answer(Jit& jit, int64_t number, const char* callee = nullptr) {
  Builder builder(jit.machine());
  build_answer(builder, number, callee);
  return jit.load(jit.compile(builder));
}

int64_t answer_of(const std::shared_ptr<Code>& code) {
  return reinterpret_cast<int64_t (*)()>(code->function("answer"))();
}

bool is_executable_memory(const void* address) {
  std::ifstream maps("/proc/self/maps");
  const auto at = reinterpret_cast<uintptr_t>(address);
  for (std::string range, access, rest; maps >> range >> access && std::getline(maps, rest);) {
    const uintptr_t start = std::stoull(range, nullptr, 16);
    const uintptr_t end = std::stoull(range.substr(range.find('-') + 1), nullptr, 16);
    if (start <= at && at < end) return access[2] == 'x';
  }
  return false;
}

TEST(Machine, KnowsItsInstructionSets) {
  EXPECT_TRUE(machine_named("native").runs_here);
  EXPECT_NE(machine_named("sse2").runs_here, machine_named("neon").runs_here);
  EXPECT_FALSE(machine_named("sse2").fma);
  EXPECT_EQ(machine_named("avx2").vector_bytes, 32);
  EXPECT_EQ(machine_named("avx512").vector_registers, 32);
  EXPECT_TRUE(test::fails_with([] { machine_named("mmx"); }, "unknown instruction set 'mmx'"));
}

TEST(Jit, UsesTheWholeWidthOfEachMachine) {
  for (const auto& [isa, name] : {std::pair{"avx2", "%ymm"}, {"avx512", "%zmm"}, {"neon", ".4s"}}) {
    const Jit jit(machine_named(isa));
    Builder builder(jit.machine());
    Ty vector = with_lanes(builder.int_type(32), 32);
    Val function = builder.begin_function("twice", builder.void_type(), {builder.pointer_type()});
    Val x = LLVMBuildLoad2(builder.ir(), vector, LLVMGetParam(function, 0), "");
    LLVMBuildStore(builder.ir(), LLVMBuildAdd(builder.ir(), x, x, ""), LLVMGetParam(function, 0));
    LLVMBuildRetVoid(builder.ir());
    EXPECT_NE(jit.assembly(builder).find(name), std::string::npos) << isa;
  }
}

TEST(Jit, CodeKeepsItsOwnSymbolsAndMemory) {
  auto jit = std::make_unique<Jit>(machine_named("native"));
  auto first = load_answer(*jit, 1);
  const auto second = load_answer(*jit, 2);
  EXPECT_EQ(answer_of(first), 1);
  EXPECT_EQ(answer_of(second), 2);

  const void* address = first->function("answer");
  EXPECT_TRUE(is_executable_memory(address));
  first.reset();
  EXPECT_FALSE(is_executable_memory(address));
  EXPECT_EQ(answer_of(load_answer(*jit, 3)), 3);
  jit.reset();
  EXPECT_EQ(answer_of(second), 2);
}

TEST(Jit, ThreadsShareOneJit) {
  Jit jit(machine_named("native"));
  const int64_t page_count = get_phys_pages();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 10; ++i)
        EXPECT_EQ(answer_of(load_answer(jit, i, "get_phys_pages")), page_count + i);
    });
  }
}

TEST(Jit, FailuresAreExceptions) {
  Jit jit(machine_named("native"));
  Builder unfinished(jit.machine());
  unfinished.begin_function("f", unfinished.void_type(), {});
  EXPECT_TRUE(test::fails_with([&] { jit.compile(unfinished); }, "not valid LLVM IR"));
  EXPECT_TRUE(test::fails_with([&] { jit.load("no object"); }, "could not load"));
  EXPECT_TRUE(test::fails_with([&] { answer_of(load_answer(jit, 1, "absent")); }, "absent"));
  EXPECT_TRUE(test::fails_with([&] { load_answer(jit, 1)->function("malloc"); }, "malloc"));
  EXPECT_EQ(answer_of(load_answer(jit, 5)), 5);

  Jit foreign(machine_named(jit.machine().is_x86() ? "neon" : "sse2"));
  EXPECT_TRUE(test::fails_with([&] { load_answer(foreign, 1); }, "cannot run code for"));
}

TEST(ObjectCache, KeepsEachMachinesEntriesApart) {
  const test::Scratch scratch;
  object_cache(machine_named("sse2"), scratch.path()).store("key", "object");
  EXPECT_EQ(object_cache(machine_named("sse2"), scratch.path()).find("key"), "object");
  EXPECT_EQ(object_cache(machine_named("avx2"), scratch.path()).find("key"), std::nullopt);
}

}  // namespace
}  // namespace fusewright::cpu
