// Writing a backend in C++. fw_backend_def in c/plugin.h has the contracts.
// These classes live on the plugin's side of the boundary only.
#pragma once

#include <fusewright/plugin.hpp>
#include <memory>

namespace fusewright {

// The memory of a run. It has one caller at a time.
class RunContext {
public:
  virtual ~RunContext() = default;
  // Handles rather than Tensors, so that a run need not allocate. `seconds` may be null.
  virtual void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
                   double* seconds) = 0;
};

// A compiled plan. It is immutable, and outlives its contexts.
class Executable {
public:
  virtual ~Executable() = default;
  virtual std::unique_ptr<RunContext> new_context() const = 0;
  virtual void report(Node /*kernel*/, AttrsRef /*facts*/) const {}
};

// Constructed from (AttrsView options, AttrsView settings).
class Backend {
public:
  virtual ~Backend() = default;
  virtual Target target() const = 0;
  // For a kernel that it cannot make, it sets `possible` or calls decline().
  virtual Price price(Graph kernel) const = 0;
  virtual std::unique_ptr<Executable> compile(Graph plan) = 0;
};

namespace detail {

// Copies as much as both sides know of a struct that starts with its size.
template <class Sized>
void copy_sized(Sized from, Sized* to) {
  from.size = to->size;
  __builtin_memcpy(to, &from, to->size < sizeof(Sized) ? to->size : sizeof(Sized));
}

}  // namespace detail

template <std::derived_from<Backend> Implementation>
void add_backend(const Registry& registry, const std::string& name, const std::string& summary,
                 const std::vector<Option>& options = {}) {
  using detail::guarded;
  const auto declared = detail::c_options(options);
  auto def = detail::named<fw_backend_def>(name, summary);
  def.options = declared.data();
  def.option_count = declared.size();
  def.create = [](void*, const fw_attrs* chosen, const fw_attrs* settings, void** backend) {
    return guarded([&] {
      *backend = static_cast<Backend*>(new Implementation(AttrsView(chosen), AttrsView(settings)));
    });
  };
  def.destroy = [](void* backend) { delete static_cast<Backend*>(backend); };
  def.target = [](void* backend, fw_target* target) {
    return guarded([&] { detail::copy_sized(static_cast<Backend*>(backend)->target(), target); });
  };
  def.price = [](void* backend, fw_graph* kernel, fw_price* price) {
    return guarded([&] {
      const Price answer = static_cast<Backend*>(backend)->price(Graph(kernel));
      if (!answer.possible) decline(answer.possible.reason);
      detail::copy_sized<fw_price>(answer, price);
    });
  };
  def.compile = [](void* backend, fw_graph* plan, void** executable) {
    return guarded(
        [&] { *executable = static_cast<Backend*>(backend)->compile(Graph(plan)).release(); });
  };
  def.free_executable = [](void* executable) { delete static_cast<Executable*>(executable); };
  def.report = [](void* executable, const fw_node* kernel, fw_attrs* facts) {
    return guarded([&] {
      static_cast<Executable*>(executable)
          ->report(Node(const_cast<fw_node*>(kernel)), AttrsRef(facts));
    });
  };
  def.new_context = [](void* executable, void** context) {
    return guarded(
        [&] { *context = static_cast<Executable*>(executable)->new_context().release(); });
  };
  def.free_context = [](void* context) { delete static_cast<RunContext*>(context); };
  def.run = [](void* context, fw_tensor* const* inputs, size_t input_count,
               fw_tensor* const* outputs, size_t output_count, double* seconds) {
    return guarded([&] {
      static_cast<RunContext*>(context)->run({inputs, input_count}, {outputs, output_count},
                                             seconds);
    });
  };
  detail::check(fw_registry_add_backend(registry.handle(), &def));
}

}  // namespace fusewright
