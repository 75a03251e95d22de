// A plugin with one of everything, sound and faulty, for the tests of the host and the command.
#include <algorithm>
#include <csignal>
#include <fusewright/backend.hpp>
#include <fusewright/format.hpp>
#include <unordered_map>

namespace {

using namespace fusewright;
using Tensors = std::vector<Tensor>;

void note(Graph, PassContext context) {
  const AttrsView options = context.options();
  context.remark({},
                 allow(options.get_string("word"), ' ', options.get_int("number"), ' ',
                       options.get_float("scale"), ' ', options.get_ints("list"), ' ',
                       options.get_bool("flag"), ' ', context.settings().get_bool("fast_math")));
}

void nothing(Graph, PassContext) {}

void fuse_all(Graph graph, PassContext context) {
  Nodes members = graph.nodes();
  std::erase_if(members, [](Node node) { return node.op() == "Constant"; });
  if (members.empty()) return;
  context.remark(members.back(), refuse("nothing is left to take in"));
  graph.fuse(members);
}

// Removes one pair of negations each time it runs.
void peel(Graph graph, PassContext) {
  for (const Node node : graph.nodes("Neg")) {
    if (const auto inner = node.input(0).producer("Neg"))
      return graph.replace_uses(node.output(), inner->input(0));
  }
}

void price_each(Graph graph, PassContext context) {
  for (const Node node : graph.nodes()) {
    const Price price = context.price({node});
    context.remark(node, price.possible ? allow("quote ", price.seconds) : price.possible);
  }
}

void turn_add_into_sub(Graph graph, PassContext) {
  for (const Node node : graph.nodes("Add"))
    graph.replace_uses(node.output(), node.input(0) - node.input(1));
}

void close_cycle(Graph graph, PassContext) {
  graph.nodes().front().set_input(0, graph.nodes().back().output());
}

Values square(Graph, const Values& operands, AttrsView) { return {operands[0] * operands[0]}; }

std::vector<Type> two_like_first(const std::vector<Type>& operands, AttrsView) {
  return {operands.at(0), operands.at(0)};
}

void sum_and_difference(const Tensors& operands, AttrsView, const Tensors& results) {
  for (int64_t i = 0; i < operands[0].elements(); ++i) {
    results[0].set_float(i, operands[0].get_float(i) + operands[1].get_float(i));
    results[1].set_float(i, operands[0].get_float(i) - operands[1].get_float(i));
  }
}

// Interprets its plan, but gets the first element of any kernel with `spoiled` in it wrong.
class ProbeRun : public RunContext {
public:
  ProbeRun(Graph plan, std::string spoiled) : plan_(plan), spoiled_(std::move(spoiled)) {}

  void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
           double* seconds) override {
    std::unordered_map<Value, Tensor> values;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor copy = values[plan_.input(i)] = Tensor(plan_.input(i).type());
      std::copy_n(Tensor(inputs[i]).data<char>(), copy.bytes(), copy.data<char>());
    }
    for (const Node node : plan_.nodes()) {
      Tensors operands;
      for (const Value operand : node.inputs()) operands.push_back(values.at(operand));
      const Tensors results = node.evaluate(operands);
      for (size_t i = 0; i < results.size(); ++i) values[node.output(i)] = results[i];
      if (!node.body()) continue;
      if (!spoiled_.empty() && !node.body().nodes(spoiled_).empty()) results[0].set_float(0, 99);
      if (seconds != nullptr) *seconds++ = 7;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& result = values.at(plan_.output(i));
      std::copy_n(result.data<char>(), result.bytes(), Tensor(outputs[i]).data<char>());
    }
  }

private:
  Graph plan_;
  std::string spoiled_;
};

class ProbeExecutable : public Executable {
public:
  ProbeExecutable(Graph plan, const Attrs& options) : plan_(plan), options_(options) {}

  std::unique_ptr<RunContext> new_context() const override {
    return std::make_unique<ProbeRun>(plan_, options_.get_string("spoil"));
  }
  void report(Node, AttrsRef facts) const override {
    facts.set("schedule", text(options_.get_int("threads"), " threads"));
  }

private:
  Graph plan_;
  Attrs options_;
};

