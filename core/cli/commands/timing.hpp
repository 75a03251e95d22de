// Timing a program on resident inputs and outputs.
#pragma once

#include <fusewright/session.hpp>

namespace fusewright::cli {

class Timer {
public:
  // Allocates the outputs, and warms up. An update happens in place, on a copy of its input.
  Timer(Program program, Tensors inputs);

  // The seconds of each whole run, sorted. With `runs` of 0, it runs for about a second.
  std::vector<double> time_runs(int runs);
  // The median seconds of each kernel.
  std::vector<double> time_kernels(int runs);

private:
  int runs_in(double seconds) const;

  Program program_;
  Tensors inputs_;
  Tensors outputs_;
  double seconds_a_run_ = 0;
};

double median(std::vector<double> samples);

}  // namespace fusewright::cli
