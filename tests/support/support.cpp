#include "support.hpp"

#include <filesystem>

#include "cli/check/checking.hpp"
#include "common/files.hpp"

namespace fusewright::test {
namespace {

::testing::AssertionResult unless(const std::string& problem) {
  return problem.empty() ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << problem;
}

}  // namespace

const Host& host() {
  static const Host shared = [] {
    Host made;
    made.add_path(TEST_PLUGIN_DIR);
    return made;
  }();
  return shared;
}

OwnedGraph parse(std::string_view fwir) {
  OwnedGraph graph(host().handle());
  graph.parse(fwir.find("fwir ") == fwir.npos ? text("fwir 1\n", fwir) : text(fwir));
  return graph;
}

Pipeline pipeline(const std::string& yaml) {
  const bool named = yaml.find("backend:") != yaml.npos || yaml.find("extends:") != yaml.npos;
  Pipeline made = Pipeline::parse(host(), named ? yaml : yaml + "\nbackend: reference");
  made.set("cache_directory", "");
  return made;
}

Tensor random_tensor(const Type& type, uint64_t seed) { return cli::random_tensor(type, seed); }

Tensors random_inputs(Graph graph, uint64_t seed) { return cli::random_inputs(graph, seed); }

Tensor tensor_of(const Type& type, const std::vector<double>& values) {
  if (type.elements() != std::ssize(values)) fail(values.size(), " values do not fill ", type);
  Tensor tensor(type);
  for (int64_t i = 0; i < type.elements(); ++i) tensor.set_float(i, values[i]);
  return tensor;
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = tensor.get_float(i);
  return values;
}

Tensors interpret(Graph graph, const Tensors& inputs) { return cli::interpret(graph, inputs); }

::testing::AssertionResult close(const Tensors& got, const Tensors& expected,
                                 std::optional<double> tolerance) {
  if (got.size() != expected.size())
    return unless(text(got.size(), " tensors, not ", expected.size()));
  for (size_t i = 0; i < got.size(); ++i) {
    const double allowed = tolerance.value_or(cli::default_tolerance(expected[i].dtype()));
    const std::string found = cli::difference(got[i], expected[i], allowed);
    if (!found.empty()) return unless(text("tensor ", i, ": ", found));
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult matches_interpreter(const Pipeline& pipeline, Graph graph,
                                               std::optional<double> tolerance) {
  const Tensors inputs = random_inputs(graph);
  return unless(cli::difference_in_two_runs(Program(pipeline, graph), inputs,
                                            interpret(graph, inputs),
                                            tolerance.value_or(cli::default_tolerance(graph))));
}

size_t count(Graph graph, std::string_view op) { return cli::count_nodes(graph, op); }

::testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    return unless(message.find(words) != message.npos ? "" : text("it failed with: ", message));
  }
  return unless("it did not fail");
}

Scratch::Scratch() : folder_(core::resolve_path(::testing::TempDir()) + "/fusewright-XXXXXX") {
  if (::mkdtemp(folder_.data()) == nullptr) fail("cannot make the folder ", folder_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::path(const std::string& name) const {
  return name.empty() ? folder_ : folder_ + '/' + name;
}

std::string Scratch::write(const std::string& name, std::string_view bytes) const {
  core::write_file(path(name), bytes);
  return path(name);
}

std::string Scratch::read(const std::string& name) const {
  return core::read_file(path(name), "file");
}

}  // namespace fusewright::test
