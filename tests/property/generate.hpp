// Random graphs and random pipelines. The same seed gives the same one.
#pragma once

#include "random.hpp"

namespace property {

// Lines of YAML, and the items of `passes` apart, so that shrinking can drop either.
struct PipelineText {
  std::string backend;
  std::vector<std::string> settings;
  std::vector<std::string> passes;

  std::string yaml(std::string_view line_prefix = "") const;
};

fw::OwnedGraph random_graph(const fw::Host& host, uint64_t seed, bool has_free_extents);
PipelineText random_pipeline(const fw::Host& host, const std::string& backend, uint64_t seed);

}  // namespace property
