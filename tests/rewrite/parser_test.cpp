// What a bad rule is told.
#include <fusewright/rewrite.hpp>

#include "support.hpp"

namespace fusewright {
namespace {

TEST(RuleParser, NamesThePlaceAndTheCause) {
  const std::vector<std::pair<std::string, const char*>> cases{
      {"x * 1 -> x", "f:1:1: expected 'rule' or 'recipe'"},
      {"rule r: x * 1 -> y", "f:1:18: 'y' is not a variable of the pattern"},
      {"rule r: x -> -x", "f:1:9: a result of a pattern must come from an operator"},
      {"rule r: -x, -y -> x, y", "f:1:13: this result shares no value"},
      {"rule r: -x -> x, x", "the pattern has 1 results, but the replacement has 2"},
      {"rule r: -x\n  -> x where rnak(x) == 1",
       "f:2:14: unknown function 'rnak'; did you mean 'rank'?"},
      {"rule r: -(x: flaot) -> x", "unknown element type 'flaot'"},
      {"rule r: { a = -x; b = -x; output a } -> x", "no result of the pattern depends on 'b'"},
      {"rule r: { a = -a; output a } -> a", "'a' is defined twice, or after its use"},
      {"rule r: -x -> x inexcat", "f:1:17: expected a clause, 'rule' or 'recipe'"},
      {"rule r: x * 1.2.3 -> x", "'1.2.3' is not a number"},
      {"rule r: " + std::string(100, '('), "48 nested brackets"},
      {"rule r: " + std::string(5000, '-'), "512 terms"},
      {std::string(5 << 20, ' '), "the limit of 4 MiB"},
      {"\xFF\xFEr", "UTF-16"},
  };
  for (const auto& each : cases)
    EXPECT_TRUE(test::fails_with([&] { Rules(each.first, {}, "f"); }, each.second));
}

TEST(RuleParser, TakesTextAsPeopleSaveIt) {
  const OwnedGraph graph = test::parse("input x: int8[]\na = Neg(x)\nb = Neg(a)\noutput b");
  const Rules rules(
      "\xEF\xBB\xBF# Saved on Windows\r\n\r\nrule\tr:\xC2\xA0--x\r\n  \xE2\x86\x92 x  ");
  EXPECT_EQ(rules.apply(graph), 1U);
}

TEST(RuleParser, AMisspeltOperatorIsAnErrorAndNotARuleThatNeverFires) {
  const OwnedGraph graph(test::host().handle());
  EXPECT_TRUE(test::fails_with([&] { Rules("rule r:\n  -Sqr(x) -> x", {}, "f").apply(graph); },
                               "f:2:4: unknown operator 'Sqr'"));
  EXPECT_TRUE(test::fails_with([&] { Rules("rule r: -x").apply(graph); }, "needs '->'"));
}

}  // namespace
}  // namespace fusewright