class ProbeBackend : public Backend {
public:
  ProbeBackend(AttrsView options, AttrsView) : options_(options) {}

  Target target() const override { return {}; }
  Price price(Graph kernel) const override {
    for (const std::string& op : options_.get_strings("refuse")) {
      if (!kernel.nodes(op).empty()) decline("it has no ", op);
    }
    if (std::ssize(kernel.nodes()) > options_.get_int("most_nodes")) decline("too many nodes");
    Price price;
    price.seconds = ++quotes_;
    return price;
  }
  std::unique_ptr<Executable> compile(Graph plan) override {
    for (const Node node : plan.nodes()) {
      if (node.body()) price(node.body());
      if (!node.body() && node.op() != "Constant" && node.op() != "Reshape") fail("illegal plan");
    }
    return std::make_unique<ProbeExecutable>(plan, options_);
  }

private:
  Attrs options_;
  mutable int quotes_ = 0;
};

// Whatever the file holds: y = x + bias, repeated in `rows` rows.
class ProbeModel : public ModelReader {
public:
  std::vector<Port> inputs() const override {
    return {{"bias", DType::Float32, Shape{}, {}, true},
            {"x", DType::Float32, Shape{-1}, {"length"}},
            {"rows", DType::Int64, Shape{}}};
  }
  std::vector<Port> outputs() const override { return {{"y"}}; }
  void build(Request request, Graph graph) const override {
    graph.add_input("rows", *request.type(2));
    const Value x = graph.add_input("x", *request.type(1));
    const Value sum = request.type(0) ? x + graph.add_input("bias", *request.type(0)) : x + 1;
    graph.add_output("y", broadcast(sum, {request.value(2).get_int(0), x.elements()}));
  }
};

const Format kFormat{
    .name = "probe_format",
    .summary = "A model for tests",
    .model_extensions = {".probe"},
    .open = [](fw_host*, const std::string&) -> std::unique_ptr<ModelReader> {
      return std::make_unique<ProbeModel>();
    },
    .write =
        [](Graph, AttrsView options, Files files) {
          files.append(files.name(), "first");
          files.append(options.get_string("beside"), "other");
          files.append(files.name(), " and last");
        },
    .options = {{"beside", "beside.txt", "The name of a second file"}},
};

}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  registry.add_pass({.name = "probe_note",
                     .summary = "Remarks on its options",
                     .run = note,
                     .options = {{"word", "plain", "A string"},
                                 {"number", 1, "An integer"},
                                 {"scale", 0.5, "A float"},
                                 {"list", Ints{}, "Integers"},
                                 {"flag", false, "A bool"}},
                     .aliases = {"probe_alias"}});
  registry.add_pass({.name = "probe_late",
                     .summary = "Has order rules",
                     .run = nothing,
                     .needs = {"probe_note"},
                     .after = {"probe_peel"},
                     .order_reason = "it reads their notes"});
  registry.add_pass("probe_fuse", "Fuses everything", fuse_all);
  registry.add_pass("probe_peel", "Removes a double negation", peel);
  registry.add_pass("probe_price", "Prices each node", price_each);
  registry.add_pass("probe_wrong", "Changes the result", turn_add_into_sub);
  registry.add_pass("probe_cycle", "Breaks the graph", close_cycle);
  registry.add_pass("probe_throw", "Throws", [](Graph, PassContext) { throw 42; });
  registry.add_pass("probe_crash", "Crashes", [](Graph, PassContext) { std::raise(SIGABRT); });
  registry.add_operator("probe.Square", "x * x", square);
  registry.add_operator<two_like_first, sum_and_difference>("probe.Both", "a + b and a - b");
  add_backend<ProbeBackend>(registry, "probe", "A backend for tests",
                            {{"refuse", std::vector<std::string>{}, "Primitives that it lacks"},
                             {"most_nodes", 1000, "Its largest kernel"},
                             {"spoil", "", "A primitive that it gets wrong"},
                             {"threads", 1, "Only reported"}});
  add_format(registry, kFormat);
}
