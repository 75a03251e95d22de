// Runs a plan one node at a time, letting go of each tensor after its last use.
#include <chrono>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "reference.hpp"

namespace reference {
namespace {

using Tensors = std::vector<fw::Tensor>;

// The tensors of the values that still have a use to come.
class LiveValues {
public:
  void put(fw::Value value, const fw::Tensor& tensor) {
    if (value.use_count() > 0) entries_[value] = {tensor, value.use_count()};
  }

  // Counts one use of each.
  Tensors take(const fw::Values& values) {
    Tensors tensors;
    tensors.reserve(values.size());
    for (const fw::Value value : values) {
      Entry& entry = entries_.at(value);
      tensors.push_back(entry.tensor);
      if (--entry.uses_left == 0) entries_.erase(value);
    }
    return tensors;
  }

private:
  struct Entry {
    fw::Tensor tensor;
    size_t uses_left = 0;
  };
  std::unordered_map<fw::Value, Entry> entries_;
};

void copy_into(const fw::Tensor& from, fw_tensor* to) {
  if (from.bytes() > 0) std::memcpy(fw_tensor_data(to), from.data(), from.bytes());
}

void write_outputs(Tensors results, std::span<fw_tensor* const> outputs) {
  // A result may be a view of an input that an output is about to overwrite.
  std::unordered_set<const void*> overwritten;
  for (const fw_tensor* output : outputs) overwritten.insert(fw_tensor_data(output));
  for (fw::Tensor& result : results) {
    if (!overwritten.contains(result.data())) continue;
    const fw::Tensor saved(result.type());
    copy_into(result, saved.handle());
    result = saved;
  }
  for (size_t i = 0; i < outputs.size(); ++i) copy_into(results[i], outputs[i]);
}

class Run : public fw::RunContext {
public:
  explicit Run(fw::Graph plan) : plan_(plan), nodes_(plan.nodes()) {}

  void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
           double* seconds) override {
    using Clock = std::chrono::steady_clock;
    LiveValues live;
    for (size_t i = 0; i < inputs.size(); ++i) live.put(plan_.input(i), fw::Tensor(inputs[i]));
    for (const fw::Node node : nodes_) {
      const Clock::time_point start = Clock::now();
      const Tensors results = node.evaluate(live.take(node.inputs()));
      for (size_t i = 0; i < results.size(); ++i) live.put(node.output(i), results[i]);
      if (seconds != nullptr && node.body())
        *seconds++ = std::chrono::duration<double>(Clock::now() - start).count();
    }
    write_outputs(live.take(plan_.outputs()), outputs);
  }

private:
  fw::Graph plan_;
  fw::Nodes nodes_;
};

class Interpreter : public fw::Executable {
public:
  explicit Interpreter(fw::Graph plan) : plan_(plan) {}

  std::unique_ptr<fw::RunContext> new_context() const override {
    return std::make_unique<Run>(plan_);
  }
  void report(fw::Node kernel, fw::AttrsRef facts) const override {
    if (kernel) facts.set("schedule", "interpreted");
  }

private:
  fw::Graph plan_;
};

}  // namespace

std::unique_ptr<fw::Executable> make_interpreter(fw::Graph plan) {
  return std::make_unique<Interpreter>(plan);
}

}  // namespace reference
