#include "ir/sources.hpp"

#include <algorithm>
#include <unordered_set>

namespace fusewright::core {

struct SourceNames::List {
  static constexpr size_t kLongestSearched = 16;

  std::vector<std::string> names;
  std::unordered_set<std::string> index;  // Empty until the list is too long to search.

  bool contains(const std::string& name) const {
    if (!index.empty()) return index.contains(name);
    return std::find(names.begin(), names.end(), name) != names.end();
  }

  void append(const std::string& name) {
    names.push_back(name);
    if (!index.empty()) {
      index.insert(name);
    } else if (names.size() > kLongestSearched) {
      index.insert(names.begin(), names.end());
    }
  }
};

const std::vector<std::string>& SourceNames::names() const {
  static const std::vector<std::string> none;
  return empty() ? none : list_->names;
}

void SourceNames::add(const std::string& name) {
  if (empty()) list_ = std::make_shared<List>();
  if (list_->contains(name)) return;
  if (list_.use_count() > 1) list_ = std::make_shared<List>(*list_);
  list_->append(name);
}

SourceNames SourceNames::join(const std::vector<const SourceNames*>& parts) {
  SourceNames all;
  std::unordered_set<const List*> seen;
  for (const SourceNames* part : parts) {
    if (part->empty() || !seen.insert(part->list_.get()).second) continue;
    if (all.empty()) {
      all = *part;
    } else {
      for (const std::string& name : part->names()) all.add(name);
    }
  }
  return all;
}

}  // namespace fusewright::core
