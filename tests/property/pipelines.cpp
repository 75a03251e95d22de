// Random valid pipelines. Those that change results on purpose are left out.
#include "generate.hpp"

namespace property {
namespace {

using Choices = std::vector<const char*>;

std::vector<std::string> draw_passes(Random& random) {
  // In their usual order, each with some of its settings.
  static const std::vector<Choices> fusing{
      {"expander"},
      {"complex_expander"},
      {"simplify", "repeat: {passes: [simplify, cse], max: 4}"},
      {"cluster", "cluster", "cluster", "cluster: {level: 0}", "cluster: {level: 1}",
       "cluster: {disable_ops: [Mul, Transpose]}"},
      {"shape_ops_splitter", "shape_ops_splitter: {ops: [Reshape, Broadcast, Transpose, Cast]}"},
      {"splitter", "splitter", "splitter", "splitter: {stitch: false}",
       "splitter: {recompute: false}", "splitter: {siblings: false}", "splitter: {max_nodes: 4}"},
      {"atomic_clean", "atomic_clean: {separate: true}"},
      {"stitch_atomic_clean", "stitch_atomic_clean: {separate: true}"},
      {"parallel_fusion", "parallel_fusion: {max_kernels: 2}"},
  };
  static const Choices anywhere{"simplify",        "cse",
                                "dead_code",       "reorder_casts",
                                "axis_normalizer", "raise_reduction_precision",
                                "optimize_assign", "complex_expander"};
  std::vector<std::string> passes;
  const int64_t kept_percent = random.pick({50, 85, 100});
  for (const Choices& choices : fusing) {
    if (random.percent(kept_percent)) passes.emplace_back(random.pick(choices));
  }
  for (int extra = random.pick({0, 0, 1, 2, 5}); extra > 0; --extra) {
    const int64_t place = random.between(0, std::ssize(passes));
    passes.insert(passes.begin() + place, random.pick(anywhere));
  }
  if (random.percent(10)) random.shuffle(passes);
  return passes;
}

std::string draw_backend(const std::string& name, Random& random) {
  if (name == "cpu") return fw::text("{name: cpu, threads: ", random.between(1, 3), '}');
  if (name == "cuda") {
    return fw::text("{name: cuda, device: emulate",
                    random.percent(20) ? ", cooperative: false}" : "}");
  }
  if (name != "reference") return name;
  const Choices options{"atomics: true", "atomics: false", "grid_barrier: false",
                        "on_chip_bytes: 64"};
  return fw::text("{name: reference, ", random.pick(options), '}');
}

}  // namespace

std::string PipelineText::yaml(std::string_view line_prefix) const {
  std::string out = fw::text(line_prefix, "backend: ", backend, '\n');
  for (const std::string& line : settings) out += fw::text(line_prefix, line, '\n');
  out += fw::text(line_prefix, "passes: [");
  for (size_t i = 0; i < passes.size(); ++i) out += fw::text(i > 0 ? ", " : "", passes[i]);
  return out + "]\n";
}

PipelineText random_pipeline(const fw::Host& host, const std::string& backend, uint64_t seed) {
  constexpr int kMostAttempts = 200;
  Random random(~seed);
  PipelineText pipeline{draw_backend(backend, random), {}, {}};
  if (random.percent(20)) pipeline.settings.emplace_back("deterministic: true");
  // The host knows which orders are valid.
  for (int attempt = 1;; ++attempt) {
    pipeline.passes = draw_passes(random);
    try {
      fw::Pipeline::parse(host, pipeline.yaml());
      return pipeline;
    } catch (const fw::Error& error) {
      const bool is_order =
          std::string_view(error.what()).find("must come after") != std::string::npos;
      if (!is_order || attempt == kMostAttempts) throw;
    }
  }
}

}  // namespace property
