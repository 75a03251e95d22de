// A vendor backend in miniature. Its "device" adds, subtracts and multiplies float32 tensors of one
// size. It declines every other kernel, which the host then gives to the pipeline's fallback.
#include <algorithm>
#include <chrono>
#include <fusewright/backend.hpp>
#include <unordered_map>

namespace {
namespace fw = fusewright;

using Operation = float (*)(float, float);

Operation operation_for(std::string_view op) {
  if (op == "Add") return [](float a, float b) { return a + b; };
  if (op == "Sub") return [](float a, float b) { return a - b; };
  if (op == "Mul") return [](float a, float b) { return a * b; };
  return nullptr;
}

// Every value of the plan has a numbered buffer.
struct Instruction {
  Operation operation;
  size_t left, right, result;
};

struct Code {
  std::vector<size_t> buffer_bytes;
  std::vector<std::pair<size_t, fw::Tensor>> constants;
  std::vector<std::vector<Instruction>> kernels;
  std::vector<size_t> inputs, outputs;
};

class Compiler {
public:
  Code compile(fw::Graph plan) && {
    for (const fw::Value input : plan.inputs()) code_.inputs.push_back(allocate(input));
    for (const fw::Node node : plan.nodes()) node.body() ? add_kernel(node) : add_data(node);
    for (const fw::Value output : plan.outputs()) code_.outputs.push_back(buffers_.at(output));
    return std::move(code_);
  }

private:
  size_t allocate(fw::Value value) {
    code_.buffer_bytes.push_back(value.bytes());
    return buffers_[value] = code_.buffer_bytes.size() - 1;
  }

  // Besides kernels, a plan has only Constants, and Reshapes, which are views.
  void add_data(fw::Node node) {
    if (node.op() == "Reshape") {
      buffers_[node.output()] = buffers_.at(node.input(0));
    } else {
      code_.constants.emplace_back(allocate(node.output()), node.output().constant());
    }
  }

  void add_kernel(fw::Node kernel) {
    const fw::Graph body = kernel.body();
    std::vector<Instruction>& instructions = code_.kernels.emplace_back();
    for (const fw::Value input : body.inputs())
      buffers_[input] = buffers_.at(kernel.input(input.index()));
    for (const fw::Node node : body.nodes()) {
      if (const Operation operation = operation_for(node.op())) {
        instructions.push_back({operation, buffers_.at(node.input(0)), buffers_.at(node.input(1)),
                                allocate(node.output())});
      } else {
        add_data(node);
      }
    }
    for (const fw::Value result : kernel.outputs())
      buffers_[result] = buffers_.at(body.output(result.index()));
  }

  Code code_;
  std::unordered_map<fw::Value, size_t> buffers_;
};

// The device's memory. The host makes one for each thread that runs the program.
class Device : public fw::RunContext {
public:
  explicit Device(const Code& code) : code_(code) {
    for (const size_t bytes : code.buffer_bytes) memory_.emplace_back((bytes + 3) / sizeof(float));
    for (const auto& [buffer, tensor] : code.constants) upload(tensor.handle(), buffer);
  }

  void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
           double* seconds) override {
    for (size_t i = 0; i < inputs.size(); ++i) upload(inputs[i], code_.inputs[i]);
    for (const std::vector<Instruction>& kernel : code_.kernels) {
      const auto start = std::chrono::steady_clock::now();
      for (const Instruction& instruction : kernel) execute(instruction);
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      if (seconds != nullptr) *seconds++ = taken.count();
    }
    // Last, since an output may be the very input that it updates.
    for (size_t i = 0; i < outputs.size(); ++i) download(code_.outputs[i], outputs[i]);
  }

private:
  char* address(size_t buffer) { return reinterpret_cast<char*>(memory_[buffer].data()); }
  void upload(const fw_tensor* from, size_t buffer) {
    std::copy_n(static_cast<char*>(fw_tensor_data(from)), code_.buffer_bytes[buffer],
                address(buffer));
  }
  void download(size_t buffer, fw_tensor* to) {
    std::copy_n(address(buffer), code_.buffer_bytes[buffer],
                static_cast<char*>(fw_tensor_data(to)));
  }

  void execute(const Instruction& instruction) {
    const std::vector<float>& left = memory_[instruction.left];
    const std::vector<float>& right = memory_[instruction.right];
    std::vector<float>& result = memory_[instruction.result];
    // An operand has the result's size, or one element.
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = instruction.operation(left[i % left.size()], right[i % right.size()]);
  }

  const Code& code_;
  std::vector<std::vector<float>> memory_;
};

class Program : public fw::Executable {
public:
  explicit Program(fw::Graph plan) : code_(Compiler().compile(plan)) {}
  std::unique_ptr<fw::RunContext> new_context() const override {
    return std::make_unique<Device>(code_);
  }

private:
  Code code_;
};

class Pointwise : public fw::Backend {
public:
  Pointwise(fw::AttrsView /*options*/, fw::AttrsView /*settings*/) {}

  fw::Target target() const override {
    fw::Target target{};
    target.cores = 1;
    target.vector_bytes = sizeof(float);
    target.bytes_per_second = 1e9;
    target.launch_seconds = 1e-6;
    return target;
  }

  // The splitter fuses what this accepts and prices lower, and reports each reason to decline.
  fw::Price price(fw::Graph kernel) const override {
    for (const fw::Node node : kernel.nodes()) {
      if (node.op() == "Constant" || node.op() == "Reshape") continue;
      if (operation_for(node.op()) == nullptr) fw::decline("the device has no ", node.op());
      const fw::Value result = node.output();
      if (result.dtype() != fw::DType::Float32) fw::decline("the device has no ", result.dtype());
      for (const fw::Value operand : node.inputs()) {
        if (operand.elements() != 1 && operand.elements() != result.elements())
          fw::decline("the device cannot broadcast ", operand.type());
      }
    }
    fw::Price price;
    for (const fw::Value input : kernel.inputs()) price.global_bytes += input.bytes();
    for (const fw::Value output : kernel.outputs()) price.global_bytes += output.bytes();
    price.seconds = target().launch_seconds + price.global_bytes / target().bytes_per_second;
    return price;
  }

  std::unique_ptr<fw::Executable> compile(fw::Graph plan) override {
    return std::make_unique<Program>(plan);
  }
};

}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  fw::add_backend<Pointwise>(registry, "pointwise", "Float32 sums, differences and products");
}
