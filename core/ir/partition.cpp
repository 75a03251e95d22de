#include "ir/partition.hpp"

#include <algorithm>

namespace fusewright::core {
namespace {

// Copies the shorter list, so an item is copied O(log n) times in all.
void absorb(AcyclicPartition::Vertices& into, AcyclicPartition::Vertices& from) {
  if (into.size() < from.size()) into.swap(from);
  into.insert(into.end(), from.begin(), from.end());
  from = AcyclicPartition::Vertices();
}

}  // namespace

AcyclicPartition::AcyclicPartition(uint32_t count) : parts_(count), order_(count) {
  for (Vertex vertex = 0; vertex < count; ++vertex) {
    parts_[vertex].parent = vertex;
    parts_[vertex].members = {vertex};
  }
}

void AcyclicPartition::add_edge(Vertex from, Vertex to) {
  parts_[from].edges[Forward].push_back(to);
  parts_[to].edges[Backward].push_back(from);
}

AcyclicPartition::Vertex AcyclicPartition::leader(Vertex vertex) {
  while (parts_[vertex].parent != vertex) {
    parts_[vertex].parent = parts_[parts_[vertex].parent].parent;
    vertex = parts_[vertex].parent;
  }
  return vertex;
}

AcyclicPartition::Vertices AcyclicPartition::members(Vertex vertex) {
  Vertices& list = parts_[leader(vertex)].members;
  if (!std::ranges::is_sorted(list)) std::ranges::sort(list);
  return list;
}

bool AcyclicPartition::next_neighbour(Scan& scan, Direction direction, Vertex& neighbour) {
  Vertices& edges = parts_[scan.part].edges[direction];
  while (scan.next_edge < edges.size()) {
    neighbour = leader(edges[scan.next_edge]);
    uint64_t& listed_in = parts_[neighbour].listed_in[direction];
    if (neighbour != scan.part && listed_in != scan.stamp) {
      listed_in = scan.stamp;
      edges[scan.next_edge++] = neighbour;
      return true;
    }
    edges[scan.next_edge] = edges.back();
    edges.pop_back();
  }
  return false;
}

void AcyclicPartition::sort_topologically(Vertices& leaders) const {
  std::ranges::sort(leaders, {}, [this](Vertex part) { return order_.rank(part); });
}

AcyclicPartition::Vertices AcyclicPartition::neighbours(Vertex vertex, Direction direction) {
  Vertices found;
  Scan scan{leader(vertex), 0, ++clock_};
  for (Vertex neighbour = 0; next_neighbour(scan, direction, neighbour);)
    found.push_back(neighbour);
  sort_topologically(found);
  return found;
}

void AcyclicPartition::choose(std::span<const Vertex> vertices) {
  check_ = ++clock_;
  chosen_.clear();
  for (const Vertex vertex : vertices) {
    const Vertex part = leader(vertex);
    if (parts_[part].chosen_in != check_) chosen_.push_back(part);
    parts_[part].chosen_in = check_;
  }
  sort_topologically(chosen_);
}

void AcyclicPartition::start_search(Direction direction) {
  Search& search = searches_[direction];
  const Vertex farthest = direction == Forward ? chosen_.back() : chosen_.front();
  search.bound = order_.rank(farthest);
  search.reached.clear();
  search.scans.clear();
  for (const Vertex part : chosen_) {
    if (part != farthest) search.scans.push_back({part, 0, ++clock_});
  }
}

// Follows one edge.
AcyclicPartition::Progress AcyclicPartition::step(Direction direction) {
  Search& search = searches_[direction];
  if (search.scans.empty()) return Progress::Finished;
  const bool from_outside = parts_[search.scans.back().part].chosen_in != check_;
  Vertex next = 0;
  if (!next_neighbour(search.scans.back(), direction, next)) {
    search.scans.pop_back();
    return Progress::Searching;
  }
  Part& part = parts_[next];
  if (part.chosen_in == check_) return from_outside ? Progress::FoundCycle : Progress::Searching;
  if (part.reached_in[1 - direction] == check_) return Progress::FoundCycle;
  const uint64_t rank = order_.rank(next);
  const bool is_between = direction == Forward ? rank < search.bound : rank > search.bound;
  if (is_between && part.reached_in[direction] != check_) {
    part.reached_in[direction] = check_;
    search.reached.push_back(next);
    search.scans.push_back({next, 0, ++clock_});
  }
  return Progress::Searching;
}

bool AcyclicPartition::can_merge(std::span<const Vertex> vertices) {
  choose(vertices);
  if (chosen_.size() < 2) return true;
  start_search(Forward);
  start_search(Backward);
  for (;;) {
    for (const Direction direction : {Forward, Backward}) {
      const Progress progress = step(direction);
      finished_ = direction;
      if (progress != Progress::Searching) return progress == Progress::Finished;
    }
  }
}

AcyclicPartition::Vertex AcyclicPartition::unite_chosen() {
  const Vertex root =
      std::ranges::max(chosen_, {}, [this](Vertex part) { return parts_[part].members.size(); });
  for (const Vertex part : chosen_) {
    if (part == root) continue;
    parts_[part].parent = root;
    absorb(parts_[root].members, parts_[part].members);
    for (const Direction direction : {Forward, Backward})
      absorb(parts_[root].edges[direction], parts_[part].edges[direction]);
  }
  return root;
}

bool AcyclicPartition::merge(std::span<const Vertex> vertices) {
  if (!can_merge(vertices)) return false;
  if (chosen_.size() < 2) return true;

  // The new part takes the place of the farthest chosen one. What the search reached must lie
  // beyond it: descendants just after, or ancestors just before.
  const Vertex farthest = finished_ == Forward ? chosen_.back() : chosen_.front();
  Vertices& moved = searches_[finished_].reached;
  sort_topologically(moved);
  for (const Vertex part : moved) order_.erase(part);
  for (const Vertex part : chosen_) {
    if (part != farthest) order_.erase(part);
  }
  Vertex anchor = order_.previous(farthest);
  order_.erase(farthest);
  moved.insert(finished_ == Forward ? moved.begin() : moved.end(), unite_chosen());
  for (const Vertex part : moved) {
    order_.insert_after(anchor, part);
    anchor = part;
  }
  return true;
}

}  // namespace fusewright::core
