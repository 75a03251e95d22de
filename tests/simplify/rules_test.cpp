#include <cmath>
#include <random>
#include <set>

#include "formula.hpp"

namespace fusewright::test {
namespace {

using enum DType;
using DTypes = std::vector<DType>;

const DTypes kFloats{Float16, BFloat16, Float32, Float64};
const DTypes kSigned{Int8, Int32, Int64};
const DTypes kUnsigned{UInt8, UInt64};
const DTypes kIntegers{Int8, Int32, Int64, UInt8, UInt64};
const DTypes kBits{Bool, Int8, Int64, UInt8, UInt64};
const DTypes kWithSign{Float16, BFloat16, Float32, Float64, Int8, Int64};
const DTypes kNumbers{Float16, BFloat16, Float32, Float64, Int8, Int64, UInt8, UInt64};

struct Example {
  const char* rule;  // Empty for a near miss, which no rule may touch.
  const char* formula;
  DTypes dtypes;
};

const std::vector<Example> kExact{
    {"neutral_operand", "Add(-0, x)", kNumbers},
    {"neutral_operand", "Sub(x, 0)", kNumbers},
    {"neutral_operand", "Mul(1, x)", kNumbers},
    {"neutral_operand", "Div(x, 1)", kNumbers},
    {"neutral_operand", "Max(x, -inf)", kNumbers},
    {"neutral_operand", "Min(inf, x)", kNumbers},
    {"neutral_operand", "Or(0, x)", kBits},
    {"neutral_operand", "Xor(x, 0)", kBits},
    {"neutral_operand", "And(x, Not(0))", kBits},
    {"neutral_operand", "ShiftLeft(x, 0)", kIntegers},
    {"", "Add(x, 0)", kFloats},
    {"", "Sub(x, -0)", kFloats},
    {"", "Div(1, x)", kNumbers},
    {"", "ShiftRight(0, x)", kIntegers},
    {"", "And(x, 1)", kIntegers},
    {"", "And(x, inf)", kSigned},
    {"", "Max(x, 0)", kWithSign},
    {"absorbing_operand", "And(0, x)", kBits},
    {"absorbing_operand", "Or(x, Not(0))", kBits},
    {"same_operands", "Max(x, x)", kNumbers},
    {"same_operands", "Xor(x, x)", kBits},
    {"to_negation", "Sub(-0, x)", kNumbers},
    {"to_negation", "Mul(-1, x)", kWithSign},
    {"to_negation", "Div(x, -1)", kWithSign},
    {"", "Sub(0, x)", kFloats},
    {"", "Div(-1, x)", kWithSign},
    {"", "Div(x, inf)", kUnsigned},
    {"add_negation", "Add(Neg(x), y)", kNumbers},
    {"add_negation", "Sub(x, Neg(y))", kNumbers},
    {"", "Neg(Sub(x, y))", kFloats},
    {"cancel_signs", "Mul(Neg(x), Neg(y))", kNumbers},
    {"cancel_signs", "Mul(3, Neg(x))", kNumbers},
    {"cancel_signs", "Div(Neg(x), 3)", kFloats},
    {"", "Div(Neg(x), Neg(y))", kIntegers},
    {"undo_twice", "Neg(Neg(x))", kNumbers},
    {"undo_twice", "Not(Not(x))", kBits},
    {"already_done", "Abs(Abs(x))", kNumbers},
    {"already_done", "Sign(Sign(x))", kNumbers},
    {"already_done", "Floor(Round(x))", kFloats},
    {"already_done", "Abs(Neg(x))", kUnsigned},
    {"sign_is_unread", "Abs(Neg(x))", kWithSign},
    {"divide_by_power_of_two", "Div(x, -8)", kFloats},
    {"divide_by_power_of_two", "Div(x, 0.25)", kFloats},
    {"divide_by_power_of_two", "Div(x, 0x1p127)", {Float32}},
    {"", "Div(x, 0x1p-149)", {Float32}},
    {"", "Div(x, 0x1p-1074)", {Float64}},
    {"", "Div(x, 0x1p-16)", {Float16}},
    {"", "Div(x, 3)", kNumbers},
    {"", "Div(x, 8)", kIntegers},
    {"known_select", "Select(Less(x, y), z, z)", kNumbers},
    {"known_select", "Select(Less(1, 2), x, y)", kNumbers},
    {"known_select", "Select(Not(Less(x, y)), x, y)", kNumbers},
    {"known_select", "Select(x, 1, 0)", {Bool}},
    {"", "Select(Less(x, y), x, y)", kFloats},
    {"merge_casts", "back(float64(x))", {Float16, BFloat16, Float32, Int8, Int32, Bool}},
    {"merge_casts", "bfloat16(float32(x))", {Float16, Int8}},
    {"merge_casts", "uint8(int64(x))", {Int8, Int32}},
    {"", "back(float16(x))", {BFloat16, Float32, Int32}},
    {"", "back(float64(x))", {Int64, UInt64}},
    {"", "uint8(float32(x))", {Int8}},
    {"", "int64(uint32(x))", {Int8}},
    {"", "back(bool(x))", kNumbers},
    {"part_of_complex", "Imag(Complex(x, y))", {Float32, Float64}},
    {"small_power", "Pow(x, 0)", kNumbers},
    {"small_power", "Pow(x, 1)", kNumbers},
    {"small_power", "Pow(x, 3)", kIntegers},
    {"whole_power", "Pow(x, 13)", kIntegers},
    {"", "Pow(x, -1)", kSigned},
    {"", "Pow(x, -2)", kWithSign},
    {"", "Pow(x, 4)", kFloats},
    {"", "Pow(2, x)", kNumbers},
    {"zero_operand", "Mul(x, 0)", kIntegers},
    {"with_itself", "Sub(x, x)", kIntegers},
    {"with_itself", "Less(x, x)", kBits},
    {"with_itself", "Equal(x, x)", kBits},
    {"merge_constants", "Add(Add(100, x), 100)", kIntegers},
    {"merge_constants", "Add(Sub(x, 7), 100)", kIntegers},
    {"merge_constants", "Mul(100, Mul(x, 3))", kIntegers},
    {"subtract_constant", "Sub(Sub(5, x), 100)", kIntegers},
    {"common_factor", "Sub(Mul(x, z), Mul(y, x))", kIntegers},
    {"factor_out_of_sum", "sum(Mul(3, x))", kIntegers},
    {"", "Div(x, x)", kIntegers},
    {"", "Div(Div(x, y), z)", kIntegers},
};

// Within the error of Pow, and the same on special values.
const std::vector<Example> kPowers{
    {"small_power", "Pow(x, 2)", kFloats},          {"small_power", "Pow(x, 3)", kFloats},
    {"small_power", "Pow(x, -1)", kFloats},         {"square_root_power", "Pow(x, 0.5)", kFloats},
    {"square_root_power", "Pow(x, -0.5)", kFloats},
};

const std::vector<std::pair<const char*, const char*>> kInexact{
    {"zero_operand", "Add(x, 0)"},
    {"zero_operand", "Mul(0, x)"},
    {"with_itself", "Sub(x, x)"},
    {"with_itself", "LessEqual(x, x)"},
    {"over_itself", "Div(x, x)"},
    {"subtract_constant", "Sub(Add(x, 3), 0.5)"},
    {"merge_constants", "Add(Sub(3, x), 0.5)"},
    {"merge_constants", "Mul(Mul(x, 3), 5)"},
    {"common_factor", "Sub(Mul(x, z), Mul(x, y))"},
    {"common_factor", "Sub(Mul(z, x), Mul(x, y))"},
    {"common_factor", "Add(Mul(y, x), Mul(z, x))"},
    {"factor_out_of_sum", "sum(Mul(x, 3))"},
    {"factor_out_of_sum", "sum(Neg(x))"},
    {"divide_by_constant", "Div(x, 3)"},
    {"merge_divisions", "Div(Div(x, y), z)"},
    {"merge_divisions", "Div(x, Div(y, z))"},
    {"divide_by_function", "Div(x, Sqrt(y))"},
    {"divide_by_function", "Div(x, Rsqrt(y))"},
    {"divide_by_function", "Div(x, Exp(y))"},
    {"inverse_functions", "Log(Exp(x))"},
    {"inverse_functions", "Exp(Log(x))"},
    {"log_of_root", "Log(Rsqrt(x))"},
    {"square_of_root", "Mul(Sqrt(x), Sqrt(x))"},
    {"square_of_root", "Mul(Rsqrt(x), Rsqrt(x))"},
    {"root_of_square", "Sqrt(Mul(x, x))"},
    {"product_of_functions", "Mul(Exp(x), Exp(y))"},
    {"product_of_functions", "Mul(Sqrt(x), Sqrt(y))"},
    {"whole_power", "Pow(x, -5)"},
    {"skip_rounding", "back(float32(x))"},
};

struct RuleLog : Observer {
  std::set<std::string> applied;
  void remark(std::string_view /*pass*/, Node /*node*/, const Decision& decision) override {
    applied.insert(decision.reason);
  }
};

struct Simplified {
  OwnedGraph before;
  OwnedGraph after;
  RuleLog log;

