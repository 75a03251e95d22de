// Reads and writes .fwir files. The text form itself is part of the host's API.
#include <algorithm>
#include <cerrno>
#include <fusewright/format.hpp>
#include <fusewright/saved.hpp>
#include <system_error>

namespace {
namespace fw = fusewright;

std::string read_text(const std::string& path) {
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  std::string text;
  std::array<char, 1 << 16> piece{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0)
    text.append(piece.data(), std::fread(piece.data(), 1, piece.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0)
    fw::fail("cannot read '", path, "': ", std::generic_category().message(errno));
  return text;
}

fw::Port port_of(const std::string& name, fw::Value value) {
  fw::Port port{.name = name, .dtype = value.dtype(), .shape = fw::Shape()};
  for (const fw::Extent extent : value.extents()) {
    port.shape->push_back(extent.number().value_or(-1));
    port.dim_names.push_back(extent.number() ? "" : fw::text(extent));
  }
  return port;
}

// Reading the nodes may pin a symbol, which only holds for that reading. The printer writes the
// inputs as they were declared, and before all else.
fw::OwnedGraph declared_inputs(fw::Graph graph) {
  std::string head = graph.print_symbolic(true);
  head.resize(head.find("\nguard "));
  fw::OwnedGraph declared(graph.host());
  declared.parse(head);
  return declared;
}

class TextModel : public fw::ModelReader {
public:
  TextModel(fw_host* host, const std::string& path) : path_(path), text_(read_text(path)) {
    const fw::OwnedGraph graph(host);
    graph.parse(text_, path_);
    const bool is_pinned = std::ranges::any_of(graph.guards(), &fw::ExtentGuard::pins);
    const fw::OwnedGraph declared = is_pinned ? declared_inputs(graph) : fw::OwnedGraph();
    for (const fw::Value input : (is_pinned ? declared : graph).inputs()) {
      if (input.name().empty()) fw::fail(path, ": input ", input.index(), " has no name");
      inputs_.push_back(port_of(input.name(), input));
    }
    for (size_t i = 0; i < graph.output_count(); ++i) {
      outputs_.push_back(port_of(graph.output_name(i), graph.output(i)));
      if (is_pinned) std::ranges::fill(*outputs_.back().shape, -1);
    }
  }

  std::vector<fw::Port> inputs() const override { return inputs_; }
  std::vector<fw::Port> outputs() const override { return outputs_; }
  void build(fw::Request request, fw::Graph graph) const override {
    request.parse(graph, text_, path_);
  }

private:
  std::string path_;
  std::string text_;
  std::vector<fw::Port> inputs_;
  std::vector<fw::Port> outputs_;
};

std::unique_ptr<fw::ModelReader> open_text(fw_host* host, const std::string& path) {
  return std::make_unique<TextModel>(host, path);
}

void write_text(fw::Graph graph, fw::AttrsView options, fw::Files files) {
  files.append(files.name(), graph.print_symbolic(options.get_bool("abridge")));
}

}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  fw::declare_cacheable(registry);
  static const fw::Format format{
      .name = "fwir",
      .summary = "Fusewright's own text form, which round-trips exactly",
      .model_extensions = {".fwir"},
      .open = open_text,
      .write = write_text,
      .options = {{"abridge", false,
                   "Leave out large constants; the file is then only for reading"}},
      .writes_symbolic_extents = true,
  };
  fw::add_format(registry, format);
}
