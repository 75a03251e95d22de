#include "runtime/model.hpp"

#include <fusewright/session.hpp>

#include "common/files.hpp"
#include "ir/symbolic.hpp"
#include "saved/saved_model.hpp"

namespace fusewright::core {
namespace {

Port port_of(const std::string& name, Value value) {
  Port port{.name = name, .dtype = value.dtype(), .shape = Shape()};
  for (const Extent extent : value.extents()) {
    port.shape->push_back(extent.number().value_or(-1));
    port.dim_names.push_back(extent.number() ? "" : text(extent));
  }
  return port;
}

OwnedGraph build_for(const OpenModel& model, fw_request request) {
  request.prepare(model.inputs());
  OwnedGraph graph = model.build(request);
  find_ports(graph, request);
  return graph;
}

}  // namespace

OpenModel::OpenModel(fw_host* host, const std::string& path, const char* format_name)
    : host_(share(host)), path_(path) {
  require_file(path, "model");
  if (is_saved_file(path)) {
    saved_ = std::make_shared<SavedModel>(path);
    inputs_ = saved_->outline().inputs;
    outputs_ = saved_->outline().outputs;
    return;
  }
  format_ = format_name != nullptr ? &host->find(Kind::Format, format_name)
                                   : &host->format_for(Kind::ModelExtension, path);
  const fw_format_def& format = format_->format;
  if (format.open == nullptr) fail(format_->title(), " cannot read models");
  const auto add_port = [](void* self, bool is_output, const fw_port* port) {
    auto* model = static_cast<OpenModel*>(self);
    (is_output ? model->outputs_ : model->inputs_).push_back(detail::port_from_c(*port));
  };
  source_.emplace(path, [&] {
    void* reader = nullptr;
    check(format.open(format.self, host, path.c_str(), add_port, this, &reader));
    reader_.reset(reader, format.close);
  });
}

OpenModel::OpenModel(Graph graph)
    : host_(share(graph.host())), fixed_(copy_with_own_symbols(graph)) {
  if (Symbols* symbols = symbols_of(fixed_)) symbols->freeze();
  for (const Value input : fixed_.inputs()) inputs_.push_back(port_of(input.name(), input));
  for (size_t i = 0; i < fixed_.output_count(); ++i)
    outputs_.push_back(port_of(fixed_.output_name(i), fixed_.output(i)));
}

OwnedGraph OpenModel::build(fw_request& request) const {
  if (saved_) fail("'", path_, "' is a saved program, which can be run but has no graph");
  if (fixed_) {
    Extents values;
    for (const SymbolSource& source : find_symbol_sources(fixed_))
      values.push_back(request.inputs[source->first].type->shape[source->second]);
    return substitute_symbols(fixed_, values);
  }
  return build_by(format_->format.build, reader_.get(), request);
}

OwnedGraph OpenModel::build(const ScriptPart& part, fw_request& request) const {
  return build_by(part.build, part.self.get(), request);
}

OwnedGraph OpenModel::build_by(decltype(fw_format_def::build) build, void* self,
                               fw_request& request) const {
  OwnedGraph graph(host_.get());
  if (request.symbols && request.symbols->count() > 0) adopt_symbols(graph, request.symbols.get());
  const Asking asking(request.symbols.get(), text("format '", format_->name, "'"));
  check(build(self, &request, graph.handle()));
  return graph;
}

const fw_script* OpenModel::script() const {
  if (!saved_ && (format_ == nullptr || format_->write_script == nullptr)) return nullptr;
  const std::lock_guard lock(script_mutex_);
  if (!script_) {
    auto written = std::make_unique<fw_script>(host_.get(), inputs_.size(), outputs_.size());
    if (saved_) {
      naming_the_file([&] { saved_->write_script(*written); });
    } else {
      check(format_->write_script(format_->script_self, reader_.get(), written.get()));
    }
    naming_the_file([&] { written->finish(); });
    script_ = std::move(written);
  }
  return script_->steps().empty() ? nullptr : script_.get();
}

}  // namespace fusewright::core

using namespace fusewright;

fw_error* fw_model_open(fw_host* host, const char* path, const char* format, fw_model** model) {
  return detail::guarded(
      [&] { *model = new fw_model{std::make_shared<core::OpenModel>(host, path, format)}; });
}

fw_error* fw_model_from_graph(const fw_graph* graph, fw_model** model) {
  return detail::guarded([&] {
    *model = new fw_model{std::make_shared<core::OpenModel>(Graph(const_cast<fw_graph*>(graph)))};
  });
}

void fw_model_free(fw_model* model) { delete model; }

bool fw_model_is_saved(const fw_model* model) { return model->opened->saved() != nullptr; }

void fw_model_ports(const fw_model* model, fw_port_sink sink, void* self) {
  detail::send_ports(model->opened->inputs(), false, sink, self);
  detail::send_ports(model->opened->outputs(), true, sink, self);
}

fw_error* fw_model_build(const fw_model* model, const fw_type* types, fw_tensor* const* values,
                         size_t count, fw_graph** graph) {
  return detail::guarded([&] {
    OwnedGraph built =
        core::build_for(*model->opened, {{types, count}, {values, values != nullptr ? count : 0}});
    *graph = std::exchange<Graph>(built, Graph()).handle();
  });
}

fw_error* fw_model_build_symbolic(const fw_model* model, const fw_type* types,
                                  fw_tensor* const* values, size_t count, fw_graph** graph) {
  return detail::guarded([&] {
    OwnedGraph built = core::build_for(*model->opened, {{types, count},
                                                        {values, values != nullptr ? count : 0},
                                                        std::make_shared<core::Symbols>()});
    *graph = std::exchange<Graph>(built, Graph()).handle();
  });
}

fw_error* fw_model_print_script(const fw_model* model, fw_text_sink sink, void* self) {
  return detail::guarded([&] {
    const fw_script* script = model->opened->script();
    if (script == nullptr) return;
    const std::string listing = script->print();
    sink(self, listing.data(), listing.size());
  });
}
