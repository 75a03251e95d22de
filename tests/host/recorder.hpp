#pragma once

#include "support.hpp"

namespace fusewright::test {

// Notes the passes that ran, with a star for each that changed the graph, and their remarks.
struct Recorder : Observer {
  void after_pass(std::string_view pass, Graph, bool changed, double) override {
    passes += text(passes.empty() ? "" : " ", pass, changed ? "*" : "");
  }
  void remark(std::string_view, Node, const Decision& decision) override {
    remarks += text(remarks.empty() ? "" : "; ", decision.reason);
  }

  std::string passes;
  std::string remarks;
};

// Runs the passes on four negations in a row.
inline Recorder record(const Pipeline& pipeline) {
  Recorder recorder;
  pipeline.run(
      parse("input x: float32[3]\na = Neg(x)\nb = Neg(a)\nc = Neg(b)\nd = Neg(c)\noutput d"),
      &recorder);
  return recorder;
}

}  // namespace fusewright::test
