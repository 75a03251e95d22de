// The CUDA backend: lowers each kernel, maps it onto threads, and prints it as CUDA C++.
#include <algorithm>
#include <charconv>
#include <fusewright/device.hpp>

#include "driver/gpu.hpp"
#include "emulator/emulator.hpp"
#include "lowering/build/layout_chooser.hpp"
#include "runtime/in_place.hpp"
#include "runtime/program.hpp"
#include "runtime/stored.hpp"
#include "runtime/weights.hpp"
#include "schedule/price.hpp"

namespace fusewright::cuda {
namespace {

// Enough for any vector, and for whole sectors.
constexpr int64_t arena_alignment = 64;

std::optional<int> number_after(std::string_view start, std::string_view name) {
  if (!name.starts_with(start)) return std::nullopt;
  const std::string_view digits = name.substr(start.size());
  int number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  const bool is_valid = error == std::errc() && end == digits.end() && number >= 0;
  return is_valid ? std::optional(number) : std::nullopt;
}

// What a block can ask for, by NVIDIA's table of compute capabilities.
int64_t shared_bytes_of(int architecture) {
  if (architecture < 80) return 64 << 10;
  if (architecture == 80 || architecture == 87) return 163 << 10;
  return architecture >= 90 && architecture < 120 ? 227 << 10 : 99 << 10;
}

// As one step, so that no two of its buffers share memory: operands are restricted pointers.
void add_storage(lowering::StoragePlanner& storage, Node node, Plan& plan) {
  for (const Mapping& mapping : plan.mappings) {
    if (mapping.parts.buffer != none)
      plan.groups.emplace_back().stages.emplace_back().overwrites = mapping.parts.buffer;
  }
  for (lowering::ParallelLoop& group : plan.groups) group.phase = 0;
  storage.add(node, plan.buffers, lowering::stages_of(plan.groups));
}

void add_signature(Program& program, Graph plan, const InPlaceFinder& in_place) {
  for (const Value input : plan.inputs())
    program.input_bytes.push_back(input.symbolic_type().bytes());
  for (size_t i = 0; i < plan.output_count(); ++i) {
    program.output_bytes.push_back(plan.output(i).symbolic_type().bytes());
    const std::optional<size_t> input = plan.output_updates(i);
    if (input && !in_place.allows(program.storage, *input, i))
      program.updates.push_back({*input, i});
  }
}

class CudaBackend : public DeviceBackend {
public:
  static constexpr bool kTakesSymbolicExtents = true;

  CudaBackend(AttrsView options, AttrsView settings)
      : compiler_{cache::DiskCache(settings.get_string("cache_directory", ""), "cuda"),
                  settings.get_bool("fast_math", false), options.get_string("dump")} {
    open_device(options);
    if (device_ != nullptr) choices_.limits = device_->limits();
    memories_ = std::make_shared<StreamMemories>(device_);
    choices_.limits.cooperative &= options.get_bool("cooperative");
    choices_.deterministic = settings.get_bool("deterministic", false);
    // The order of a sum must then not depend on the size of the device.
    if (choices_.deterministic) {
      choices_.limits.multiprocessors = Limits().multiprocessors;
      choices_.limits.shared_bytes = std::min(choices_.limits.shared_bytes, shared_bytes_of(86));
    }
    choices_.uses_cublas = options.get_bool("cublas") && !is_emulated_;
    choices_.uses_cublas_bias = options.get_bool("cublas_bias");
    choices_.fast_math = compiler_.fast_math;
    choices_.uses_tensor_cores = options.get_bool("tensor_cores");
    choices_.splits_depth = options.get_bool("split_k");
    choices_.uses_few_rows = options.get_bool("few_rows");
    choices_.fuses_attention = options.get_bool("attention");
    choices_.widens_rows = options.get_bool("ragged_rows");
    choices_.allows_tf32 = options.get_bool("tf32");
    keeps_channels_last_ = options.get_bool("channels_last");
    weights_.emplace(device_);
  }

  Target target() const override {
    return {.size = sizeof(Target),
            .cores = choices_.limits.multiprocessors,
            .vector_bytes = 16,
            .on_chip_bytes =
                choices_.has_tensor_cores() ? choices_.limits.shared_bytes : max_shared_bytes,
            .bytes_per_second = bytes_per_second,
            .launch_seconds = launch_seconds,
            .atomics = true,
            .grid_barrier = choices_.limits.cooperative};
  }

