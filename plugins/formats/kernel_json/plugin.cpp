// Composite-kernel JSON, in which MindSpore describes its fused kernels, as a model format.
#include <sys/stat.h>

#include <cerrno>
#include <fusewright/format.hpp>
#include <fusewright/saved.hpp>
#include <system_error>

#include "export.hpp"
#include "per_kernel.hpp"

namespace fusewright::kernel_json {
namespace {

constexpr int64_t kMostFileBytes = int64_t{1} << 29;

kernel_codec::Kernel read_kernel(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) fail(std::generic_category().message(errno));
  if (file.st_size > kMostFileBytes)
    fail("kernel JSON may have at most ", kMostFileBytes >> 20, " MiB");
  const Tensor bytes = Tensor::map({DType::UInt8, {file.st_size}}, path, 0);
  return kernel_codec::parse_kernel({bytes.data<const char>(), static_cast<size_t>(file.st_size)});
}

class KernelReader : public ModelReader {
public:
  // Shapes are static, so building once shows the signature and finds every fault.
  KernelReader(fw_host* host, const std::string& path) : kernel_(read_kernel(path)) {
    const OwnedGraph graph(host);
    fill(graph);
    if (graph.output_count() == 0) fail("the kernel has no output, and stores nothing");
    for (const Value input : graph.inputs())
      inputs_.push_back({input.name(), input.dtype(), input.shape()});
    for (size_t i = 0; i < graph.output_count(); ++i)
      outputs_.push_back({graph.output_name(i), graph.output(i).dtype(), graph.output(i).shape()});
  }

  std::vector<Port> inputs() const override { return inputs_; }
  std::vector<Port> outputs() const override { return outputs_; }
  void build(Request, Graph graph) const override { fill(graph); }

private:
  void fill(Graph graph) const {
    for (const kernel_codec::Mention& input : kernel_.inputs)
      graph.add_input(input.name, input.type);
    for (const kernel_codec::Result& result :
         import_kernel(kernel_, graph, graph.inputs(), kernel_codec::Vocabulary::Format))
      graph.add_output(result.name, result.value, result.updates);
    graph.remove_dead();
  }

  kernel_codec::Kernel kernel_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

std::unique_ptr<ModelReader> open_model(fw_host* host, const std::string& path) {
  return std::make_unique<KernelReader>(host, path);
}

void write_model(Graph graph, AttrsView options, Files files) {
  const std::string process = options.get_string("process");
  if (process != "cpu" && process != "cuda" && process != "aicore")
    fail("the option process must be cpu, cuda or aicore, not '", process, "'");
  const std::string file = files.name();
  const std::string stem = file.substr(0, file.rfind('.'));
  const auto write = [&](Graph kernel, const std::string& name) {
    files.append(name + file.substr(stem.size()),
                 print_kernel(export_kernel(kernel, name), process));
  };
  if (!options.get_bool("per_kernel")) return write(graph, stem);

  const std::vector<OwnedGraph> kernels = separate_kernels(graph);
  if (kernels.empty()) fail("the graph has no kernel to write");
  for (size_t i = 0; i < kernels.size(); ++i) {
    try {
      write(kernels[i], text(stem, "_", i));
    } catch (const Error& error) {
      fail("kernel ", i, ": ", error.what());
    }
  }
}

}  // namespace
}  // namespace fusewright::kernel_json

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  static const fusewright::Format format{
      .name = "kernel_json",
      .summary = "MindSpore's composite-kernel JSON",
      .model_extensions = {".info", ".json"},
      .open = fusewright::kernel_json::open_model,
      .write = fusewright::kernel_json::write_model,
      .options = {{"per_kernel", false, "Write one file for each kernel: NAME_0, NAME_1..."},
                  {"process", "cpu", "The target that the file names: cpu, cuda or aicore"}},
  };
  fusewright::add_format(registry, format);
}
