#include <atomic>
#include <thread>

#include "recorder.hpp"

namespace fusewright::test {
namespace {

using Numbers = std::vector<double>;

// Everything that it is made from is gone when it returns.
Session probe_session(size_t capacity = 0) {
  const Scratch scratch;
  const Host own;
  own.add_path(PROBE_LIBRARY);
  return {{own, "reference"}, {own, scratch.write("model.probe", "")}, capacity};
}

Tensors feeds(const Numbers& x, double rows, const Tensor& bias = {}) {
  return {bias, tensor_of({DType::Float32, {std::ssize(x)}}, x),
          Tensor::scalar(DType::Int64, rows)};
}

TEST(Session, SpecialisesOnShapesDecidingValuesAndOptionalInputs) {
  const Session session = probe_session();
  const Tensors reused = feeds({1, 2}, 1);
  EXPECT_EQ(values_of(session.run(reused)[0]), (Numbers{2, 3}));
  reused[2].set_int(0, 2);
  EXPECT_EQ(values_of(session.run(reused)[0]), (Numbers{2, 3, 2, 3}));
  EXPECT_EQ(values_of(session.run(feeds({5}, 2))[0]), (Numbers{6, 6}));
  EXPECT_EQ(values_of(session.run(feeds({5}, 2, Tensor::scalar(DType::Float32, 10)))[0]),
            (Numbers{15, 15}));
}

TEST(Session, KeepsTheMostRecentlyUsedPrograms) {
  const Session session = probe_session(2);
  const Program one = session.program(feeds({1}, 1));
  const Program two = session.program(feeds({1}, 2));
  EXPECT_EQ(session.program(feeds({9}, 1)).plan(), one.plan());
  session.program(feeds({1}, 3));
  EXPECT_EQ(session.program(feeds({1}, 1)).plan(), one.plan());
  EXPECT_NE(session.program(feeds({1}, 2)).plan(), two.plan());
}

TEST(Session, NamesAWrongInput) {
  const Session session = probe_session();
  Tensors inputs = feeds({1}, 1);
  inputs[1] = random_tensor({DType::Float32, {2, 2}});
  EXPECT_TRUE(fails_with([&] { session.run(inputs); },
                         "'x' has the wrong shape: expected float32[length], given float32[2, 2]"));
  inputs[1] = Tensor();
  EXPECT_TRUE(fails_with([&] { session.run(inputs); }, "input 'x' is missing"));
  EXPECT_TRUE(fails_with([&] { session.run({}); }, "the model has 3 inputs"));
}

TEST(Session, WrapsAGraphAndIgnoresLaterEditsOfItsPipeline) {
  const Pipeline edited = pipeline("backend: probe");
  const Session session(edited, Model(parse("input x: float32[]\ny = Neg(x)\noutput y")));
  edited.set("backend.spoil", "Neg");
  EXPECT_EQ(values_of(session.run({Tensor::scalar(DType::Float32, 2)})[0]), Numbers{-2});
}

TEST(Session, RunsFromSeveralThreadsWhileProgramsComeAndGo) {
  const Session session = probe_session(2);
  std::atomic<int> right = 0;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 200; ++round) {
        const int rows = 1 + round / 3 % 4;
        const double x = 1000 * thread + round;
        right += values_of(session.run(feeds({x}, rows))[0]) == Numbers(rows, x + 1);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(right, 800);
}

}  // namespace
}  // namespace fusewright::test
