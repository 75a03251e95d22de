// The inside of a dictionary.
#pragma once

#include <fusewright/c/graph.h>

#include <memory>
#include <string>
#include <vector>

namespace fusewright::core {

class AttrEntry;

// Appends bytes that are equal exactly when the dictionaries are.
void append_attrs_key(const fw_attrs& attrs, std::string& key);

}  // namespace fusewright::core

struct fw_attrs {
  // Sorted by name. Entries never change, so copies of a dictionary share them.
  std::vector<std::shared_ptr<const fusewright::core::AttrEntry>> entries;
  // For labels: the graph that counts a change here as an edit.
  fw_graph* labelled = nullptr;
};
