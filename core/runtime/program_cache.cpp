#include "runtime/program_cache.hpp"

#include <algorithm>

#include "ir/symbolic.hpp"

namespace fusewright::core {
namespace {

// Sizes of 0 and 1, and a few regimes, explain about a dozen programs.
constexpr size_t kMissesWorthAWarning = 16;

void guard_ranges(const ExtentRanges& ranges, const fw_request& request) {
  const Asking asking(request.symbols.get(), "the pipeline's `extents`");
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const Port& port = (*request.ports)[i];
    for (size_t axis = 0; request.inputs[i].type && axis < request.types[i].rank; ++axis) {
      const ExtentRange* range = range_of(ranges, port, axis);
      const Extent extent = request.inputs[i].type->shape[axis];
      if (range == nullptr || (holds(extent >= range->least) && holds(extent <= range->most)))
        continue;
      warn("a request has ", extent_name(port, axis), " outside the pipeline's range of ",
           range->least, " to ", range->most, ", so it gets a program of its own");
    }
  }
}

}  // namespace

const ExtentRange* range_of(const ExtentRanges& ranges, const Port& port, size_t axis) {
  if (ranges.empty() || (port.shape && (axis >= port.shape->size() || (*port.shape)[axis] >= 0)))
    return nullptr;
  auto found = ranges.find(text(port.name, '.', axis));
  if (found == ranges.end()) found = ranges.find(extent_name(port, axis));
  return found != ranges.end() ? &found->second : nullptr;
}

void check_extent_names(const fw_pipeline& pipeline, const std::vector<Port>& ports) {
  for (const auto& entry : pipeline.extents) {
    const std::string& name = entry.first;
    Names known;
    bool is_known = false;
    for (const Port& port : ports) {
      is_known |= !port.shape && name.starts_with(port.name + '.');
      for (size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
        if ((*port.shape)[axis] >= 0) continue;
        const std::string own = extent_name(port, axis);
        if (std::ranges::count(known, own) == 0) known.push_back(own);
        is_known |= name == own || name == text(port.name, '.', axis);
      }
    }
    if (!is_known)
      fail("`extents`: the model has no free extent '", name, "'", suggestion(name, known));
  }
}

ProgramCache::ProgramCache(Shared& shared, size_t part, std::vector<Port> ports, Build build)
    : shared_(shared), part_(part), ports_(std::move(ports)), build_(std::move(build)) {}

ProgramCache::EntryRef ProgramCache::find(TensorList inputs, Caller& caller, bool exact) {
  const std::lock_guard lock(recent_mutex_);
  const auto found = std::ranges::find_if(recent_, [&](const EntryRef& entry) {
    return (!exact || (entry->pattern.is_exact() && !entry->program->is_loaded())) &&
           entry->pattern.bind(inputs, caller.symbols);
  });
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return *found;
}

ProgramCache::EntryRef ProgramCache::find_or_compile(TensorList inputs, Caller& caller,
                                                     bool exact) {
  if (EntryRef known = find(inputs, caller, exact)) return known;
  // Shapes that are known keep running while another compiles.
  const std::lock_guard compiling(compile_mutex_);
  if (EntryRef known = find(inputs, caller, exact)) return known;
  if (shared_.store != nullptr && !exact) {
    if (const EntryRef stored = shared_.store->find(part_, ports_, inputs)) {
      warn_if_restless(inputs);
      stored->pattern.bind(inputs, caller.symbols);
      return keep(stored);
    }
  }
  std::vector<fw_type> types;
  for (fw_tensor* input : inputs)
    types.push_back(input != nullptr ? fw_tensor_type(input) : fw_type{});
  const bool is_symbolic = !exact && shared_.pipeline.why_shapes_are_pinned().empty();
  if (is_symbolic && !shared_.pipeline.extents.empty() && types.size() == ports_.size()) {
    compile_typical(types, inputs);
    if (EntryRef known = find(inputs, caller, exact)) return known;
  }
  if (!exact) warn_if_restless(inputs);
  EntryRef made = compile(types, inputs, exact);
  if (!made->pattern.bind(inputs, caller.symbols)) {
    throw Error(ErrorKind::Internal, "a program does not serve the request that it was built for");
  }
  return made;
}

