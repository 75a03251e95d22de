// The names of the model's nodes that a node came from.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace fusewright::core {

// A list without repeats. Copies share it until one of them grows, so inheriting costs nothing.
class SourceNames {
public:
  bool empty() const { return list_ == nullptr; }
  const std::vector<std::string>& names() const;
  void add(const std::string& name);

  static SourceNames join(const std::vector<const SourceNames*>& parts);

private:
  struct List;
  std::shared_ptr<List> list_;
};

}  // namespace fusewright::core
