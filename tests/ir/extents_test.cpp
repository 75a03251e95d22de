// The algebra of extents, its guards, and their text form.
#include <gmock/gmock.h>

#include <random>

#include "support.hpp"

namespace fusewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class ExtentsTest : public testing::Test {
protected:
  std::vector<std::string> guards() const {
    std::vector<std::string> conditions;
    for (const ExtentGuard& guard : graph.guards()) conditions.push_back(guard.condition);
    return conditions;
  }

  OwnedGraph graph{static_cast<fw_host*>(nullptr)};
  Extent n = graph.add_symbol("n", 12);
  Extent m = graph.add_symbol("m", 12);
};

TEST_F(ExtentsTest, ArithmeticKeepsANormalFormAndRecordsNothing) {
  EXPECT_EQ(text(n + 1 - 1), "n");
  EXPECT_EQ(text(floor_div(12 * n, 12)), "n");
  EXPECT_EQ(text(floor_div((n + m) * 64 * n, n + m)), "64 * n");
  EXPECT_EQ(text(floor_div(floor_div(n + 1, 2) + 1, 2)), "(n + 3) / 4");
  EXPECT_EQ(text(floor_mod(8 * n + 11, 4)), "3");
  EXPECT_EQ(text(min(n, INT64_MAX), ' ', max(n * m, n), ' ', min(n, m)), "n n * m min(m, n)");
  EXPECT_TRUE(provably(2 * floor_div(n, 2) <= n));
  EXPECT_TRUE(provably(min(n, 512) <= n));
  EXPECT_FALSE(provably(n <= m));
  EXPECT_FALSE(n == m);
  EXPECT_THAT(guards(), IsEmpty());
}

TEST_F(ExtentsTest, AGuardIsRecordedOnceAndTeaches) {
  EXPECT_TRUE(holds(n <= 100));
  EXPECT_FALSE(holds(n > 200));
  EXPECT_TRUE(holds(equal(m, n)));
  EXPECT_EQ(text(m + 1), "n + 1");
  EXPECT_EQ((m * 2).most(), 200);
  EXPECT_THAT(guards(), ElementsAre("n <= 100", "m == n"));
}

TEST_F(ExtentsTest, AnEvenExtentSplitsExactly) {
  EXPECT_FALSE(n.divided_by(4));
  EXPECT_TRUE(holds(equal(floor_mod(n, 4), 0)));
  ASSERT_TRUE(n.divided_by(4));
  EXPECT_TRUE(*n.divided_by(4) * 4 == n);
  EXPECT_EQ(n.pin(), 12);
  EXPECT_EQ(n.number(), 12);
}

TEST_F(ExtentsTest, ASumIsSolvedForItsTotal) {
  const Extent total = graph.add_symbol("total", 24);
  EXPECT_TRUE(holds(equal(n + m, total)));
  EXPECT_EQ(text(total), "n + m");
}

TEST_F(ExtentsTest, OverflowPinsAndWraps) {
  EXPECT_EQ((n * INT64_MAX).number(), -12);
  EXPECT_THAT(guards(), ElementsAre("n == 12"));
}

TEST_F(ExtentsTest, OnlyTheReleasedAccessorsPin) {
  const Value x = graph.add_input("x", {DType::Float32, {n, 4}});
  const Value y = reshape(x + 1.0, {2, 2 * n});
  EXPECT_EQ(text(y.symbolic_type(), y.rank(), y.dtype()), "float32[2, 2 * n]2float32");
  EXPECT_TRUE(y.producer()->attrs().has("shape"));
  EXPECT_THAT(guards(), IsEmpty());
  EXPECT_THAT(y.producer()->attrs().get_ints("shape"), ElementsAre(2, 24));
  EXPECT_THAT(guards(), ElementsAre("n == 12"));
  EXPECT_EQ(text(x.symbolic_type()), "float32[12, 4]");
}

TEST_F(ExtentsTest, ADerivedExtentIsTwoOrMoreOrANumber) {
  const Value x = graph.add_input("x", {DType::Float32, {n}});
  const auto rest = [&](int64_t start) {
    return graph.add("Slice", {x}, {{"starts", Ints{start}}, {"shape", Extents{n - start}}});
  };
  EXPECT_EQ(text(rest(3).extents()), "[n - 3]");
  EXPECT_GE(n.least(), 5);
  EXPECT_EQ(text(rest(11).extents()), "[1]");
  EXPECT_EQ(n.number(), 12);
}

TEST(ExtentsText, RoundTrips) {
  const OwnedGraph graph = test::parse(R"(fwir 2
extent past = 5
input old: float32[past, 4]
input new: float32[n, 4]
input mask: float32[total, 1]
guard total <= 1024
all = Concat(old, new) {axis: 0}
half = Slice(all) {starts: [past - 1, 0], shape: [(n + 1) / 2, 4], steps: [2, 1]}
count = Extent() {value: (min(past + n, 64))}
output half
output count
)");
  const std::string printed = graph.print_symbolic();
  EXPECT_THAT(printed, HasSubstr("half: float32[(n + 1) / 2, 4]"));
  EXPECT_THAT(printed, HasSubstr("guard total <= 1024"));
  EXPECT_EQ(test::parse(printed).print_symbolic(), printed);
  const std::string pinned = graph.print();
  EXPECT_THAT(pinned, HasSubstr("fwir 1\n"));
  EXPECT_THAT(pinned, HasSubstr("Constant() {value: int64[] (21)}"));
}