  Price price(Graph body) const override {
    Choices choices = choices_;
    choices.is_for_price = true;
    const Plan plan = plan_kernel(
        body, keeps_channels_last_ ? lowering::likely_layouts(body) : lowering::Layouts(), choices);
    const lowering::Cost cost = estimate(plan, choices_);
    Price price;
    price.seconds = cost.seconds;
    price.global_bytes = cost.bytes;
    price.accumulates = cost.accumulates;
    price.barrier = cost.barrier;
    for (const Launch& launch : plan.launches) {
      price.on_chip_bytes = std::max(price.on_chip_bytes, launch.shared_bytes);
    }
    return price;
  }

  std::unique_ptr<Executable> compile(Graph graph) override {
    auto program = std::make_unique<Program>();
    InPlaceFinder in_place;
    lowering::StoragePlanner storage(graph);
    std::unordered_map<std::string, size_t> functions_by_name;
    lowering::LayoutChooser layouts;
    double work = 0;
    for (const Node node : graph.nodes("Fused")) {
      Plan plan = plan_kernel(
          node.body(), keeps_channels_last_ ? layouts.choose(node) : lowering::Layouts(), choices_);
      program->positions[node] = program->kernels.size();
      const lowering::Cost cost = add_kernel(*program, plan, functions_by_name).cost;
      work += cost.flops + static_cast<double>(cost.bytes);
      in_place.add(plan);
      add_storage(storage, node, plan);
    }
    program->storage = storage.finish(arena_alignment);
    add_signature(*program, graph, in_place);
    if (device_ == nullptr || (is_emulated_ && !compiler_.dump_folder.empty()))
      program->binary = compiler_.compile(program->functions, choices_.limits.architecture);
    if (device_ != nullptr) program->binary = device_->compile(program->functions, work);
    put_on_device(*program);
    return program;
  }

  void save(const Executable& executable, Writer writer) const {
    write_program(writer, static_cast<const Program&>(executable));
  }
  std::unique_ptr<Executable> load(Reader reader) {
    auto program = std::make_unique<Program>();
    read_program(reader, *program);
    if (device_ == nullptr) decline(why_no_device_);
    put_on_device(*program);
    return program;
  }
  std::string identity() const { return device_ != nullptr ? device_->identity() : "no device"; }

  fw_device_id identify() const override {
    if (device_ == nullptr) fail(why_no_device_);
    return device_->id();
  }
  void* allocate(size_t bytes, fw_stream stream) override {
    return device_->allocate_on(bytes, stream);
  }
  void free(void* address, fw_stream stream) noexcept override {
    device_->free_on(address, stream);
  }
  void copy(fw_place to, fw_place from, size_t bytes, fw_stream stream) override {
    memories_->copy(to, from, bytes, stream);
  }
  void synchronise(fw_stream stream) override { memories_->synchronise(stream); }
  void order(fw_stream earlier, fw_stream later) override { device_->order(earlier, later); }
  bool is_capturing(fw_stream stream) const override { return device_->is_capturing(stream); }
  CopiedBytes copied() const noexcept override {
    return {memories_->traffic.to_device, memories_->traffic.to_host};
  }

private:
  // Without a device, plans are still made and compiled, and it is the run that fails.
  void open_device(AttrsView options) {
    const std::string isa = options.get_string("isa");
    const std::string name = isa == "native" ? options.get_string("device") : isa;
    const std::optional<int> architecture = number_after("sm_", name);
    if (isa != "native" && !architecture)
      fail("`isa` must be native or an architecture such as sm_90, not '", isa, "'");
    const std::optional<int> ordinal = name == "gpu" ? 0 : number_after("gpu", name);
    if (name == "emulate") {
      is_emulated_ = true;
      device_ = new_emulator(options.get_string("host_compiler"), compiler_.cache,
                             options.get_bool("count_accesses"));
    } else if (architecture) {
      if (*architecture < oldest_architecture)
        fail(name, " is older than sm_", oldest_architecture);
      choices_.limits.architecture = *architecture;
      choices_.limits.shared_bytes = shared_bytes_of(*architecture);
      why_no_device_ = text(isa == "native" ? "`device: " : "`isa: ", name,
                            "` only compiles; to run, name a GPU or `emulate`");
    } else if (ordinal) {
      try {
        device_ = open_gpu(*ordinal, compiler_, options.get_bool("graphs"));
      } catch (const Error& error) {
        why_no_device_ = text("there is no GPU to run on: ", error.what(),
                              "\n  --set backend.device=emulate checks the kernels without one");
      }
    } else {
      fail("`device` must be gpu, one of gpu0, gpu1 and so on, emulate, or an architecture such ",
           "as sm_90, not '", name, "'");
    }
  }

