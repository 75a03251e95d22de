// A line "# Free: 70 40" in a case says that those numbers of its shapes may be any others.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>

#include "cases.hpp"

namespace fusewright::test {
namespace {

std::vector<std::string> cases_with_free_extents() {
  std::vector<std::string> names;
  for (const std::string& name : names_in(CASES, ".fwir")) {
    if (!remark_in(name, "Free").empty()) names.push_back(name);
  }
  return names;
}

// The statements of a case, with each free number in a shape as `change` spells it.
std::string resized(const std::string& name, const Ints& free,
                    const std::function<std::string(int64_t)>& change) {
  std::ifstream file(text(CASES, '/', name, ".fwir"));
  std::string all;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#') || line.starts_with("fwir")) continue;
    const size_t shape = line.starts_with("input") ? line.find('[') : line.find("shape: [");
    for (size_t at = shape; at != line.npos && line[at] != ']'; ++at) {
      if (std::isdigit(line[at]) == 0 || std::isalnum(line[at - 1]) != 0) continue;
      size_t length = 0;
      const int64_t number = std::stoll(line.substr(at), &length);
      if (std::ranges::count(free, number) > 0) line.replace(at, length, change(number));
    }
    all += line + '\n';
  }
  return all;
}

class FreeExtents : public ::testing::TestWithParam<std::string> {};

TEST_P(FreeExtents, OneProgramServesRaggedSizes) {
  Ints free;
  std::string start = "fwir 2\n";
  std::istringstream numbers(remark_in(GetParam(), "Free"));
  for (int64_t number = 0; numbers >> number; free.push_back(number))
    start += text("extent s", number, " = ", number, '\n');
  const auto symbol = [](int64_t number) { return text('s', number); };
  const Session session(emulated(), Model(parse(start + resized(GetParam(), free, symbol))));
  for (const double share : {1.0, 0.0, 0.4}) {
    const auto size = [&](int64_t number) { return text(5 + std::lround(share * (number - 5))); };
    const OwnedGraph pinned = parse(resized(GetParam(), free, size));
    const Tensors inputs = random_inputs(pinned);
    EXPECT_TRUE(close(session.run(inputs), interpret(pinned, inputs))) << share;
  }
  EXPECT_EQ(session.compilations(), 1U);
}

INSTANTIATE_TEST_SUITE_P(Cases, FreeExtents, ::testing::ValuesIn(cases_with_free_extents()),
                         [](const auto& info) { return info.param; });

TEST(SymbolicIndices, HaveThirtyTwoBitsUnderAGuard) {
  const auto compiled = [](const char* length) {
    return Program::symbolic(emulated(), parse(text("fwir 2\nextent n = ", length,
                                                    "\ninput x: int8[n]\ny = Neg(x)\noutput y")));
  };
  const Program narrow = compiled("1000");
  EXPECT_TRUE(has(all_of(narrow, "code"), "typedef int32 Index"));
  EXPECT_FALSE(narrow.plan().guards().empty());
  EXPECT_TRUE(has(all_of(compiled("3000000000"), "code"), "typedef int64 Index"));
}

}  // namespace
}  // namespace fusewright::test