TEST(ExtentsText, NamesWhatIsWrong) {
  const auto refuses = [](const std::string& fwir, std::string_view words) {
    return test::fails_with([&] { test::parse(fwir); }, words);
  };
  EXPECT_TRUE(refuses("fwir 1\ninput x: float32[n]", "'fwir 2' may have symbols"));
  EXPECT_TRUE(refuses("fwir 2\ninput x: float32[n]\ny: float32[k] = Neg(x)",
                      "3:12: the symbol 'k' is not defined"));
  EXPECT_TRUE(refuses("fwir 2\nextent n = 4\nguard n > 9", "its sides are 9 and 4"));
  EXPECT_TRUE(refuses("fwir 2\nextent n = 1", "from 2 to 2^40"));
  EXPECT_TRUE(refuses("fwir 2\ninput x: bool[" + std::string(100, '('), "nested brackets"));
}

// Random formulas and questions. Each is also worked out on plain numbers, at many points; where
// the guards hold, every answer must be right.
class RandomAlgebra {
public:
  explicit RandomAlgebra(unsigned seed) : random_(seed) {
    const Ints hints{pick(2, 12), pick(2, 12), pick(2, 12)};
    for (size_t i = 0; i < kPoints; ++i) {
      Ints& point = points_.emplace_back(hints);
      for (int64_t& value : point) value = pick(0, 2) == 0 ? value : pick(2, 24);
    }
    Extents shape;
    for (size_t s = 0; s < hints.size(); ++s) {
      shape.push_back(graph_.add_symbol("s", hints[s]));
      terms_.push_back({shape.back(), {}});
      for (const Ints& point : points_) terms_.back().values.push_back(point[s]);
    }
    graph_.add_output("x", graph_.add_input("x", {DType::Bool, shape}));
  }

  void step() {
    const Term a = draw();
    const Term b = draw();
    if (pick(0, 4) > 0) return combine(static_cast<fw_extent_op>(pick(1, 7)), a, b);
    if (pick(0, 19) == 0) return claim({FW_EQUAL, a, number(a.extent.pin())}, true);
    // An equation is rarely true by chance.
    const Term level = level_with(b, a);
    const Claim question{static_cast<fw_relation>(pick(1, 4)), a, pick(0, 1) == 0 ? b : level};
    claim(question, holds({question.relation, question.a.extent, question.b.extent}));
  }

  // Gives the number of points other than the hints that it could check.
  int check() {
    for (const Term& a : terms_) {
      claim({FW_LESS_EQUAL, number(a.extent.least()), a}, true);
      claim({FW_LESS_EQUAL, a, number(a.extent.most())}, true);
      const Claim question{static_cast<fw_relation>(pick(1, 4)), a, draw()};
      if (provably({question.relation, a.extent, question.b.extent})) claim(question, true);
    }
    const Model model(graph_);
    int checked = 0;
    for (size_t i = 0; i < kPoints; ++i) {
      if (!accepts(model, points_[i])) continue;
      checked += points_[i] != hints_of(graph_.input(0).extents()) ? 1 : 0;
      for (const Term& term : terms_) {
        const Extent now(fw_extent_simplify(term.extent.c()));
        EXPECT_EQ(now.at(points_[i]), term.values[i]) << text(now, " at ", points_[i]);
      }
      for (const auto& [asked, answer] : claims_)
        EXPECT_EQ(provably({asked.relation, asked.a.values[i], asked.b.values[i]}), answer);
    }
    return checked;
  }

private:
  static constexpr size_t kPoints = 24;
  struct Term {
    Extent extent;
    Ints values;
  };
  struct Claim {
    fw_relation relation;
    Term a;
    Term b;
  };

  static bool accepts(const Model& model, const Shape& shape) {
    try {
      model.build({Type{DType::Bool, shape}});
      return true;
    } catch (const Error&) {
      return false;
    }
  }
  int64_t pick(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % static_cast<uint64_t>(most - least + 1));
  }
  static Term number(int64_t value) { return {value, Ints(kPoints, value)}; }
  Term draw() {
    return pick(0, 2) == 0 ? number(pick(-3, 8)) : terms_[pick(0, std::ssize(terms_) - 1)];
  }
  Term level_with(const Term& term, const Term& other) {
    combine(FW_EXTENT_ADD, term, number(other.extent.hint() - term.extent.hint()));
    return terms_.back();
  }
  void claim(const Claim& asked, bool answer) { claims_.emplace_back(asked, answer); }
  void combine(fw_extent_op op, const Term& a, const Term& b) {
    Term result{0, {}};
    for (size_t i = 0; i < kPoints; ++i)
      result.values.push_back(Extent(a.values[i]).apply(op, b.values[i]).hint());
    if (std::ranges::any_of(result.values, [](int64_t v) { return std::abs(v) > 100'000; })) return;
    result.extent = a.extent.apply(op, b.extent);
    terms_.push_back(result);
  }

  std::mt19937 random_;
  OwnedGraph graph_{test::host().handle()};
  std::vector<Ints> points_;
  std::vector<Term> terms_;
  std::vector<std::pair<Claim, bool>> claims_;
};

TEST(ExtentsProperty, EveryAnswerIsRightWhereTheGuardsHold) {
  int checked = 0;
  for (unsigned seed = 0; seed < 1500 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomAlgebra algebra(seed);
    for (unsigned step = 0; step < 6 + seed % 20; ++step) algebra.step();
    checked += algebra.check();
  }
  EXPECT_GT(checked, 3000);
}

}  // namespace
}  // namespace fusewright
