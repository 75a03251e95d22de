// Measures the inline float32 functions on all 2^32 inputs against the C library in float64.
//
//   ulp_sweep [ISA [FUNCTION...]]      exits with 1 if any is off by more than 4 ULP
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>

#include "jit/jit.hpp"
#include "ops/ops.hpp"

namespace {

using namespace fusewright;
using namespace fusewright::cpu;

constexpr double kAllowedUlp = 4;
constexpr int kBlock = 512;  // Consecutive floats, so they are evenly spaced.
using Block = std::array<float, kBlock>;
using Kernel = void (*)(uint32_t first_bits, float* results);

struct Function {
  const char* op;
  double (*exact)(double);
};

constexpr Function kFunctions[] = {
    {"Exp", std::exp},
    {"Expm1", std::expm1},
    {"Log", std::log},
    {"Log1p", std::log1p},
    {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"Tanh", std::tanh},
    {"Erf", std::erf},
};

struct Worst {
  double ulp = 0;
  float input = 0;
};

// The kernel makes `lanes` consecutive floats, from the bits of the first, and applies `op`.
void build_kernel(Builder& builder, const char* op, int lanes) {
  Val function = builder.begin_function("apply", builder.void_type(),
                                        {builder.int_type(32), builder.pointer_type()});
  std::vector<Val> offsets(lanes);
  for (int i = 0; i < lanes; ++i) offsets[i] = int_constant(builder, DType::UInt32, i, 1);
  Val bits = LLVMBuildAdd(builder.ir(), builder.splat(LLVMGetParam(function, 0), lanes),
                          LLVMConstVector(offsets.data(), lanes), "");
  Val x = elementwise(builder, Op::BitCast, DType::UInt32, DType::Float32, {bits});
  Val y = elementwise(builder, lowering::op_named(op), DType::Float32, DType::Float32, {x});
  LLVMSetAlignment(LLVMBuildStore(builder.ir(), y, LLVMGetParam(function, 1)), sizeof(float));
  LLVMBuildRetVoid(builder.ir());
}

double ulp_of(double exact) {
  return std::ldexp(1.0, std::clamp(std::ilogb(exact), -126, 127) - 23);
}

// Infinity counts as 2^128. A wrong sign, a wrong NaN or an inexact 0 or infinity is never close.
double error_in_ulp(float got, double exact) {
  if (std::isnan(got) || std::isnan(exact)) {
    return std::isnan(got) && std::isnan(exact) ? 0 : INFINITY;
  }
  if (std::signbit(got) != std::signbit(exact)) return INFINITY;
  if (exact == 0 || std::isinf(exact)) return got == exact ? 0 : INFINITY;
  const auto bounded = [](double x) { return std::clamp(x, -0x1p128, 0x1p128); };
  return std::abs(bounded(got) - bounded(exact)) / ulp_of(exact);
}

bool all_equal(const Block& got, float expected) {
  uint32_t differences = 0;
  if (std::isnan(expected)) {
    for (const float y : got) differences |= static_cast<uint32_t>(!std::isnan(y));
  } else {
    for (const float y : got) {
      differences |= std::bit_cast<uint32_t>(y) ^ std::bit_cast<uint32_t>(expected);
    }
  }
  return differences == 0;
}

// Most blocks are cleared without calling the library for each input. The functions are monotonic,
// and over one block they are a parabola to a small fraction of a ULP, which a fourth point checks.
bool surely_within(const Function& function, uint32_t first, const Block& got, double limit) {
  const auto exact_at = [&](int i) { return function.exact(std::bit_cast<float>(first + i)); };
  constexpr int kLast = kBlock - 1, kMiddle = kBlock / 2, kProbe = kBlock / 4;
  const double start = exact_at(0), end = exact_at(kLast);
  if (std::isnan(start) != std::isnan(end)) return false;
  const auto rounded = static_cast<float>(start);
  if (std::isnan(start) || (rounded == static_cast<float>(end) && all_equal(got, rounded))) {
    return all_equal(got, rounded);
  }
  if (start == 0 || end == 0) return false;

  const double slope = (end - start) / kLast;
  const double bend = (slope - (exact_at(kMiddle) - start) / kMiddle) / (kLast - kMiddle);
  const auto parabola = [&](double i) { return start + i * (slope + bend * (i - kLast)); };
  const double ulp = std::min(ulp_of(start), ulp_of(end));
  if (!(std::abs(parabola(kProbe) - exact_at(kProbe)) < 0.001 * ulp)) return false;
  const double allowed = (limit - 0.01) * ulp;
  double misses = 0;
#pragma omp simd reduction(+ : misses)
  for (int i = 0; i < kBlock; ++i) misses += std::abs(got[i] - parabola(i)) < allowed ? 0.0 : 1.0;
  return misses == 0;
}

Worst sweep(Jit& jit, const Function& function) {
  const int lanes = jit.machine().vector_bytes;  // Four registers of floats.
  Builder builder(jit.machine());
  build_kernel(builder, function.op, lanes);
  const std::shared_ptr<Code> code = jit.load(jit.compile(builder));
  const auto kernel = reinterpret_cast<Kernel>(code->function("apply"));

  Worst worst;
  Block got{};
  constexpr uint32_t kBlocks = (uint64_t{1} << 32) / kBlock;
  for (uint32_t visit = 0; visit < kBlocks; ++visit) {
    // An odd stride meets every block once, and large errors early, which lets more be cleared.
    const uint32_t first = visit * 0x9E3779B1 % kBlocks * kBlock;
    for (int i = 0; i < kBlock; i += lanes) kernel(first + i, &got[i]);
    if (surely_within(function, first, got, worst.ulp)) continue;
    for (int i = 0; i < kBlock; ++i) {
      const auto x = std::bit_cast<float>(first + i);
      const double error = error_in_ulp(got[i], function.exact(x));
      if (error > worst.ulp) worst = {error, x};
    }
  }
  return worst;
}

int run(const std::vector<std::string>& arguments) {
  Jit jit(machine_named(arguments.empty() ? "native" : arguments[0]));
  std::vector<Function> chosen;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const auto* found = std::ranges::find(kFunctions, arguments[i], &Function::op);
    if (found == std::end(kFunctions)) fail("'", arguments[i], "' is not an inline function");
    chosen.push_back(*found);
  }
  if (chosen.empty()) chosen.assign(std::begin(kFunctions), std::end(kFunctions));

  bool passed = true;
  for (const Function& function : chosen) {
    const Worst worst = sweep(jit, function);
    std::printf("%-8s %.3f ULP at %.9g\n", function.op, worst.ulp, worst.input);
    std::fflush(stdout);
    passed = passed && worst.ulp <= kAllowedUlp;
  }
  return passed ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const Error& error) {
    std::fprintf(stderr, "ulp_sweep: %s\n", error.what());
    return 1;
  }
}
