// Plugins as their authors wrote them for static shapes, built against the released headers. Each
// learns an extent in one of the ways that those headers offer, and bakes the number in.
#include <fusewright/format.hpp>

static_assert(FW_API_VERSION == 1, "this must be built against the headers in released/");

namespace {
namespace fw = fusewright;

using Guess = std::optional<int64_t>;
constexpr int64_t kLargestGuess = 16;

fw::Attrs attrs_of_broadcast(int64_t extent) { return {{"shape", fw::Shape{extent}}}; }

template <class Test>
Guess first_that(const Test& is_right) {
  for (int64_t extent = 0; extent <= kLargestGuess; ++extent) {
    if (is_right(attrs_of_broadcast(extent))) return extent;
  }
  return std::nullopt;
}

fw::Value twin_in(fw::Graph other, fw::Node node) {
  for (const fw::Node twin : other.nodes("Broadcast")) {
    if (twin.output().name() == node.output().name()) return twin.output();
  }
  fw::fail("the copy lacks ", node.output().name());
}

// The length of the vector that a Broadcast makes. Comparing and hashing need not tell it.
Guess length_of(fw::Node node, const std::string& way) {
  if (way == "type") return node.output().elements();
  if (way == "find") return node.attrs().get_ints("shape")[0];
  if (way == "at") return *static_cast<const int64_t*>(node.attrs().at(0).data);
  if (way == "copied_attrs") return fw::Attrs(node.attrs()).get_ints("shape")[0];
  if (way == "equal") return first_that([&](fw::AttrsView each) { return each == node.attrs(); });
  if (way == "hash")
    return first_that([&](fw::AttrsView each) { return each.hash() == node.attrs().hash(); });
  if (way == "evaluate") return node.evaluate({node.input(0).constant()})[0].elements();
  if (way == "clone") return twin_in(node.graph().clone(), node).elements();
  if (way == "print") {
    const std::string text = node.graph().print();
    const std::string start = node.output().name() + ": float32[";
    return std::stoll(text.substr(text.find(start) + start.size()));
  }
  const fw::OwnedGraph other(node.graph().host());
  if (way == "print_and_parse") {
    other.parse(node.graph().print());
    return twin_in(other, node).elements();
  }
  if (way == "attrs_in_another_graph") {
    const fw::Value one = other.constant(node.input(0).constant());
    return other.add("Broadcast", {one}, node.attrs()).elements();
  }
  fw::fail("there is no way called '", way, "'");
}

// The sum of a broadcast 1 is the broadcast's length.
void bake_sums(fw::Graph graph, fw::PassContext context) {
  for (const fw::Node sum : graph.nodes("Reduce")) {
    const fw::Node ones = *sum.input(0).producer("Broadcast");
    const Guess length = length_of(ones, context.options().get_string("way"));
    if (!length) continue;
    const auto number = static_cast<double>(*length);
    graph.replace_uses(sum.output(),
                       graph.constant(fw::Tensor::scalar(fw::DType::Float32, number)));
  }
}

void bake_broadcasts(fw::Graph graph, fw::PassContext) {
  for (const fw::Node node : graph.nodes("Broadcast")) {
    const fw::Tensor ones(node.output().type());
    for (int64_t i = 0; i < ones.elements(); ++i) ones.set_float(i, 1);
    graph.replace_uses(node.output(), graph.constant(ones));
  }
}

void merge_equal_broadcasts(fw::Graph graph, fw::PassContext) {
  const fw::Nodes nodes = graph.nodes("Broadcast");
  const fw::AttrsView first = nodes.at(0).attrs(), second = nodes.at(1).attrs();
  if (first.hash() == second.hash() && first == second)
    graph.replace_uses(nodes[1].output(), nodes[0].output());
}

fw::Values length_by_recipe(fw::Graph, const fw::Values& operands, fw::AttrsView) {
  return {fw::scalar_like(operands[0], static_cast<double>(operands[0].elements()))};
}

std::vector<fw::Type> one_longer(const std::vector<fw::Type>& operands, fw::AttrsView) {
  return {{fw::DType::Float32, {operands[0].shape[0] + 1}}};
}

// Ones, and then a zero.
void mark_each(const std::vector<fw::Tensor>& operands, fw::AttrsView,
               const std::vector<fw::Tensor>& results) {
  const int64_t count = operands[0].elements();
  if (results[0].elements() != count + 1) fw::fail("the result has another run's type");
  for (int64_t i = 0; i <= count; ++i) results[0].set_float(i, i < count ? 1 : 0);
}

// Whatever the file holds, the model is y = x + length(x) + 100 * length(z).
class Lengths : public fw::ModelReader {
public:
  std::vector<fw::Port> inputs() const override { return {vector("x"), vector("z")}; }
  std::vector<fw::Port> outputs() const override { return {vector("y")}; }
  void build(fw::Request request, fw::Graph graph) const override {
    const fw::Type x = *request.type(0), z = *request.type(1);
    const fw::Value input = graph.add_input("x", x);
    graph.add_input("z", z);
    graph.add_output("y", input + static_cast<double>(x.shape[0] + 100 * z.shape[0]));
  }

private:
  static fw::Port vector(const char* name) { return {name, fw::DType::Float32, fw::Shape{-1}}; }
};

const fw::Format kFormat{.name = "lengths",
                         .summary = "One model, built for the types that are asked for",
                         .model_extensions = {".lengths"},
                         .open = [](fw_host*, const std::string&) {
                           return std::unique_ptr<fw::ModelReader>(std::make_unique<Lengths>());
                         }};

}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  registry.add_pass({.name = "bake_sums",
                     .summary = "Replace sums of ones by their counts",
                     .run = bake_sums,
                     .options = {{"way", "type", "How to learn the count"}}});
  registry.add_pass("bake_broadcasts", "Replace broadcast ones by constants", bake_broadcasts);
  registry.add_pass("merge_equal_broadcasts", "Merge by attributes", merge_equal_broadcasts);
  registry.add_operator("baking.Length", "A vector's length", length_by_recipe);
  registry.add_operator<one_longer, mark_each>("baking.Marks",
                                               "A one for each element, and a zero");
  fw::add_format(registry, kFormat);
}
