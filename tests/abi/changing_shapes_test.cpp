// Code that was built for static shapes stays right in a session whose shapes keep changing.
#include <algorithm>

#include "support.hpp"

namespace fusewright::test {
namespace {

// Equal and then unequal, back to one that was met, and the two that broadcast or are empty.
constexpr std::array<std::pair<int64_t, int64_t>, 8> kLengths{
    {{5, 5}, {5, 7}, {7, 7}, {3, 5}, {5, 5}, {1, 4}, {0, 2}, {6, 3}}};

const Host& released_host() {
  static const Host only = [] {
    const Host made;
    made.add_path(RELEASED_PLUGIN_DIR);
    return made;
  }();
  return only;
}

// A model of the vectors x and z, whose lengths nx and nz are free.
Model with_free_vectors(const std::string& body) {
  const Scratch scratch;
  const char* start = R"(fwir 2
    extent nx = 9
    extent nz = 9
    input x: float32[nx]
    input z: float32[nz]
    one = Constant() {value: float32[] (1)}
    )";
  return {released_host(), scratch.write("model.fwir", start + body + "\noutput y")};
}

// Each gives the length of the vector @.
constexpr const char* kByBroadcast = R"(
  @_ones = Broadcast(one) {shape: [n@]}
  @_length = Reduce(@_ones) {kind: sum, axes: [0]})";
constexpr const char* kByRecipe = "\n@_length = baking.Length(@)";
constexpr const char* kByTypeRule = R"(
  @_marks = baking.Marks(@)
  @_length = Reduce(@_marks) {kind: sum, axes: [0]})";
constexpr const char* kByExtent = R"(
  @_count = Extent() {value: (n@)}
  @_length = Cast(@_count) {to: float32})";

// y = x + length(x) + 100 * length(z).
Model model_of_lengths(const std::string& length) {
  std::string of_x = length, of_z = length;
  std::ranges::replace(of_x, '@', 'x');
  std::ranges::replace(of_z, '@', 'z');
  return with_free_vectors(of_x + of_z + R"(
    hundred = Constant() {value: float32[] (100)}
    hundreds = Mul(z_length, hundred)
    both = Add(x_length, hundreds)
    y = Add(x, both))");
}

// Gives the number of compilations.
size_t expect_lengths(const std::string& yaml, const Model& model) {
  SCOPED_TRACE(yaml);
  const Session session(Pipeline::parse(released_host(), yaml), model);
  for (const auto& [n, m] : kLengths) {
    const Type type{DType::Float32, {n}};
    const Tensors inputs{tensor_of(type, std::vector(n, 0.5)),
                         random_tensor({DType::Float32, {m}})};
    const auto expected = static_cast<double>(n + 100 * m) + 0.5;
    EXPECT_EQ(values_of(session.run(inputs).at(0)), std::vector(n, expected)) << n << ", " << m;
  }
  return session.compilations();
}

// A session makes symbols only for a backend that takes them.
std::string with_passes(const std::string& passes) {
  return text("backend: cpu\npasses: [", passes, "]");
}

TEST(Released, WithoutItFewProgramsServeAllShapes) {
  EXPECT_LE(expect_lengths(with_passes(""), model_of_lengths(kByBroadcast)), 3U);
}

TEST(Released, APassMayBakeInWhatItSaw) {
  for (const char* way : {"type", "find", "at", "copied_attrs", "equal", "hash", "evaluate",
                          "clone", "print", "print_and_parse", "attrs_in_another_graph"}) {
    expect_lengths(with_passes(text("{bake_sums: {way: ", way, "}}")),
                   model_of_lengths(kByBroadcast));
  }
}

TEST(Released, APassMayPutAValueOfTheShapeThatItSawInPlaceOfAnother) {
  for (const char* pass : {"bake_broadcasts", "merge_equal_broadcasts"})
    expect_lengths(with_passes(pass), model_of_lengths(kByBroadcast));
}

TEST(Released, ARecipeAndATypeRuleMayBakeInWhatTheySaw) {
  for (const char* passes : {"", "expander, simplify"}) {
    expect_lengths(with_passes(passes), model_of_lengths(kByRecipe));
    expect_lengths(with_passes(passes), model_of_lengths(kByTypeRule));
  }
}

TEST(Released, AFormatMayBakeInWhatItWasAskedFor) {
  const Scratch scratch;
  expect_lengths(with_passes(""), Model(released_host(), scratch.write("model.lengths", "any")));
}

TEST(Released, ABackendMeetsNeitherSymbolsNorTheirValues) {
  expect_lengths("backend: pointwise\nfallback: cpu\npasses: [cluster, splitter]",
                 model_of_lengths(kByExtent));
}

TEST(Released, TheExamplesStayRight) {
  const Model model = with_free_vectors(R"(
    two = Constant() {value: float32[] (2)}
    square = Mul(x, x)
    less = Sub(square, x)
    doubled = Mul(less, two)
    wavy = example.Snake(doubled)
    column = Reshape(wavy) {shape: [nx, 1]}
    row = Reshape(z) {shape: [1, nz]}
    table = MatMul(column, row)
    halved = Div(table, two)
    y = example.Median(halved))");
  for (const char* backend : {"cpu", "pointwise\nfallback: cpu"}) {
    const std::string yaml = text("backend: ", backend,
                                  "\npasses: [hoist_scale, doubling, expander, cluster, splitter]");
    const Session session(Pipeline::parse(released_host(), yaml), model);
    for (const auto& [n, m] : kLengths) {
      const OwnedGraph pinned = model.build({Type{DType::Float32, {n}}, Type{DType::Float32, {m}}});
      const Tensors inputs = random_inputs(pinned);
      EXPECT_TRUE(close(session.run(inputs), interpret(pinned, inputs))) << n << ", " << m;
    }
  }
}

}  // namespace
}  // namespace fusewright::test
