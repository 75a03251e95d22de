// The programs that one model has most recently been compiled into, each with the inputs that it
// serves.
#pragma once

#include <atomic>
#include <list>

#include "runtime/program.hpp"
#include "runtime/request.hpp"

namespace fusewright::core {

class ProgramStore;
struct Block;

class ProgramCache {
public:
  // Gives the graph for a request that has been prepared.
  using Build = std::function<OwnedGraph(fw_request& request)>;

  // What all the programs of one session share.
  struct Shared {
    fw_pipeline pipeline;
    size_t capacity;
    std::atomic<size_t> compilations = 0;
    std::atomic<int64_t> runs = 0;  // The next value of FW_RUN_COUNTER.
    std::atomic<size_t> cache_hits = 0;
    ProgramStore* store = nullptr;
    bool is_quiet = false;  // Many misses earn no warning.
  };

  struct Entry {
    InputPattern pattern;
    std::vector<size_t> ports;  // Of each input of the program.
    std::shared_ptr<const CompiledProgram> program;
    std::vector<std::shared_ptr<const Block>> blocks;  // Its weights, as a store knows them.
  };
  using EntryRef = std::shared_ptr<const Entry>;

  // `part` is 0 for a whole model, and from 1 up for the parts of its script.
  ProgramCache(Shared& shared, size_t part, std::vector<Port> ports, Build build);

  const std::vector<Port>& ports() const { return ports_; }
  // The two halves of compiling, for a request that has been prepared. They keep nothing.
  OwnedGraph import(fw_request& request) const;
  std::shared_ptr<Entry> compile_graph(fw_request& request, OwnedGraph graph) const;

  // The program that serves the inputs, which follow the ports. It leaves the symbols' values with
  // the caller. With `exact`, the program has no symbols, and a whole plan.
  EntryRef find_or_compile(TensorList inputs, Caller& caller, bool exact = false);
  // Likewise, but null if there is none.
  EntryRef find(TensorList inputs, Caller& caller, bool exact = false);
  void run(const Entry& entry, TensorList inputs, std::span<fw_tensor*> outputs, Caller& caller);
  void run(TensorList inputs, std::span<fw_tensor*> outputs, Caller& caller) {
    run(*find_or_compile(inputs, caller), inputs, outputs, caller);
  }

  std::vector<EntryRef> entries() const;

private:
  EntryRef compile(std::span<const fw_type> types, TensorList values, bool exact);
  EntryRef keep(const EntryRef& entry);
  void compile_typical(const std::vector<fw_type>& types, TensorList inputs);
  void warn_if_restless(TensorList inputs);

  Shared& shared_;
  size_t part_;
  std::vector<Port> ports_;
  Build build_;
  std::mutex compile_mutex_;
  size_t misses_ = 0;
  std::set<std::string> typical_tried_;
  mutable std::mutex recent_mutex_;
  std::list<EntryRef> recent_;
};

// Has programs for a session, which then need not be compiled: a saved file, or the cache.
class ProgramStore {
public:
  using EditableEntry = std::shared_ptr<ProgramCache::Entry>;

  virtual ~ProgramStore() = default;
  // One that serves the inputs; or null, if it is to be compiled.
  virtual ProgramCache::EntryRef find(size_t part, const std::vector<Port>& ports,
                                      TensorList inputs) = 0;
  // What `make` compiles for these types, or its like.
  virtual EditableEntry compile(size_t /*part*/, std::span<const fw_type> /*types*/,
                                const std::function<EditableEntry()>& make) {
    return make();
  }
};

// Null if the port's extent is fixed, or has no range.
const ExtentRange* range_of(const ExtentRanges& ranges, const Port& port, size_t axis);
// Fails if the pipeline gives a range for an extent that these ports do not leave free.
void check_extent_names(const fw_pipeline& pipeline, const std::vector<Port>& ports);

}  // namespace fusewright::core
