// The checker refutes what is wrong, for the types for which it is.
#include <fusewright/rewrite.hpp>

#include "support.hpp"

namespace fusewright {
namespace {

testing::AssertionResult is_judged(const std::string& rule, bool passes, const char* words) {
  const RuleVerdict verdict = Rules("rule r: " + rule).check(test::host().handle()).at(0);
  if (verdict.passed == passes && verdict.report.find(words) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << verdict.report;
}

constexpr const char* kForFloatsOnly = "refuted for float16, bfloat16, float32, float64";

TEST(Checker, RefutesWhatOnlyHoldsForRealNumbers) {
  EXPECT_TRUE(is_judged("x * 0 -> 0", false, kForFloatsOnly));
  EXPECT_TRUE(is_judged("x * 0 -> 0", false, "x = float32[] ("));
  EXPECT_TRUE(is_judged("(x + $c) - $c -> x", false, kForFloatsOnly));
  EXPECT_TRUE(is_judged("(x + c) - c -> x where shape(x) == shape(c)", false, kForFloatsOnly));
  EXPECT_TRUE(is_judged("Log(Exp(x)) -> x", false, kForFloatsOnly));
  EXPECT_TRUE(is_judged("x + 0 -> x", false, "the pattern gives 0, and the replacement -0"));
}

TEST(Checker, RefutesARuleThatForgetsBroadcasting) {
  EXPECT_TRUE(is_judged("Select(c, x, x) -> x", false, "the replacement has the type"));
  EXPECT_TRUE(is_judged("((x: integer) + y) - y -> x", false, "the replacement has the type"));
}

TEST(Checker, RefutesWrongAxesAndIntegerEdges) {
  EXPECT_TRUE(is_judged("Transpose(Transpose(x) {perm: $p}) {perm: $p} -> x", false, "refuted"));
  EXPECT_TRUE(is_judged("((x: integer) * 2) / 2 -> x", false, "refuted for int8"));
  EXPECT_TRUE(is_judged("MatMul((a: integer), b) -> MatMul(b, a)", false, "refuted"));
}

TEST(Checker, AcceptsWhatIsExactForTheTypesThatItClaims) {
  EXPECT_TRUE(is_judged("(x: integer) * 0 -> 0", true, "is exact for int8"));
  EXPECT_TRUE(is_judged("(x: number) * 0 -> 0 inexact for float", true, "is close for float16"));
  EXPECT_TRUE(is_judged("Log(Exp(x)) -> x inexact", true, "is close for"));
  EXPECT_TRUE(is_judged("Transpose(-x) {perm: $p} -> -Transpose(x) {perm: $p}", true, "float32"));
  EXPECT_TRUE(is_judged("Select(Not(c), a, b) -> Select(c, b, a)", true, "float32"));
}

TEST(Checker, InexactIsNoExcuseAndNoInstanceIsNoPass) {
  EXPECT_TRUE(is_judged("Log(Exp(x)) -> -x inexact", false, "which is not within 0.001"));
  EXPECT_TRUE(is_judged("--x -> x where rank(x) == 9", false, "was not tested"));
}

TEST(Checker, TestsACallback) {
  const Rules rules("rule r: a - b",
                    [](const Match& match) { return Values{match["b"] - match["a"]}; });
  EXPECT_FALSE(rules.check(test::host().handle()).at(0).passed);
}

}  // namespace
}  // namespace fusewright
