// One graph with one pipeline: running it, shrinking it, and keeping it as a file.
#pragma once

#include "generate.hpp"

namespace property {

struct Trial {
  PipelineText pipeline;
  std::string fwir;
};

struct Outcome {
  enum class Kind : uint8_t { Passed, Invalid, WrongValue, Error, Crash };
  Kind kind = Kind::Passed;
  // Elements of the outputs, by how closely they were checked.
  int64_t exact = 0;
  int64_t bounded = 0;
  int64_t unknown = 0;
  // With free extents: the sizes that were run, and the programs that they took.
  int64_t sizes = 0;
  int64_t programs = 0;
  std::array<char, 1000> message{};

  bool failed() const { return kind != Kind::Passed && kind != Kind::Invalid; }
};

// Children inherit LLVM, loaded and started, which is a good part of a trial's time.
void load_cpu_compiler(const fw::Host& host);

// Runs in a child process, so that a crash or a hang is an outcome like any other.
Outcome run_trial(const fw::Host& host, const Trial& trial);

// A smaller trial that fails in the same way. `outcome` becomes that of the result.
Trial shrink(const fw::Host& host, Trial trial, Outcome& outcome);

// A .fwir file whose first comments give the pipeline, as in a pass test.
std::string file_text(const Trial& trial, const Outcome& outcome);
Trial read_trial(const std::string& path);

}  // namespace property
