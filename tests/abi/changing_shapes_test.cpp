// Code that was built for static shapes stays right in a session whose shapes keep changing.
#include <fusewright/build.hpp>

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

OwnedGraph with_free_vectors() {
  OwnedGraph graph(released_host().handle());
  for (const char* name : {"x", "z"})
    graph.add_input(name, SymbolicType{DType::Float32, {graph.add_symbol(text("n", name), 9)}});
  return graph;
}

Value sum_of(Value vector) { return reduce("sum", vector, {0}, false); }

Value length_by_broadcast(Value vector) {
  const Value ones = broadcast(scalar_like(vector, 1), vector.extents());
  ones.set_name(vector.name() + "_ones");
  return sum_of(ones);
}

// y = x + length(x) + 100 * length(z).
Model model_of_lengths(const std::function<Value(Value)>& length) {
  const OwnedGraph graph = with_free_vectors();
  const Value first = length(graph.input(0));
  graph.add_output("y", graph.input(0) + (first + 100 * length(graph.input(1))));
  return Model(graph);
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

std::string with_passes(const std::string& passes) {
  return text("backend: reference\npasses: [", passes, "]");
}

TEST(Released, WithoutItFewProgramsServeAllShapes) {
  EXPECT_LE(expect_lengths(with_passes(""), model_of_lengths(length_by_broadcast)), 3U);
}

TEST(Released, APassMayBakeInWhatItSaw) {
  for (const char* way : {"type", "find", "at", "copied_attrs", "equal", "hash", "evaluate",
                          "clone", "print", "print_and_parse", "attrs_in_another_graph"}) {
    expect_lengths(with_passes(text("{pass: bake_sums, way: ", way, "}")),
                   model_of_lengths(length_by_broadcast));
  }
}

TEST(Released, APassMayPutAValueOfTheShapeThatItSawInPlaceOfAnother) {
  for (const char* pass : {"bake_broadcasts", "merge_equal_broadcasts"})
    expect_lengths(with_passes(pass), model_of_lengths(length_by_broadcast));
}

TEST(Released, ARecipeAndATypeRuleMayBakeInWhatTheySaw) {
  const auto by_recipe = [](Value vector) { return apply("baking.Length", vector); };
  const auto by_type_rule = [](Value vector) { return sum_of(apply("baking.Marks", vector)); };
  for (const char* passes : {"", "expander, simplify"}) {
    expect_lengths(with_passes(passes), model_of_lengths(by_recipe));
    expect_lengths(with_passes(passes), model_of_lengths(by_type_rule));
  }
}

TEST(Released, AFormatMayBakeInWhatItWasAskedFor) {
  const Scratch scratch;
  expect_lengths(with_passes(""), Model(released_host(), scratch.write("model.lengths", "any")));
}

TEST(Released, ABackendMeetsNeitherSymbolsNorTheirValues) {
  const auto by_extent = [](Value vector) { return extent_like(vector, vector.extent(0)); };
  expect_lengths("backend: pointwise\nfallback: reference\npasses: [cluster, splitter]",
                 model_of_lengths(by_extent));
}

// It has something for each of the examples, whose results depend on both lengths.
Value work_for_examples(Value x, Value z) {
  const Value doubled = (x * x - x) * 2;
  const Value column = reshape(apply("example.Snake", doubled), Extents{x.extent(0), 1});
  const Value table = apply("MatMul", column, reshape(z, Extents{1, z.extent(0)})) / 3;
  return apply("example.Median", table);
}

TEST(Released, TheExamplesStayRight) {
  const OwnedGraph graph = with_free_vectors();
  graph.add_output("y", work_for_examples(graph.input(0), graph.input(1)));
  for (const char* backend : {"cpu", "pointwise\nfallback: reference"}) {
    const std::string yaml = text("backend: ", backend,
                                  "\npasses: [hoist_scale, doubling, expander, cluster, splitter]");
    const Session session(Pipeline::parse(released_host(), yaml), Model(graph));
    for (const auto& [n, m] : kLengths) {
      const OwnedGraph pinned(released_host().handle());
      const Value x = pinned.add_input("x", Type{DType::Float32, {n}});
      pinned.add_output("y",
                        work_for_examples(x, pinned.add_input("z", Type{DType::Float32, {m}})));
      const Tensors inputs = random_inputs(pinned);
      EXPECT_TRUE(close(session.run(inputs), interpret(pinned, inputs))) << n << ", " << m;
    }
  }
}

}  // namespace
}  // namespace fusewright::test
