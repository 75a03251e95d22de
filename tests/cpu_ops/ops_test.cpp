// Generated code against the reference semantics, on special values.
#include <algorithm>
#include <cmath>
#include <random>
#include <sstream>

#include "jit/jit.hpp"
#include "support.hpp"
#include "trials.hpp"

namespace fusewright::cpu {
namespace {

using enum DType;
using Registers = std::vector<Val>;

constexpr DType kTypes[] = {Bool,   Int8,   Int16,   Int32,    Int64,   UInt8,  UInt16,
                            UInt32, UInt64, Float16, BFloat16, Float32, Float64};

constexpr const char* kInexactFunctions =
    "Rsqrt Exp Expm1 Log Log1p Sigmoid Erf Erfc Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh "
    "Acosh Atanh";

std::vector<std::string> words(const std::string& list) {
  std::istringstream stream(list);
  return {std::istream_iterator<std::string>(stream), {}};
}

Tensor reference(const std::string& op, const Tensors& operands, const Attrs& attrs = {}) {
  const OwnedGraph graph(test::host().handle());
  Values inputs;
  for (const Tensor& operand : operands) {
    inputs.push_back(graph.add_input(text('x', inputs.size()), operand.type()));
  }
  return graph.add_node(op, inputs, attrs).evaluate(operands)[0];
}

Trial trial_of(const std::string& op, const Tensors& operands, double ulp = 0,
               const Attrs& attrs = {}) {
  const Tensor expected = reference(op, operands, attrs);
  const DType from = operands.back().dtype(), to = expected.dtype();
  const auto emit = [=](Builder& builder, const Registers& x) {
    return elementwise(builder, lowering::op_named(op), from, to, x);
  };
  return {text(op, ' ', from, " to ", to), operands, expected, emit, ulp};
}

std::vector<Trial> primitive_trials(DType dtype) {
  const Tensor values = special_values(dtype);
  const Tensors one = all_combinations({values}), two = all_combinations({values, values});
  std::vector<Trial> trials;
  const auto add = [&](const std::string& ops, const Tensors& operands, double ulp = 0) {
    for (const std::string& op : words(ops)) trials.push_back(trial_of(op, operands, ulp));
  };
  add("Max Min Equal Less LessEqual", two);
  add("Select", all_combinations({special_values(Bool), values, values}));
  if (dtype != Bool) {
    add("Add Sub Mul Div Rem", two);
    add("Neg Abs Sign", one);
  }
  if (is_float(dtype)) {
    const double ulp = is_half(dtype) ? 1 : 4;
    add("Floor Ceil Round Sqrt", one);
    add(kInexactFunctions, one, ulp);
    add("Pow Atan2", two, ulp);
  } else {
    add(dtype == Bool ? "And Or Xor" : "And Or Xor ShiftLeft ShiftRight Pow", two);
    add("Not", one);
  }
  for (const DType to : kTypes) {
    trials.push_back(trial_of("Cast", one, 0, {{"to", to}}));
    if (dtype == Bool || to == Bool || bytes_of(to) != bytes_of(dtype)) continue;
    trials.push_back(trial_of("BitCast", one, 0, {{"to", to}}));
  }
  return trials;
}

// A scalar, part of a register, one register and several, between them.
void run_everywhere(const std::vector<Trial>& trials) {
  run_trials(trials, "native", 1);
  run_trials(trials, "native", 16);
  run_trials(trials, "sse2", 2);
  run_trials(trials, "avx512", 16);
  run_trials(trials, "neon", 4);
}

class EachType : public ::testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(CpuOps, EachType, ::testing::ValuesIn(kTypes),
                         [](const auto& info) { return name_of(info.param); });

TEST_P(EachType, PrimitivesMatchTheReference) { run_everywhere(primitive_trials(GetParam())); }

TEST_P(EachType, ConstantsConvertAsCastDoes) {
  const DType dtype = GetParam();
  Builder builder(machine_named("sse2"));
  builder.begin_function("f", builder.void_type(), {});
  for (const DType from : {Float64, Int64}) {
    const Tensor values = special_values(from);
    const Tensor expected = reference("Cast", {values}, {{"to", dtype}});
    for (int64_t i = 0; i < values.elements(); ++i) {
      Val got = from == Int64 ? int_constant(builder, dtype, values.get_int(i), 1)
                              : float_constant(builder, dtype, values.get_float(i), 1);
      Ty type = register_type(builder, dtype, 1);
      Val wanted = is_float(dtype) ? LLVMConstReal(type, expected.get_float(i))
                                   : LLVMConstInt(type, expected.get_int(i), is_signed(dtype));
      if (is_float(dtype) && std::isnan(expected.get_float(i))) continue;
      EXPECT_EQ(got, wanted) << text(values.get_float(i), " as ", dtype);
    }
  }
}

TEST(CpuOps, ConstantOperandsKeepTheSemantics) {
  std::vector<Trial> trials;
  for (const std::string& op : words("Max Min Div Pow")) {
    for (const double number :
         {0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 0x1p127, 0x1p-149, 1.0 * NAN}) {
      for (const int side : {0, 1}) {
        Tensors columns(2, special_values(Float32));
        columns[side] = Tensor::scalar(Float32, number);
        Trial trial = trial_of(op, all_combinations(columns), op == "Pow" ? 2 : 0);
        trial.emit = [=](Builder& builder, Registers x) {
          x[side] = float_constant(builder, Float32, number, lanes_of(x[side]));
          return elementwise(builder, lowering::op_named(op), Float32, Float32, x);
        };
        trials.push_back(trial);
      }
    }
  }
  run_trials(trials, "native", 8);
  run_trials(trials, "sse2", 1);
}

TEST(CpuOps, EveryHalfValueSurvivesARegister) {
  const Tensor bits(Type{UInt16, {65536}});
  for (int i = 0; i < 65536; ++i) bits.set_int(i, i);
  std::vector<Trial> trials;
  for (const DType half : {Float16, BFloat16}) {
    const Tensor all = reference("BitCast", {bits}, {{"to", half}});
    trials.push_back(trial_of("Cast", {all}, 0, {{"to", Float32}}));
    trials.push_back(trial_of("Mul", {all, all}));
    trials.push_back(trial_of("BitCast", {all}, 0, {{"to", UInt16}}));
    trials.push_back(trial_of("BitCast", {bits}, 0, {{"to", half}}));
  }
  run_trials(trials, "native", 8);
  run_trials(trials, "sse2", 8);
}

// Half of them any bits at all, and half where most functions do their work.
Tensor scattered_values(DType dtype, uint64_t seed) {
  const Tensor x(Type{dtype, {1 << 14}});
  std::mt19937_64 random(seed);
  std::generate_n(x.data<uint64_t>(), x.bytes() / 8, std::ref(random));
  std::uniform_real_distribution<double> fraction(-1, 1);
  for (int64_t i = 0; i < x.elements(); i += 2) {
    const int exponent = static_cast<int>(random() % 16) - 5;
    x.set_float(i, std::ldexp(fraction(random), exponent));
  }
  return x;
}

// bench/ulp_sweep tries the inline functions on every input.
TEST(CpuOps, MathsFunctionsAreAccurateAcrossTheirRange) {
  std::vector<Trial> trials;
  for (const DType dtype : {Float32, Float64}) {
    const Tensor x = scattered_values(dtype, 1), y = scattered_values(dtype, 2);
    for (const std::string& op : words(kInexactFunctions)) trials.push_back(trial_of(op, {x}, 4));
    trials.push_back(trial_of("Pow", {x, y}, 4));
    trials.push_back(trial_of("Atan2", {x, y}, 4));
    trials.push_back(trial_of("Rem", {x, y}));
  }
  run_trials(trials, "native", 32);
  run_trials(trials, "sse2", 4);
}

TEST(CpuOps, ExpOfNonpositiveIsAsAccurateAsExp) {
  std::vector<Trial> trials;
  for (const Tensor& x :
       {scattered_values(Float32, 3), all_combinations({special_values(Float32)})[0]}) {
    trials.push_back(trial_of("Exp", {reference("Neg", {reference("Abs", {x})})}, 4));
    trials.back().emit = [](Builder& builder, const Registers& r) {
      return exp_of_nonpositive(builder, r[0]);
    };
  }
  run_everywhere(trials);
}

// GELU multiplies by 1 + erf(x), and softmax counts on a masked score giving nothing at all.
TEST(CpuOps, InlineFunctionsReachTheirLimitsExactly) {
  const Tensors x = all_combinations(
      {test::tensor_of({Float32, {8}}, {0, -0.0, 200, -200, 1e30, -1e30, INFINITY, -INFINITY})});
  std::vector<Trial> trials;
  for (const std::string& op : words("Exp Expm1 Sigmoid Tanh Erf"))
    trials.push_back(trial_of(op, x));
  run_everywhere(trials);
}

TEST(CpuOps, ReduceLanesCombinesEveryLane) {
  constexpr int kLanes = 16;
  std::vector<Trial> trials;
  const auto add = [&](DType dtype, const char* op, const char* kind, double most, double one) {
    // Row i has `one` in lane i.
    const Tensor rows(Type{dtype, {kLanes, kLanes}});
    for (int i = 0; i < rows.elements(); ++i) rows.set_float(i, i % (kLanes + 1) == 0 ? one : most);
    const Tensor reduced =
        reference("Reduce", {rows}, {{"kind", kind}, {"axes", Ints{1}}, {"keep_dims", true}});
    const auto emit = [=](Builder& builder, const Registers& x) {
      return builder.splat(reduce_lanes(builder, lowering::op_named(op), dtype, x[0]), kLanes);
    };
    const Tensor expected = reference("Broadcast", {reduced}, {{"shape", rows.shape()}});
    trials.push_back({text(op, " of lanes of ", dtype), {rows}, expected, emit});
  };
  for (const DType dtype : {Int8, UInt32, Int64, BFloat16, Float32, Float64}) {
    add(dtype, "Add", "sum", 1, 256);
    add(dtype, "Mul", "prod", 2, 3);
    add(dtype, "Max", "max", -0.0, is_float(dtype) ? 0 : 5);
    add(dtype, "Min", "min", 0, is_float(dtype) ? -0.0 : -5);
  }
  add(Float32, "Max", "max", INFINITY, NAN);
  add(Float32, "Min", "min", -INFINITY, NAN);
  add(Bool, "Max", "max", 0, 1);
  add(Bool, "Min", "min", 1, 0);
  for (const char* isa : {"native", "sse2", "neon"}) run_trials(trials, isa, kLanes);
}

TEST(CpuOps, MultiplyAddIsFusedWhereTheMachineCan) {
  for (const char* isa : {"native", "sse2"}) {
    const auto trial = [](DType dtype, double a, double c, double expected) {
      const Tensors x = all_combinations({Tensor::scalar(dtype, a), Tensor::scalar(dtype, c)});
      const auto emit = [=](Builder& builder, const Registers& r) {
        return multiply_add(builder, dtype, r[0], r[0], r[1]);
      };
      return Trial{"multiply_add", x, all_combinations({Tensor::scalar(dtype, expected)})[0], emit};
    };
    const double expected = machine_named(isa).fma ? 0x1p-12 + 0x1p-26 : 0x1p-12;
    run_trials({trial(Float32, 1 + 0x1p-13, -1, expected), trial(Int8, 20, 3, -109)}, isa, 8);
  }
}

TEST(CpuOps, RandomMatchesTheReference) {
  constexpr int64_t kSeed = -987654321987654321, kStep = 7;
  const Shape shape{256};
  const Tensor positions = reference("Iota", {}, {{"dtype", Int64}, {"shape", shape}, {"axis", 0}});
  std::vector<Trial> trials;
  for (const DType dtype : {Float32, Float64}) {
    const Tensor expected = reference("Random", {Tensor::scalar(Int64, kStep)},
                                      {{"dtype", dtype}, {"shape", shape}, {"seed", kSeed}});
    const auto emit = [=](Builder& builder, const Registers& x) {
      return random_uniform(builder, dtype, kSeed, builder.index(kStep), x[0]);
    };
    trials.push_back({text("Random ", dtype), {positions}, expected, emit});
  }
  run_everywhere(trials);
}

TEST(CpuOps, MisuseIsAnError) {
  Builder builder(machine_named("native"));
  builder.begin_function("f", builder.void_type(), {});
  Val x = float_constant(builder, Float32, 1, 4), scalar = float_constant(builder, Float32, 1, 1);
  const auto fails = [&](const char* op, const Registers& operands, const char* message) {
    return test::fails_with(
        [&] { elementwise(builder, lowering::op_named(op), Float32, Float32, operands); }, message);
  };
  EXPECT_TRUE(fails("Add", {x}, "Add was given 1 operands"));
  EXPECT_TRUE(fails("Add", {x, scalar}, "operand 1 of Add is not 4 x float32"));
  EXPECT_TRUE(fails("Xor", {x, x}, "no element-wise primitive Xor for float32"));
}

}  // namespace
}  // namespace fusewright::cpu
