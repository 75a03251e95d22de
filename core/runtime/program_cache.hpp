// The programs that one model has most recently been compiled into, each with the inputs that it
// serves.
#pragma once

#include <atomic>
#include <list>

#include "runtime/program.hpp"
#include "runtime/request.hpp"

namespace fusewright::core {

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
  };

  struct Entry {
    InputPattern pattern;
    std::vector<size_t> ports;  // Of each input of the program.
    std::shared_ptr<const CompiledProgram> program;
  };
  using EntryRef = std::shared_ptr<const Entry>;

  ProgramCache(Shared& shared, std::vector<Port> ports, Build build);

  // The program that serves the inputs, which follow the ports. It leaves the symbols' values with
  // the caller. With `exact`, the program has no symbols.
  EntryRef find_or_compile(TensorList inputs, Caller& caller, bool exact = false);
  // Likewise, but null if there is none.
  EntryRef find(TensorList inputs, Caller& caller, bool exact = false);
  void run(const Entry& entry, TensorList inputs, std::span<fw_tensor*> outputs, Caller& caller);
  void run(TensorList inputs, std::span<fw_tensor*> outputs, Caller& caller) {
    run(*find_or_compile(inputs, caller), inputs, outputs, caller);
  }

  std::vector<EntryRef> entries() const;

private:
  EntryRef compile(std::span<const fw_type> types, TensorList values, bool is_symbolic);
  void compile_typical(const std::vector<fw_type>& types, TensorList inputs);
  void warn_if_restless(TensorList inputs);

  Shared& shared_;
  std::vector<Port> ports_;
  Build build_;
  std::mutex compile_mutex_;
  size_t misses_ = 0;
  std::set<std::string> typical_tried_;
  mutable std::mutex recent_mutex_;
  std::list<EntryRef> recent_;
};

// Fails if the pipeline gives a range for an extent that these ports do not leave free.
void check_extent_names(const fw_pipeline& pipeline, const std::vector<Port>& ports);

}  // namespace fusewright::core
