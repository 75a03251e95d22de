#include "runtime/processor.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <fusewright/types.hpp>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace fusewright::cpu {
namespace {

// Where a processor says what it has: for x86 a leaf and a register of CPUID, and for Arm what
// Linux gives every process.
enum Word { Ecx1, Edx1, Ebx7, Ecx7, Edx7, Eax7a, Edx7a, EcxExtended, Hwcap, Hwcap2, WordCount };
// The registers that the system must save too.
enum Registers { Usual, Ymm, Zmm };

struct InstructionSet {
  std::string_view name;
  Word word;
  int bit;
  Registers registers = Usual;
};

// Sets for ciphers, random numbers and the system are left out, since no kernel has their like.
constexpr InstructionSet instruction_sets[] = {{"sse2", Edx1, 26},
                                               {"sse3", Ecx1, 0},
                                               {"ssse3", Ecx1, 9},
                                               {"sse4.1", Ecx1, 19},
                                               {"sse4.2", Ecx1, 20},
                                               {"movbe", Ecx1, 22},
                                               {"popcnt", Ecx1, 23},
                                               {"avx", Ecx1, 28, Ymm},
                                               {"fma", Ecx1, 12, Ymm},
                                               {"f16c", Ecx1, 29, Ymm},
                                               {"bmi", Ebx7, 3},
                                               {"avx2", Ebx7, 5, Ymm},
                                               {"bmi2", Ebx7, 8},
                                               {"adx", Ebx7, 19},
                                               {"gfni", Ecx7, 8},
                                               {"lzcnt", EcxExtended, 5},
                                               {"sse4a", EcxExtended, 6},
                                               {"prfchw", EcxExtended, 8},
                                               {"xop", EcxExtended, 11, Ymm},
                                               {"fma4", EcxExtended, 16, Ymm},
                                               {"tbm", EcxExtended, 21},
                                               {"avx512f", Ebx7, 16, Zmm},
                                               {"avx512dq", Ebx7, 17, Zmm},
                                               {"avx512ifma", Ebx7, 21, Zmm},
                                               {"avx512cd", Ebx7, 28, Zmm},
                                               {"avx512bw", Ebx7, 30, Zmm},
                                               {"avx512vl", Ebx7, 31, Zmm},
                                               {"avx512vbmi", Ecx7, 1, Zmm},
                                               {"avx512vbmi2", Ecx7, 6, Zmm},
                                               {"avx512vnni", Ecx7, 11, Zmm},
                                               {"avx512bitalg", Ecx7, 12, Zmm},
                                               {"avx512vpopcntdq", Ecx7, 14, Zmm},
                                               {"avx512fp16", Edx7, 23, Zmm},
                                               {"avxvnni", Eax7a, 4, Ymm},
                                               {"avx512bf16", Eax7a, 5, Zmm},
                                               {"avxifma", Eax7a, 23, Ymm},
                                               {"avxvnniint8", Edx7a, 4, Ymm},
                                               {"avxneconvert", Edx7a, 5, Ymm},
                                               {"avxvnniint16", Edx7a, 10, Ymm},
                                               {"egpr", Edx7a, 21},
                                               {"neon", Hwcap, 1},
                                               {"lse", Hwcap, 8},
                                               {"fullfp16", Hwcap, 10},
                                               {"dotprod", Hwcap, 20},
                                               {"sve", Hwcap, 22},
                                               {"sve2", Hwcap2, 1},
                                               {"i8mm", Hwcap2, 13},
                                               {"bf16", Hwcap2, 14}};

struct Processor {
  std::array<uint64_t, WordCount> words{};
  Registers widest = Usual;
  uint64_t model = 0;
};

Processor ask_processor() {
  Processor processor;
  auto& words = processor.words;
#if defined(__x86_64__)
  const auto ask = [](unsigned leaf, unsigned part) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx);
    return std::array{eax, ebx, ecx, edx};
  };
  const auto first = ask(1, 0);
  const auto seventh = ask(7, 0);
  const auto further = seventh[0] > 0 ? ask(7, 1) : std::array<unsigned, 4>{};
  words = {first[2],   first[3],   seventh[1], seventh[2],
           seventh[3], further[0], further[3], ask(0x8000'0001, 0)[2]};
  processor.model = first[0];
  processor.widest = __builtin_cpu_supports("avx512f") ? Zmm
                     : __builtin_cpu_supports("avx")   ? Ymm
                                                       : Usual;
#else
  words[Hwcap] = getauxval(AT_HWCAP);
  words[Hwcap2] = getauxval(AT_HWCAP2);
#endif
  return processor;
}

const Processor& host() {
  static const Processor processor = ask_processor();
  return processor;
}

}  // namespace

std::string_view host_architecture() {
#if defined(__x86_64__)
  return "x86_64";
#else
  return "aarch64";
#endif
}

std::vector<std::string> instruction_sets_in(std::string_view features) {
  const std::string list = text(',', features, ',');
  std::vector<std::string> names;
  for (const InstructionSet& set : instruction_sets) {
    if (list.find(text(",+", set.name, ',')) != std::string::npos) names.emplace_back(set.name);
  }
  return names;
}

bool host_has(std::string_view instruction_set) {
  const auto* set = std::ranges::find(instruction_sets, instruction_set, &InstructionSet::name);
  return set != std::end(instruction_sets) && set->registers <= host().widest &&
         (host().words[set->word] >> set->bit & 1) != 0;
}

std::string processor_identity() {
  // In a virtual machine, each question takes the C library a while.
  static const std::string identity = [] {
    std::string all = text(host_architecture(), ' ', host().model, ' ',
                           sysconf(_SC_LEVEL1_DCACHE_SIZE), ' ', sysconf(_SC_LEVEL2_CACHE_SIZE));
    for (const InstructionSet& set : instruction_sets) all += host_has(set.name) ? '+' : '-';
    return all;
  }();
  return identity;
}

}  // namespace fusewright::cpu
