// What `explain` knows about a compiled model.
#pragma once

#include <fusewright/session.hpp>

#include "common/spelling.hpp"

namespace fusewright::cli {

struct KernelStory {
  Node node;
  Attrs facts{};
  double bytes = 0;
  std::optional<double> seconds{};
  core::Names refusals{};  // Why it is no larger.
  core::Names changes{};
  // Where layers repeat, the kernel of the first layer stands for its kind, and lists them all.
  size_t stands_as = 0;
  std::vector<size_t> instances{};
};

struct Explanation {
  std::string title;
  std::string headline;
  std::string pipeline;
  Graph plan;
  std::vector<KernelStory> kernels{};
  core::Names other_refusals{};  // About nodes that are in no kernel.
  core::Names notes{};           // About no node, such as how often a rule fired.
  core::Names guards{};
  double seconds = 0;  // Of all kernels.

  // Of all the instances that the kernel stands for.
  double seconds_of(const KernelStory& kernel) const;
  std::string time_text(const KernelStory& kernel) const;
};

struct Report {
  std::string text;
  std::string html;
};

// What the command prints and writes, for a graph that this may edit. With no `inputs`, the
// kernels are timed on seeded random ones.
Report explain_graph(const std::string& title, const Pipeline& pipeline, Graph graph,
                     const Tensors& inputs);

// Marks the runs of kernels that repeat, by `stands_as` and `instances`.
void fold_repeats(std::vector<KernelStory>& kernels);

// The kernels as SVG, laid out by Graphviz. Kernel i has the id "node-i". Declines if it cannot.
std::string draw_kernels(const Explanation& explanation);

// One page that needs no other file.
std::string html_page(const Explanation& explanation);

std::string html_escaped(std::string_view text);

}  // namespace fusewright::cli
