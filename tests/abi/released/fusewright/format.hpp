// Writing a reader or writer of files in C++. fw_format_def in c/plugin.h has the contracts.
#pragma once

#include <fusewright/plugin.hpp>
#include <memory>

namespace fusewright {

// An input or output of a model, before its shapes are known.
struct Port {
  std::string name;
  std::optional<DType> dtype{};
  std::optional<Shape> shape{};  // -1 for a free extent.
  std::vector<std::string> dim_names{};
  bool optional = false;
};

// The inputs that a graph is being built for, by their position in the signature.
class Request {
public:
  explicit Request(fw_request* handle) : handle_(handle) {}

  // None for an optional input that was not given.
  std::optional<Type> type(size_t input) const {
    fw_type type{};
    if (!fw_request_type(handle_, input, &type)) return std::nullopt;
    return Type::from_c(type);
  }
  // For an input that decides a shape. The graph is then used only for this value.
  Tensor value(size_t input) const {
    fw_tensor* value = nullptr;
    detail::check(fw_request_value(handle_, input, &value));
    return Tensor(value);
  }

private:
  fw_request* handle_;
};

// An opened model file. It lives on the plugin's side of the boundary only.
class ModelReader {
public:
  virtual ~ModelReader() = default;
  virtual std::vector<Port> inputs() const = 0;
  virtual std::vector<Port> outputs() const = 0;
  virtual void build(Request request, Graph graph) const = 0;
};

// The files being written, which appear together or not at all.
class Files {
public:
  explicit Files(fw_files* handle) : handle_(handle) {}

  std::string name() const { return fw_files_name(handle_); }
  void append(const std::string& file, std::string_view bytes) const {
    detail::check(fw_files_append(handle_, file.c_str(), bytes.data(), bytes.size()));
  }

private:
  fw_files* handle_;
};

// Meant for designated initialisers; later releases add fields at the end.
struct Format {
  std::string name;
  std::string summary;
  std::vector<const char*> model_extensions{};
  std::unique_ptr<ModelReader> (*open)(fw_host* host, const std::string& path) = nullptr;
  void (*write)(Graph graph, AttrsView options, Files files) = nullptr;
  std::vector<Option> options{};
  std::vector<const char*> tensor_extensions{};
  Tensor (*read_tensor)(const std::string& path) = nullptr;
};

namespace detail {

inline void send_ports(const std::vector<Port>& ports, bool are_outputs, fw_port_sink sink,
                       void* self) {
  for (const Port& port : ports) {
    std::vector<const char*> dim_names(port.shape ? port.shape->size() : 0, "");
    for (size_t i = 0; i < dim_names.size() && i < port.dim_names.size(); ++i)
      dim_names[i] = port.dim_names[i].c_str();
    const fw_port sent{sizeof(fw_port),
                       port.name.c_str(),
                       port.dtype ? static_cast<fw_dtype>(*port.dtype) : 0,
                       port.shape ? static_cast<int64_t>(port.shape->size()) : -1,
                       port.shape ? port.shape->data() : nullptr,
                       dim_names.data(),
                       port.optional};
    sink(self, are_outputs, &sent);
  }
}

}  // namespace detail

// `format` must outlive the host, so make it a static constant.
inline void add_format(const Registry& registry, const Format& format) {
  using detail::guarded;
  const auto options = detail::c_options(format.options);
  const auto model_extensions = detail::null_ended(format.model_extensions);
  const auto tensor_extensions = detail::null_ended(format.tensor_extensions);
  auto def = detail::named<fw_format_def>(format.name, format.summary);
  def.options = options.data();
  def.option_count = options.size();
  def.model_extensions = model_extensions.data();
  def.tensor_extensions = tensor_extensions.data();
  def.self = const_cast<Format*>(&format);
  if (format.open != nullptr) {
    def.open = [](void* self, fw_host* host, const char* path, fw_port_sink port, void* port_self,
                  void** model) {
      return guarded([&] {
        std::unique_ptr<ModelReader> reader = static_cast<const Format*>(self)->open(host, path);
        detail::send_ports(reader->inputs(), false, port, port_self);
        detail::send_ports(reader->outputs(), true, port, port_self);
        *model = reader.release();
      });
    };
    def.build = [](void* model, fw_request* request, fw_graph* graph) {
      return guarded(
          [&] { static_cast<ModelReader*>(model)->build(Request(request), Graph(graph)); });
    };
    def.close = [](void* model) { delete static_cast<ModelReader*>(model); };
  }
  if (format.write != nullptr) {
    def.write = [](void* self, fw_graph* graph, const fw_attrs* chosen, fw_files* files) {
      return guarded([&] {
        static_cast<const Format*>(self)->write(Graph(graph), AttrsView(chosen), Files(files));
      });
    };
  }
  if (format.read_tensor != nullptr) {
    def.read_tensor = [](void* self, const char* path, fw_tensor** tensor) {
      return guarded(
          [&] { *tensor = static_cast<const Format*>(self)->read_tensor(path).release(); });
    };
  }
  detail::check(fw_registry_add_format(registry.handle(), &def));
}
void add_format(const Registry&, const Format&&) = delete;

}  // namespace fusewright
