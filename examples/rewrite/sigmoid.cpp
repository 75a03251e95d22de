// The rewrite of pipeline.yaml, as the pass `sigmoid`. A rule with no arrow has a callback.
#include <fusewright/rewrite.hpp>

namespace fw = fusewright;

FUSEWRIGHT_PLUGIN(registry) {
  fw::add_rules(registry, "sigmoid", "Replace 1 / (1 + exp(-x)) with Sigmoid",
                "rule sigmoid: 1 / (1 + Exp(-x)) inexact", [](const fw::Match& match) {
                  return fw::Values{fw::apply("Sigmoid", match["x"])};
                });
}
