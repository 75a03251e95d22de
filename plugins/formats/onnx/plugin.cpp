// The ONNX format: models in and out, and tensors in .pb files.
#include <fusewright/saved.hpp>

#include "import/importer.hpp"
#include "import/survey.hpp"
#include "read/read.hpp"
#include "script/steps.hpp"
#include "write/write.hpp"

namespace fusewright::onnx {
namespace {

class OpenModel : public ModelReader {
public:
  OpenModel(fw_host* host, const std::string& path) : host_(host), model_(read_model(path)) {
    if (const Gaps gaps = find_gaps(model_, host); gaps.final) fail(gaps.message);
  }

  std::vector<Port> inputs() const override { return model_.inputs; }
  std::vector<Port> outputs() const override { return model_.outputs; }
  void build(Request request, Graph graph) const override {
    const Gaps gaps = find_gaps(model_, graph.host());
    if (gaps.certain) fail(gaps.message);
    Importer(model_, gaps.message, request, graph).build();
  }
  void write(Script script) const {
    const Gaps gaps = find_gaps(model_, host_);
    if (gaps.certain) fail(gaps.message);
    write_script(model_, gaps.message, script);
  }

private:
  fw_host* host_;
  Model model_;
};

std::unique_ptr<ModelReader> open_model(fw_host* host, const std::string& path) {
  return std::make_unique<OpenModel>(host, path);
}

void read_script(const ModelReader& model, Script script) {
  static_cast<const OpenModel&>(model).write(script);
}

}  // namespace
}  // namespace fusewright::onnx

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  static const fusewright::Format format{
      .name = "onnx",
      .summary = "ONNX models, and tensors in .pb files",
      .model_extensions = {".onnx"},
      .open = fusewright::onnx::open_model,
      .write = fusewright::onnx::write_model,
      .options = {{"external_data", false,
                   "Write weights to NAME.onnx.data even if they are under 1 GiB"}},
      .tensor_extensions = {".pb"},
      .read_tensor = fusewright::onnx::read_tensor,
  };
  fusewright::add_format(registry, format);
  fusewright::add_script_reader(registry, format, fusewright::onnx::read_script);
}
