#include "cli/check/blame.hpp"

#include "cli/check/checking.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

class PassChecker : public Observer {
public:
  explicit PassChecker(std::function<std::string(Graph)> compare) : compare_(std::move(compare)) {}

  void after_pass(std::string_view pass, Graph graph, bool changed, double /*seconds*/) override {
    ++step_;
    if (!changed || !verdict.empty()) return;
    std::string found;
    try {
      found = compare_(graph);
    } catch (const Error& error) {
      found = error.what();
    }
    if (!found.empty())
      verdict = text("the first wrong pass is '", pass, "' (step ", step_, "): after it, ", found);
  }

  std::string verdict;

private:
  std::function<std::string(Graph)> compare_;
  int step_ = 0;
};

Pipeline without_passes(const Job& job) {
  const std::string yaml = job.pipeline().print();
  Pipeline bare = Pipeline::parse(job.host(), yaml.substr(0, yaml.rfind("\npasses: ")));
  bare.set("cache_directory", "");
  return bare;
}

// A graph that holds nothing but the kernel.
OwnedGraph alone(Node kernel) {
  OwnedGraph graph = kernel.body().clone();
  fuse_all(graph);
  return graph;
}

std::string first_wrong_kernel(const Job& job, Graph plan, const Tensors& inputs,
                               double tolerance) {
  const Pipeline bare = without_passes(job);
  std::string verdict;
  size_t index = 0;
  interpret(plan, inputs, [&](Node node, const Tensors& operands, const Tensors& results) {
    if (!node.body() || !verdict.empty()) return;
    const std::string found =
        difference_in_two_runs(Program(bare, alone(node)), operands, results, tolerance);
    const std::string sources = sources_of(node);
    if (!found.empty())
      verdict = text("every pass is right; the first wrong kernel is number ", index, " (",
                     operators_of(node), sources.empty() ? "" : "; from ", sources, "): ", found);
    ++index;
  });
  return verdict;
}

}  // namespace

std::string blame(const Job& job, const Tensors& inputs, const Tensors& expected,
                  double tolerance) {
  PassChecker passes([&](Graph graph) {
    return difference(graph, interpret(graph, inputs), expected, tolerance);
  });
  const Program program(job.pipeline(), job.graph(), &passes);
  if (!passes.verdict.empty()) return passes.verdict;
  std::string kernel = first_wrong_kernel(job, program.plan(), inputs, tolerance);
  if (!kernel.empty()) return kernel;
  return "every pass is right, and so is each kernel alone: either rounding errors add up (see "
         "--tolerance), or the backend joins its kernels wrongly";
}

}  // namespace fusewright::cli
