// Timing a program on resident inputs and outputs.
#pragma once

#include <functional>
#include <fusewright/session.hpp>

namespace fusewright::cli {

class RunTimer {
public:
  // It warms up.
  explicit RunTimer(std::function<void()> run);

  // The seconds of each whole run, sorted. With `runs` of 0, it runs for about a second.
  std::vector<double> time_runs(int runs) const;
  int runs_in(double seconds) const;

private:
  std::function<void()> run_;
  double seconds_a_run_ = 0;
};

class Timer {
public:
  // Allocates the outputs, and warms up. An update happens in place, on a copy of its input.
  Timer(Program program, Tensors inputs);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  std::vector<double> time_runs(int runs) const { return runs_.time_runs(runs); }
  // The median seconds of each kernel.
  std::vector<double> time_kernels(int runs);

private:
  Program program_;
  Tensors inputs_;
  Tensors outputs_;
  RunTimer runs_;
};

double median(std::vector<double> samples);

}  // namespace fusewright::cli