  const Program::Kernel& add_kernel(Program& program, const Plan& plan,
                                    std::unordered_map<std::string, size_t>& by_name) {
    Program::Kernel& kernel = program.kernels.emplace_back();
    kernel.schedule = plan.name();
    kernel.cost = estimate(plan, choices_);
    for (const Buffer& buffer : plan.buffers) kernel.buffer_bytes.push_back(buffer.bytes());
    kernel.packings = plan.packings;
    for (const Launch& launch : plan.launches) {
      Program::Call& call =
          kernel.calls.emplace_back(Program::Call{0, launch.blocks, launch.is_cooperative});
      if (const auto* gemm = std::get_if<Gemm>(&plan.mappings[launch.first_group].how)) {
        call.gemm = *gemm;
        call.operands = {gemm->left.buffer, gemm->right.buffer, gemm->result.buffer};
        if (gemm->has_bias()) call.operands.push_back(gemm->bias.buffer);
        continue;
      }
      Function function = print_function(plan, launch);
      call.operands = function.operands;
      call.numbers = function.numbers;
      program.checks_indices |= function.checks_indices;
      const auto [known, is_new] = by_name.emplace(function.name, program.functions.size());
      call.function = known->second;
      if (is_new) program.functions.push_back(std::move(function));
    }
    return kernel;
  }

  void put_on_device(Program& program) {
    program.device = device_;
    program.memories = memories_;
    program.why_no_device = why_no_device_;
    program.is_emulated = is_emulated_;
    if (device_ == nullptr) return;
    program.module = device_->load(program.functions, program.binary);
    for (Program::Kernel& kernel : program.kernels) {
      for (const auto& [id, packing] : kernel.packings)
        kernel.packed[id] = weights_->packed(packing);
    }
    const auto upload = [&](const lowering::Location& location) {
      const Tensor& tensor = location.constant;
      if (tensor) program.constants[tensor.id()] = weights_->as_it_is(tensor);
    };
    for (const std::vector<lowering::Location>& locations : program.storage.buffers)
      std::ranges::for_each(locations, upload);
    for (const lowering::Copy& copy : program.storage.copies) upload(copy.from);
  }

  Compiler compiler_;
  Choices choices_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<StreamMemories> memories_;
  std::string why_no_device_;
  bool is_emulated_ = false;
  bool keeps_channels_last_ = true;
  std::optional<Weights> weights_;
};

}  // namespace
}  // namespace fusewright::cuda

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry, {}, {"dump"});
  fusewright::add_backend<fusewright::cuda::CudaBackend>(
      registry, "cuda", "Kernels for NVIDIA GPUs, compiled by NVRTC",
      {{"device", "gpu",
        "Where kernels run: gpu, gpu1 and so on; emulate; or nowhere, compiled for an architecture "
        "such as sm_90"},
       {"isa", "native", "An architecture such as sm_80 to compile for, whatever the device is"},
       {"dump", "", "A folder for each kernel's source, PTX and use of resources"},
       {"cublas", true, "Give large matrix products to cuBLAS"},
       {"cublas_bias", true, "Give those that only add a bias to cuBLASLt, whole"},
       {"tensor_cores", true, "Generate products of half types for tensor cores"},
       {"split_k", true,
        "Let several blocks share the depth of a product, or the keys of attention"},
       {"few_rows", true, "Read the weights once in a product of few rows"},
       {"attention", true, "Run attention as one kernel"},
       {"ragged_rows", true, "Read long rows that are not aligned in vectors, between their ends"},
       {"channels_last", true, "Keep images between convolutions with their channels last"},
       {"tf32", false, "Let tensor cores take float32 operands, rounded to 11 significant bits"},
       {"cooperative", true, "Wait for all blocks inside a kernel, rather than launch another"},
       {"graphs", true, "Replay a CUDA graph, rather than launch each kernel"},
       {"count_accesses", false, "Have the emulator count sectors and bank conflicts"},
       {"host_compiler", "c++", "The C++ compiler that the emulator uses"}});
  fusewright::add_device<fusewright::cuda::CudaBackend>(registry, "cuda");
  fusewright::add_backend_saving<fusewright::cuda::CudaBackend>(registry, "cuda");
}
