#include "trials.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "jit/jit.hpp"

namespace fusewright::cpu {
namespace {

constexpr int kMostLanes = 64;

// clang-format off
constexpr double kFloats[] = {
    0, 1, 2, 3, 0.5, 1.5, 2.5, 0.1, 0.75, 0.999, 7.3, 20, 89, 103, 127.5, 256, 710, 1e-4, 1e6 + 0.5,
    88.7228, 709.782712, 745, 3.141592653589793,
    65504, 65519.999, 65520, 0x1p-14, 0x1p-24, 0x1p-25, 0x1.000002p-25, 0x1.8p-24,
    // Ties of float16 and bfloat16, and what float32 would round to such a tie.
    0x1.002p0, 0x1.006p0, 0x1.00200001p0, 0x1.01p0, 0x1.03p0, 0x1.01000001p0, 0x1.02ffffffp0,
    0x1p23 + 1, 0x1p31, 0x1p32, 0x1p52 + 1, 0x1p63, 0x1p64, 1e30, 0x1.fffffep127, 0x1p-126,
    0x1p-133, 0x1p-149, 1e200, 0x1.fffffffffffffp1023, 0x1p-1022, 0x1p-1074, INFINITY, NAN};
constexpr int64_t kIntegers[] = {
    0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128, 255, 257, 2049, 32767, 32768, 65520,
    0x1010001, 0x1000001, 0x7FFFFFFF, 0x80000000, 0x1010000000000001, INT64_MAX};
// clang-format on

char* element(const Tensor& tensor, int64_t index) {
  return tensor.data<char>() + index * bytes_of(tensor.dtype());
}

double last_place(DType dtype, double value) {
  const auto place = [value](int fraction_bits, int least_exponent) {
    return std::ldexp(1.0, std::max(std::ilogb(value), least_exponent) - fraction_bits);
  };
  if (dtype == DType::Float16) return place(10, -14);
  if (dtype == DType::BFloat16) return place(7, -126);
  return dtype == DType::Float32 ? place(23, -126) : place(52, -1022);
}

bool agrees(const Trial& trial, const Tensor& result, int64_t index) {
  const DType dtype = result.dtype();
  if (std::memcmp(element(result, index), element(trial.expected, index), bytes_of(dtype)) == 0) {
    return true;
  }
  if (!is_float(dtype)) return false;
  const double got = result.get_float(index), expected = trial.expected.get_float(index);
  if (std::isnan(expected)) return std::isnan(got);
  if (std::isinf(expected) || std::signbit(got) != std::signbit(expected)) return false;
  return std::abs(got - expected) <= trial.ulp * last_place(dtype, expected);
}

std::string shown(const Tensor& tensor, int64_t index) {
  if (!is_float(tensor.dtype())) return text(tensor.get_int(index));
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.17g", tensor.get_float(index));
  return digits.data();
}

void expect_agreement(const Trial& trial, const Tensor& result) {
  for (int64_t i = 0; i < result.elements(); ++i) {
    if (agrees(trial, result, i)) continue;
    std::string operands;
    for (const Tensor& operand : trial.operands) operands += text(' ', shown(operand, i));
    ADD_FAILURE() << trial.name << " of" << operands << " gave " << shown(result, i) << ", not "
                  << shown(trial.expected, i);
    return;
  }
}

// void name(result*, a*, b*, c*), for one vector.
void add_function(Builder& builder, const std::string& name, const Trial& trial, int lanes) {
  Val function =
      builder.begin_function(name, builder.void_type(), std::vector(4, builder.pointer_type()));
  std::vector<Val> registers;
  for (const Tensor& operand : trial.operands) {
    Val stored = LLVMBuildLoad2(builder.ir(), memory_type(builder, operand.dtype(), lanes),
                                LLVMGetParam(function, registers.size() + 1), "");
    LLVMSetAlignment(stored, 1);
    registers.push_back(from_memory(builder, operand.dtype(), stored));
  }
  Val result = trial.emit(builder, registers);
  ASSERT_EQ(LLVMTypeOf(result), register_type(builder, trial.expected.dtype(), lanes))
      << trial.name;
  Val stored = to_memory(builder, trial.expected.dtype(), result);
  LLVMSetAlignment(LLVMBuildStore(builder.ir(), stored, LLVMGetParam(function, 0)), 1);
  LLVMBuildRetVoid(builder.ir());
}

}  // namespace

Tensor special_values(DType dtype) {
  const auto count =
      static_cast<int64_t>(is_float(dtype) ? std::size(kFloats) : std::size(kIntegers));
  Tensor values(Type{dtype, {dtype == DType::Bool ? 2 : 2 * count}});
  for (int64_t i = 0; i < values.elements(); ++i) {
    if (is_float(dtype)) {
      values.set_float(i, i < count ? kFloats[i] : -kFloats[i - count]);
    } else {
      values.set_int(i, i < count ? kIntegers[i] : ~kIntegers[i - count]);
    }
  }
  return values;
}

std::vector<Tensor> all_combinations(const std::vector<Tensor>& columns) {
  int64_t count = 1;
  for (const Tensor& column : columns) count *= column.elements();
  count = (count + kMostLanes - 1) / kMostLanes * kMostLanes;
  std::vector<Tensor> operands;
  int64_t period = 1;
  for (const Tensor& column : columns) {
    const Tensor& operand = operands.emplace_back(Type{column.dtype(), {count}});
    const int64_t values = column.elements(), bytes = bytes_of(column.dtype());
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(element(operand, i), element(column, i / period % values), bytes);
    }
    period *= values;
  }
  return operands;
}

void run_trials(const std::vector<Trial>& trials, const std::string& isa, int lanes) {
  SCOPED_TRACE(text(isa, ", ", lanes, " lanes"));
  Jit jit(machine_named(isa));
  Builder builder(jit.machine());
  for (size_t i = 0; i < trials.size(); ++i) add_function(builder, text('f', i), trials[i], lanes);
  const std::string object = jit.compile(builder);
  for (const char* routine : {"__trunc", "__extend", "__gnu_", "__fix", "__float"}) {
    EXPECT_EQ(object.find(routine), std::string::npos) << "the code calls " << routine << "...";
  }
  if (!jit.machine().runs_here) return;

  const std::shared_ptr<Code> code = jit.load(object);
  for (size_t i = 0; i < trials.size(); ++i) {
    const auto function =
        reinterpret_cast<void (*)(void*, void*, void*, void*)>(code->function(text('f', i)));
    const std::vector<Tensor>& operands = trials[i].operands;
    const Tensor result(trials[i].expected.type());
    for (int64_t at = 0, count = result.elements(); at < count; at += lanes) {
      const auto operand = [&](size_t k) { return element(operands[k % operands.size()], at); };
      function(element(result, at), operand(0), operand(1), operand(2));
    }
    expect_agreement(trials[i], result);
  }
}

}  // namespace fusewright::cpu
