// Scripts as any format may write them.
#include "scripted.hpp"

namespace fusewright::test {
namespace {

::testing::AssertionResult is_refused(std::vector<ScriptStep> steps, std::string_view words) {
  const Scripted scripted(std::move(steps));
  return fails_with([&] { print_script(scripted.model); }, words);
}

TEST(Script, IsCheckedAsItIsWritten) {
  const ScriptStep done{FW_STEP_RETURN, {0}};
  EXPECT_TRUE(is_refused({{99}}, "the unknown kind 99"));
  EXPECT_TRUE(is_refused({{FW_STEP_COPY, {0}, {}}}, "`copy` cannot have 1 inputs and 0 outputs"));
  EXPECT_TRUE(is_refused({{FW_STEP_COPY, {-2}, {1}}}, "the register -2"));
  EXPECT_TRUE(is_refused({{FW_STEP_PART, {0}, {1}, 5}}, "the part 5"));
  EXPECT_TRUE(is_refused({{FW_STEP_ELSE}}, "`else` has nothing to close"));
  EXPECT_TRUE(is_refused({{FW_STEP_IF, {0}}, done}, "`if` has no end"));
  EXPECT_TRUE(is_refused({{FW_STEP_COPY, {0}, {1}}}, "must end with `return`"));
  EXPECT_TRUE(is_refused({done, done}, "follows `return`"));
}

TEST(Script, ScansAndCollectsRows) {
  const Scripted scripted(Scripted::negating_loop());
  EXPECT_EQ(print_script(scripted.model),
            "_, r1 = loop(_, _, r0)\n  r2 = part 0(r1)\nr3 = end(r2)\nreturn(r3)\n");
  const Session session(Pipeline::parse(scripted.host, "backend: reference"), scripted.model);
  const Tensor x = tensor_of({DType::Float32, {3, 2}}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(close(session.run({x}), {tensor_of(x.type(), {-5, -6, -3, -4, -1, -2})}));
  EXPECT_EQ(session.compilations(), 1U);
  EXPECT_TRUE(fails_with([&] { session.run({Tensor()}); }, "input 'x' is missing"));
}

}  // namespace
}  // namespace fusewright::test
