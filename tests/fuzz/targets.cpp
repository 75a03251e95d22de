#include "targets.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <fusewright/rewrite.hpp>
#include <fusewright/script.hpp>

#include "cli/tensor_files/npy.hpp"
#include "support.hpp"

namespace fusewright::fuzz {
namespace {

// Larger graphs are valid too, but running them would take all of the fuzzer's time.
constexpr int64_t kMaxElementsToRun = 512;
constexpr size_t kMaxNodesToRun = 200;

const test::Scratch& scratch() {
  static const test::Scratch folder;
  return folder;
}

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

bool is_small(Graph graph) {
  const auto fits = [](Value value) {
    const auto is_short = [](int64_t extent) { return extent <= kMaxElementsToRun; };
    return value.elements() <= kMaxElementsToRun && std::ranges::all_of(value.dims(), is_short);
  };
  const Nodes nodes = graph.nodes();
  return nodes.size() <= kMaxNodesToRun && std::ranges::all_of(graph.inputs(), fits) &&
         std::ranges::all_of(nodes, [&](Node node) {
           return std::ranges::all_of(node.outputs(), fits) &&
                  (!node.body() || is_small(node.body()));
         });
}

// Whatever a reader accepts must be a valid graph that prints, reads back, compiles and runs.
void exercise(Graph graph) {
  graph.verify();
  if (!is_small(graph)) return;
  const std::string printed = graph.print();
  const OwnedGraph again(graph.host());
  try {
    again.parse(printed);
  } catch (const Error& error) {
    throw std::logic_error(text("a printed graph does not read back: ", error.what()));
  }
  require(again.print() == printed, "a printed graph reads back as another");

  static const Pipeline expand = test::pipeline("passes: [expander]");
  static const Pipeline rest =
      test::pipeline("passes: [simplify, cse, cluster, splitter, dead_code]");
  expand.run(graph);
  if (is_small(graph)) Program(rest, graph).run(test::random_inputs(graph));
}

void read_model(const char* file, std::string_view bytes) {
  const Model model(test::host(), scratch().write(file, bytes));
  print_script(model);
  std::vector<std::optional<Type>> types;
  for (const Port& port : model.inputs()) {
    Type type{port.dtype.value_or(DType::Float32), port.shape.value_or(Shape{})};
    std::ranges::replace(type.shape, -1, 2);
    types.push_back(port.optional ? std::nullopt : std::optional(type));
  }
  exercise(model.build(types));
}

void read_tensors(std::string_view bytes) {
  const auto touch = [](const Tensor& tensor) {
    if (tensor.elements() > 0) tensor.get_float(tensor.elements() - 1);
  };
  if (!bytes.starts_with("PK")) return touch(cli::parse_npy(bytes, "tensor.npy"));
  const cli::Npz archive(bytes, "tensors.npz");
  for (const std::string& name : archive.names()) touch(archive.read(name));
}

// It is not run, since a pipeline may name programs to start.
void read_pipeline(std::string_view bytes) {
  // A pipeline may also name any file, so only names inside the scratch folder get through.
  if (bytes.find_first_of("/\\") != std::string_view::npos) fail("has a path");
  const std::string origin = scratch().path("pipeline.yaml");
  const std::string printed = Pipeline::parse(test::host(), bytes, origin).print();
  try {
    const std::string again = Pipeline::parse(test::host(), printed, origin).print();
    require(again == printed, "a printed pipeline reads back as another");
  } catch (const Error& error) {
    throw std::logic_error(text("a printed pipeline does not read back: ", error.what()));
  }
}

void read_rules(std::string_view bytes) {
  const OwnedGraph graph = test::parse(R"(fwir 2
input x: float32[n, 4]
one = Constant() {value: float32[] (1)}
minus = Neg(x)
product = Mul(minus, one)
size = Abs(product)
values, places = Sort(minus) {axis: 1}
sum = Add(values, one)
flat = Reshape(minus) {shape: [4 * n]}
output size
output places
output sum
output flat
)");
  Rules(bytes).apply(graph);
  try {
    graph.verify();
  } catch (const Error& error) {
    throw std::logic_error(text("rules left an invalid graph: ", error.what()));
  }
}

// The index gets its checksum first, or no change would ever get past that. The programs are loaded
// but not run, since they are code.
void read_saved(std::string bytes) {
  constexpr size_t kTailBytes = 32;
  if (bytes.size() >= kTailBytes) {
    char* tail = bytes.data() + bytes.size() - kTailBytes;
    uint64_t start = 0;
    std::memcpy(&start, tail, sizeof start);
    start = std::min<uint64_t>(start, tail - bytes.data());
    const XXH128_hash_t hash = XXH3_128bits(&bytes[start], tail - &bytes[start]);
    std::memcpy(tail + sizeof start, &hash, sizeof hash);
  }
  // A saved program may name a library to load, so none with a path gets through.
  if (bytes.find(".so") != std::string::npos) fail("has a library");
  const Model model(test::host(), scratch().write("model.fwp", bytes));
  print_script(model);
  static const Pipeline pipeline = test::pipeline("backend: cpu");
  const Session session(pipeline, model);
}

}  // namespace

bool feed(std::string_view target, std::string_view bytes) {
  try {
    if (target == "fwir") {
      read_model("model.fwir", bytes);
    } else if (target == "onnx") {
      read_model("model.onnx", bytes);
    } else if (target == "kernel_json") {
      read_model("model.info", bytes);
    } else if (target == "rules") {
      read_rules(bytes);
    } else if (target == "saved") {
      read_saved(std::string(bytes));
    } else if (target == "npy") {
      read_tensors(bytes);
    } else {
      require(target == "pipeline", "there is no such fuzz target");
      read_pipeline(bytes);
    }
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
}

}  // namespace fusewright::fuzz
