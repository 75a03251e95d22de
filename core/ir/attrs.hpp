// The inside of a dictionary.
#pragma once

#include <fusewright/c/graph.h>

#include <functional>
#include <fusewright/extents.hpp>
#include <memory>
#include <string>
#include <vector>

namespace fusewright::core {

class AttrEntry;
class Symbols;

// Stands for a formula in a key.
using FormulaNumber = std::function<size_t(const fw_formula&)>;
// Appends bytes that are equal when the dictionaries are.
void append_attrs_key(const fw_attrs& attrs, const FormulaNumber& number, std::string& key);

// Null if no entry has a symbolic extent.
Symbols* symbols_of(const fw_attrs& attrs);
void map_extents(fw_attrs& attrs, const std::function<Extent(Extent)>& map);

}  // namespace fusewright::core

struct fw_attrs {
  // Sorted by name. Entries never change, so copies of a dictionary share them.
  std::vector<std::shared_ptr<const fusewright::core::AttrEntry>> entries;
  // For labels: the graph that counts a change here as an edit.
  fw_graph* labelled = nullptr;
};
