#include "jit/machine.hpp"

#include <llvm-c/TargetMachine.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "jit/support.hpp"

namespace fusewright::cpu {
namespace {

constexpr const char* kX86 = "x86_64-unknown-linux-gnu";
constexpr const char* kArm = "aarch64-unknown-linux-gnu";

std::vector<std::string> split_features(const std::string& features) {
  std::vector<std::string> list;
  for (size_t start = 0; start < features.size();) {
    const size_t end = std::min(features.find(',', start), features.size());
    list.push_back(features.substr(start, end - start));
    start = end + 1;
  }
  return list;
}

// The C library gives the last cache of the whole socket, of which an AMD core reaches only a part.
int64_t cache_bytes(int level, int name, int64_t usual) {
  for (int index = 0;; ++index) {
    const std::string folder = text("/sys/devices/system/cpu/cpu0/cache/index", index, '/');
    int its_level = 0;
    int64_t size = 0;
    char unit = 0;
    std::string type;
    if (!(std::ifstream(folder + "level") >> its_level)) break;
    std::ifstream(folder + "type") >> type;
    std::ifstream(folder + "size") >> size >> unit;
    if (its_level == level && type != "Instruction" && unit == 'K' && size > 0) return size << 10;
  }
  const int64_t bytes = sysconf(name);
  return bytes > 0 ? bytes : usual;
}

DotInstructions dots_of(const Machine& machine) {
  if (!machine.is_x86()) {
    const char* bytes = machine.has("i8mm") ? "usdot" : machine.has("dotprod") ? "sdot" : "";
    return {.floats = "fmla", .shorts = "smull", .bytes = bytes, .small_bytes = bytes};
  }
  if (machine.vector_bytes == 16)
    return {.floats = machine.fma ? "vfmadd" : "mulps", .shorts = "pmaddwd"};
  const bool is_wide = machine.vector_bytes == 64;
  const bool has_vnni = machine.has(is_wide ? "avx512vnni" : "avxvnni");
  return {.floats = "vfmadd",
          .bfloats = is_wide && machine.has("avx512bf16") ? "vdpbf16ps" : "",
          .shorts = "vpmaddwd",
          .bytes = has_vnni ? "vpdpbusd" : "",
          .small_bytes = has_vnni ? "vpdpbusd" : "vpmaddubsw"};
}

Machine describe(std::string triple, std::string cpu, std::string features) {
  Machine machine{std::move(triple), std::move(cpu), std::move(features)};
  const bool avx2 = machine.has("avx2") && machine.has("fma");
  const bool avx512 = machine.has("avx512f") && machine.has("avx512vl") &&
                      machine.has("avx512bw") && machine.has("avx512dq");
  machine.vector_bytes = avx512 ? 64 : avx2 ? 32 : 16;
  machine.vector_registers = avx512 || !machine.is_x86() ? 32 : 16;
  machine.fma = machine.has("fma") || !machine.is_x86();
  machine.streams_slowly = machine.cpu == "skylake-avx512" || machine.cpu == "cascadelake" ||
                           machine.cpu == "cooperlake";
  machine.follows_streams = machine.cpu == "znver2" || machine.cpu == "znver3";
  const bool is_early_zen = machine.follows_streams || machine.cpu == "znver1";
  machine.least_masked_store_bytes = avx512 ? 1 : avx2 && !is_early_zen ? 4 : INT64_MAX;
  machine.dots = dots_of(machine);
  machine.l1_bytes = cache_bytes(1, _SC_LEVEL1_DCACHE_SIZE, 32 << 10);
  machine.l2_bytes = cache_bytes(2, _SC_LEVEL2_CACHE_SIZE, 512 << 10);
  machine.l3_bytes = cache_bytes(3, _SC_LEVEL3_CACHE_SIZE, 8 << 20);
  return machine;
}

Machine detect_host() {
#if defined(__x86_64__)
  const char* triple = kX86;
#elif defined(__aarch64__)
  const char* triple = kArm;
#else
#error "The CPU backend needs an x86-64 or AArch64 host"
#endif
  std::string features = take_message(LLVMGetHostCPUFeatures());
  // LLVM shuffles with SSE4a, which has no VEX form. Among AVX code one takes 100 ns on Zen 3.
  if (const size_t at = features.find("+sse4a"); at != std::string::npos) features[at] = '-';
  Machine host = describe(triple, take_message(LLVMGetHostCPUName()), std::move(features));
  host.runs_here = true;
  return host;
}

Machine portable(const std::string& isa) {
  const std::string avx2 = "+sse2,+sse4.1,+sse4.2,+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe";
  if (isa == "sse2") return describe(kX86, "x86-64", "+sse2");
  if (isa == "avx2") return describe(kX86, "x86-64-v3", avx2);
  if (isa == "avx_vnni") return describe(kX86, "x86-64-v3", avx2 + ",+avxvnni");
  if (isa == "avx512") {
    return describe(kX86, "x86-64-v4", avx2 + ",+avx512f,+avx512vl,+avx512bw,+avx512dq,+avx512cd");
  }
  if (isa == "neon") return describe(kArm, "generic", "+neon");
  if (isa == "neon_dotprod") return describe(kArm, "generic", "+neon,+dotprod");
  if (isa == "neon_i8mm") return describe(kArm, "generic", "+neon,+dotprod,+i8mm");
  fail("unknown instruction set '", isa,
       "': choose native, sse2, avx2, avx_vnni, avx512, neon, neon_dotprod or neon_i8mm");
}

}  // namespace

bool Machine::has(std::string_view feature) const {
  return text(',', features, ',').find(text(",+", feature, ',')) != std::string::npos;
}

Machine machine_named(const std::string& isa) {
  static const Machine host = detect_host();
  if (isa == "native") return host;
  Machine machine = portable(isa);
  machine.runs_here = machine.triple == host.triple;
  for (const std::string& feature : split_features(machine.features)) {
    if (machine.is_x86() && !host.has(feature.substr(1))) machine.runs_here = false;
  }
  return machine;
}

}  // namespace fusewright::cpu
