// A partition of a directed acyclic graph that stays acyclic as its parts merge. It knows nothing
// of the IR: vertices are the integers from 0, numbered in a topological order.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "ir/order_list.hpp"

namespace fusewright::core {

// The parts are kept in a topological order. A check searches the stretch of that order between the
// parts from both ends in turn, and stops when either search ends, so it costs the smaller of the
// two: a part with 100,000 consumers takes in any one of them in O(1). A merge then moves only
// what the finished search saw.
class AcyclicPartition {
public:
  using Vertex = uint32_t;
  using Vertices = std::vector<Vertex>;
  enum Direction : uint8_t { Forward, Backward };

  explicit AcyclicPartition(uint32_t count);
  // Before any merge, and with from < to.
  void add_edge(Vertex from, Vertex to);

  Vertex leader(Vertex vertex);
  size_t size(Vertex vertex) { return parts_[leader(vertex)].members.size(); }
  // In rising order.
  Vertices members(Vertex vertex);
  // Their leaders, each once, in topological order.
  Vertices neighbours(Vertex vertex, Direction direction);
  bool can_merge(std::span<const Vertex> vertices);
  bool merge(std::span<const Vertex> vertices);

private:
  struct Part {
    Vertex parent = 0;
    Vertices members;
    // May hold repeats and merged vertices, which the next scan drops.
    std::array<Vertices, 2> edges;
    uint64_t chosen_in = 0;                // The last check that was asked about it.
    std::array<uint64_t, 2> reached_in{};  // The last check whose search reached it.
    std::array<uint64_t, 2> listed_in{};   // The last scan that met it.
  };

  // A walk along one part's edges.
  struct Scan {
    Vertex part;
    size_t next_edge;
    uint64_t stamp;
  };

  struct Search {
    uint64_t bound = 0;  // The rank of the farthest chosen part.
    std::vector<Scan> scans;
    Vertices reached;
  };

  enum class Progress : uint8_t { Searching, Finished, FoundCycle };

  bool next_neighbour(Scan& scan, Direction direction, Vertex& neighbour);
  void sort_topologically(Vertices& leaders) const;
  void choose(std::span<const Vertex> vertices);
  void start_search(Direction direction);
  Progress step(Direction direction);
  Vertex unite_chosen();

  std::vector<Part> parts_;
  OrderList order_;
  uint64_t clock_ = 0;
  // The state of the last check.
  uint64_t check_ = 0;
  Vertices chosen_;
  std::array<Search, 2> searches_;
  Direction finished_ = Forward;
};

}  // namespace fusewright::core
