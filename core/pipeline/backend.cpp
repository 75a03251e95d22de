#include "pipeline/backend.hpp"

#include "ir/driver_link.hpp"
#include "ir/symbolic.hpp"

namespace fusewright::core {
namespace {

// Backends know only primitives, so the host answers for everything else.
Decision has_only_primitives(Graph kernel) {
  for (const Node node : kernel.nodes()) {
    switch (node.op_class()) {
      case OpClass::Recipe: return refuse(node.op(), " has not been expanded into primitives");
      case OpClass::Opaque: return refuse(node.op(), " runs by its own host function");
      case OpClass::Fused: return refuse("a kernel cannot hold another");
      default: break;
    }
  }
  return allow();
}

bool has_extent_node(Graph kernel) { return !kernel.nodes("Extent").empty(); }

}  // namespace

BackendInstance::BackendInstance(HostRef host, Choice choice, const Attrs& settings)
    : host_(std::move(host)), choice_(std::move(choice)), settings_(settings) {}

BackendInstance::~BackendInstance() {
  if (created_) calls().destroy(state_);
}

void* BackendInstance::state() {
  const std::lock_guard lock(creating_);
  if (!created_)
    check(calls().create(calls().self, choice_.options.handle(), settings_.handle(), &state_));
  created_ = true;
  return state_;
}

Target BackendInstance::target() {
  Target target{};
  target.size = sizeof(Target);
  check(calls().target(state(), &target));
  return target;
}

Price BackendInstance::price(Graph kernel) {
  const Trial trial(symbols_of(kernel));
  OwnedGraph pinned;
  if (!calls().takes_symbolic_extents && (symbols_of(kernel) != nullptr || has_extent_node(kernel)))
    kernel = pinned = pinned_copy(kernel);
  Price price;
  fw_error* error = calls().price(state(), kernel.handle(), &price);
  if (error != nullptr && fw_error_get_kind(error) == FW_ERROR_DECLINED) {
    price.possible = refuse(fw_error_message(error));
    fw_error_free(error);
  } else {
    check(error);
  }
  return price;
}

std::shared_ptr<void> BackendInstance::compile(Graph plan) {
  void* executable = nullptr;
  const Asking asking(symbols_of(plan), text("backend '", definition().name, "'"));
  const std::lock_guard lock(compiling_);
  check(calls().compile(state(), plan.handle(), &executable));
  return {executable, calls().free_executable};
}

void BackendInstance::require_saving() const {
  if (!can_save()) decline("backend '", definition().name, "' cannot save or load its programs");
}

void BackendInstance::save(void* executable, fw_writer* writer) {
  require_saving();
  check(definition().saving.save(state(), executable, writer));
}

std::shared_ptr<void> BackendInstance::load(fw_reader* reader) {
  require_saving();
  void* executable = nullptr;
  const std::lock_guard lock(compiling_);
  check(definition().saving.load(state(), reader, &executable));
  return {executable, calls().free_executable};
}

std::string BackendInstance::identity() {
  require_saving();
  std::string identity;
  check(definition().saving.identity(state(), detail::append_text, &identity));
  return identity;
}

Price PriceCache::price(Graph kernel) {
  const size_t key = std::hash<std::string>()(kernel_key(kernel));
  if (const auto known = prices_.find(key); known != prices_.end()) return known->second;
  Price price;
  price.possible = has_only_primitives(kernel);
  if (price.possible) price = backend_->price(kernel);
  return prices_[key] = price;
}

}  // namespace fusewright::core