OwnedGraph ProgramCache::import(fw_request& request) const {
  guard_ranges(shared_.pipeline.extents, request);
  OwnedGraph graph = build_(request);
  find_ports(graph, request);
  return graph;
}

std::shared_ptr<ProgramCache::Entry> ProgramCache::compile_graph(fw_request& request,
                                                                 OwnedGraph graph) const {
  auto made = std::make_shared<Entry>();
  made->ports = find_ports(graph, request);
  if (request.symbols && request.symbols->count() > 0) adopt_symbols(graph, request.symbols.get());
  made->program = std::make_shared<CompiledProgram>(shared_.pipeline, std::move(graph), nullptr);
  made->pattern = InputPattern(std::move(request.inputs), request.symbols.get());
  ++shared_.compilations;
  return made;
}

ProgramCache::EntryRef ProgramCache::compile(std::span<const fw_type> types, TensorList values,
                                             bool exact) {
  const auto make = [&] {
    const bool is_symbolic = !exact && shared_.pipeline.why_shapes_are_pinned().empty();
    fw_request request{types, values, is_symbolic ? std::make_shared<Symbols>() : nullptr};
    request.prepare(ports_);
    return compile_graph(request, import(request));
  };
  const bool is_stored = shared_.store != nullptr && !exact;
  return keep(is_stored ? shared_.store->compile(part_, types, make) : make());
}

ProgramCache::EntryRef ProgramCache::keep(const EntryRef& entry) {
  std::list<EntryRef> dropped;  // Freed after the lock, since that may take a while.
  const std::lock_guard lock(recent_mutex_);
  recent_.push_front(entry);
  if (recent_.size() > shared_.capacity) dropped.splice(dropped.end(), recent_, --recent_.end());
  return entry;
}

// Builds for the typical sizes first, so that tiles and threads suit them and not whichever request
// came first. An extent of 0 or 1 stays, since it has a program of its own anyway.
void ProgramCache::compile_typical(const std::vector<fw_type>& types, TensorList inputs) {
  std::vector<Shape> shapes(types.size());
  std::vector<fw_type> typical = types;
  std::vector<fw_tensor*> values(inputs.begin(), inputs.end());
  std::string key;
  for (size_t i = 0; i < types.size(); ++i) {
    shapes[i] = Type::from_c(types[i]).shape;
    typical[i].dims = shapes[i].data();
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const ExtentRange* range = range_of(shared_.pipeline.extents, ports_[i], axis);
      int64_t& size = shapes[i][axis];
      const bool moves = range != nullptr && range->typical.value_or(0) > 1 && size > 1;
      if (moves && std::exchange(size, *range->typical) != *range->typical) values[i] = nullptr;
      key += text(std::min<int64_t>(size, FW_LEAST_SYMBOL));
    }
  }
  if (std::ranges::equal(values, inputs) || !typical_tried_.insert(key).second) return;
  try {
    compile(typical, values, false);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    warn("the typical sizes of `extents` were not used: ", error.what());
  }
}

void ProgramCache::warn_if_restless(TensorList inputs) {
  if (shared_.is_quiet || inputs.size() != ports_.size() ||
      shared_.pipeline.pin_shapes.value_or(false))
    return;
  const std::vector<EntryRef> kept = entries();
  if (kept.empty() || ++misses_ != kMissesWorthAWarning) return;
  std::string cause = shared_.pipeline.why_shapes_are_pinned();
  if (cause.empty())
    cause = kept[0]->pattern.explain(inputs, [&](size_t port) { return ports_[port].name; });
  warn("a session keeps compiling: ", cause);
}

void ProgramCache::run(const Entry& entry, TensorList inputs, std::span<fw_tensor*> outputs,
                       Caller& caller) {
  caller.arguments.clear();
  for (const size_t port : entry.ports) {
    if (port == kRunCounterPort) {
      if (!caller.run_counter) caller.run_counter = Tensor(Type{DType::Int64, {}});
      *caller.run_counter.data<int64_t>() = shared_.runs++;
    }
    caller.arguments.push_back(port == kRunCounterPort ? caller.run_counter.handle()
                                                       : inputs[port]);
  }
  entry.program->run(caller.arguments, outputs, nullptr, caller);
}

std::vector<ProgramCache::EntryRef> ProgramCache::entries() const {
  const std::lock_guard lock(recent_mutex_);
  return {recent_.begin(), recent_.end()};
}

}  // namespace fusewright::core