  Simplified(std::string_view text, DType dtype, const Pipeline& passes)
      : before(formula(text, dtype)), after(before.clone()) {
    passes.run(after, &log);
  }
  ::testing::AssertionResult agrees(const Tensors& inputs, double tolerance) const {
    return close(interpret(after, inputs), interpret(before, inputs), tolerance);
  }
};

TEST(ExactRules, KeepEveryBitOfSpecialValuesAndLeaveNearMisses) {
  const Pipeline passes = pipeline("passes: [simplify]");
  for (const Example& example : kExact) {
    for (const DType dtype : example.dtypes) {
      SCOPED_TRACE(text(example.formula, " in ", dtype));
      const Simplified graph(example.formula, dtype, passes);
      if (*example.rule == 0) {
        EXPECT_EQ(graph.after.print(), graph.before.print());
      } else {
        EXPECT_TRUE(graph.log.applied.contains(example.rule));
      }
      EXPECT_TRUE(graph.agrees(special_inputs(graph.before, 1), 0));
    }
  }
}

bool is_same_power(double got, double expected, double epsilon) {
  if (std::isnan(expected)) return std::isnan(got);
  if (std::signbit(got) != std::signbit(expected)) return false;
  return got == expected || std::abs(got / expected - 1) <= 2 * epsilon;
}

TEST(PowerRules, KeepSpecialValuesAndStayWithinTwoUnitsInTheLastPlace) {
  const Pipeline passes = pipeline("passes: [simplify]");
  const std::array epsilons{0x1p-10, 0x1p-7, 0x1p-23, 0x1p-52};
  for (const Example& example : kPowers) {
    for (size_t i = 0; i < kFloats.size(); ++i) {
      SCOPED_TRACE(text(example.formula, " in ", kFloats[i]));
      const Simplified graph(example.formula, kFloats[i], passes);
      EXPECT_TRUE(graph.log.applied.contains(example.rule));
      const Tensors inputs = special_inputs(graph.before, 2);
      const std::vector<double> got = values_of(interpret(graph.after, inputs)[0]);
      const std::vector<double> expected = values_of(interpret(graph.before, inputs)[0]);
      for (size_t k = 0; k < got.size(); ++k)
        EXPECT_PRED3(is_same_power, got[k], expected[k], epsilons.at(i));
    }
  }
}

TEST(InexactRules, RunOnlyUnderFastMathAndAreTrueOfRealNumbers) {
  const Pipeline strict = pipeline("passes: [cse, simplify]");
  const Pipeline fast = pipeline("passes: [cse, simplify]\nfast_math: true");
  for (const auto& [rule, source] : kInexact) {
    SCOPED_TRACE(source);
    EXPECT_TRUE(Simplified(source, Float64, strict).log.applied.empty());
    const Simplified graph(source, Float64, fast);
    EXPECT_TRUE(graph.log.applied.contains(rule));
    EXPECT_TRUE(graph.agrees(ordinary_inputs(graph.before), 1e-7));
  }
}

std::string random_formula(std::mt19937& random, int depth, DType dtype) {
  const auto pick = [&](std::initializer_list<const char*> words) -> std::string {
    return words.begin()[random() % words.size()];
  };
  if (depth == 0) return pick({"x", "x", "x", "y", "y", "0", "-0", "1", "-1", "2", "inf", "-inf"});
  const std::string a = random_formula(random, depth - 1, dtype);
  const std::string b = random_formula(random, static_cast<int>(random() % depth), dtype);
  const bool real = is_float(dtype);
  switch (random() % 8) {
    case 0: return text(pick({"Neg", "Neg", "Abs", "Sign", real ? "Floor" : "Not"}), "(", a, ")");
    case 1: return text("Neg(", a, ")");
    case 2: return text("back(", pick({"float16", "float64", "int8", "uint32"}), "(", a, "))");
    case 3: return text("back(Max(float64(", a, "), float64(", b, ")))");
    case 4: return text("Select(", pick({"Less", "Equal"}), "(x, ", b, "), ", a, ", ", b, ")");
    default: {
      const std::string op = pick({"Add", "Sub", "Mul", "Div", "Min", real ? "Max" : "And"});
      return random() % 2 == 0 ? text(op, "(", a, ", ", b, ")") : text(op, "(", b, ", ", a, ")");
    }
  }
}

TEST(ExactRules, KeepEveryBitOfRandomFormulas) {
  const Pipeline passes = pipeline("passes: [cse, simplify, reorder_casts, cse, simplify]");
  size_t rewritten = 0;
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const DType dtype = kNumbers[seed % kNumbers.size()];
    const std::string source = random_formula(random, 4, dtype);
    const Simplified graph(source, dtype, passes);
    ASSERT_TRUE(graph.agrees(special_inputs(graph.before, seed), 0))
        << source << " in " << name_of(dtype) << " became\n"
        << graph.after.print();
    rewritten += graph.log.applied.empty() ? 0 : 1;
  }
  EXPECT_GT(rewritten, 1000U);
}

TEST(RuleOptions, ChooseRulesByNameAndRefuseUnknownOnes) {
  const auto applied = [](const std::string& options) {
    const Pipeline passes = pipeline("passes: [simplify: {" + options + "}]");
    return Simplified("Div(Neg(Neg(x)), 2)", Float32, passes).log.applied;
  };
  EXPECT_EQ(applied("only_rules: [undo_twice]"), std::set<std::string>{"undo_twice"});
  EXPECT_FALSE(applied("disable_rules: [undo_twice]").contains("undo_twice"));
  EXPECT_TRUE(fails_with([&] { applied("disable_rules: [undo]"); }, "unknown rule 'undo'"));
}

}  // namespace
}  // namespace fusewright::test
