#include "jit/jit.hpp"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "jit/builder.hpp"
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

std::vector<std::string> entries_in(const test::Scratch& scratch) {
  glob_t found{};
  glob(scratch.path("*/*").c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

struct stat status_of(const std::string& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status;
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
    const Jit jit(machine_named(isa), "");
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
  auto jit = std::make_unique<Jit>(machine_named("native"), "");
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

TEST(Jit, ThreadsShareOneJitAndItsCache) {
  const test::Scratch scratch;
  Jit jit(machine_named("native"), scratch.path());
  jit.define("forty", reinterpret_cast<void*>(+[]() -> int64_t { return 40; }));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 10; ++i) EXPECT_EQ(answer_of(load_answer(jit, i, "forty")), 40 + i);
    });
  }
  threads.clear();
  EXPECT_EQ(entries_in(scratch).size(), 10U);
}

TEST(Jit, FailuresAreExceptions) {
  Jit jit(machine_named("native"), "");
  Builder unfinished(jit.machine());
  unfinished.begin_function("f", unfinished.void_type(), {});
  EXPECT_TRUE(test::fails_with([&] { jit.compile(unfinished); }, "not valid LLVM IR"));
  EXPECT_TRUE(test::fails_with([&] { jit.load("no object"); }, "could not load"));
  EXPECT_TRUE(test::fails_with([&] { answer_of(load_answer(jit, 1, "absent")); }, "absent"));
  EXPECT_TRUE(test::fails_with([&] { load_answer(jit, 1)->function("malloc"); }, "malloc"));
  EXPECT_EQ(answer_of(load_answer(jit, 5)), 5);

  Jit foreign(machine_named(jit.machine().is_x86() ? "neon" : "sse2"), "");
  EXPECT_TRUE(test::fails_with([&] { load_answer(foreign, 1); }, "cannot run code for"));
}

TEST(ObjectCache, ASecondJitReusesAnEntryAndReplacesADamagedOne) {
  const test::Scratch scratch;
  const auto compile_afresh = [&] {
    Jit jit(machine_named("native"), scratch.path());
    EXPECT_EQ(answer_of(load_answer(jit, 7)), 7);
    return status_of(entries_in(scratch).at(0));
  };
  const struct stat first = compile_afresh();
  EXPECT_EQ(compile_afresh().st_ino, first.st_ino);
  for (const off_t kept : {first.st_size - 1, off_t{3}, off_t{0}}) {
    ASSERT_EQ(truncate(entries_in(scratch).at(0).c_str(), kept), 0);
    EXPECT_EQ(compile_afresh().st_size, first.st_size);
  }
}

TEST(ObjectCache, FindsOnlyAnIntactEntryOfTheSameKeyAndMachine) {
  const test::Scratch scratch;
  const ObjectCache cache(machine_named("sse2"), scratch.path());
  const std::string key("../a\0b\n", 7), object("x\0y", 3);
  cache.store(key, object);
  EXPECT_EQ(cache.find(key), object);
  EXPECT_EQ(cache.find("../a"), std::nullopt);
  EXPECT_EQ(ObjectCache(machine_named("avx2"), scratch.path()).find(key), std::nullopt);

  std::fstream(entries_in(scratch).at(0)).seekp(-1, std::ios::end).put('z');
  EXPECT_EQ(cache.find(key), std::nullopt);
}

TEST(ObjectCache, StaysWithinItsSizeAndKeepsWhatIsNotItsOwn) {
  constexpr int64_t kLimit = 256 << 10;
  const test::Scratch scratch;
  scratch.write("00/notes.txt", "mine");
  const ObjectCache cache(machine_named("sse2"), scratch.path(), kLimit);
  for (int i = 0; i < 2000; ++i) cache.store(text(i), std::string(400, 'x'));
  int64_t total = 0;
  for (const std::string& path : entries_in(scratch)) total += status_of(path).st_size;
  EXPECT_LE(total, kLimit);
  EXPECT_GT(total, kLimit / 2);
  EXPECT_EQ(scratch.read("00/notes.txt"), "mine");
}

TEST(ObjectCache, IsSilentWhenOffOrUnwritable) {
  const test::Scratch scratch;
  for (const std::string& directory : {std::string(), scratch.write("file", "") + "/cache"}) {
    const ObjectCache cache(machine_named("sse2"), directory);
    cache.store("key", "object");
    EXPECT_EQ(cache.find("key"), std::nullopt);
  }
}

}  // namespace
}  // namespace fusewright::cpu
