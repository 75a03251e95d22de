#include "saved/program_record.hpp"

#include <algorithm>

#include "common/files.hpp"
#include "ir/structure.hpp"
#include "runtime/workspace.hpp"

namespace fusewright::core {
namespace {

// Stands for all of a loaded program's kernels in its plan.
const fw_operator_def& saved_operator() {
  static const fw_operator_def def = [] {
    fw_operator_def made{};
    made.size = sizeof made;
    made.name = made.summary = "Saved";
    made.infer = [](void*, const fw_type*, size_t, const fw_attrs*, fw_type_sink, void*) {
      return fw_error_new(FW_ERROR_INPUT, "a saved program has no graph");
    };
    made.compute = [](void*, fw_tensor* const*, size_t, const fw_attrs*, fw_tensor* const*,
                      size_t) { return fw_error_new(FW_ERROR_INPUT, "it has no graph"); };
    return made;
  }();
  return def;
}

void write_signature(Writer writer, Graph plan) {
  writer.list(plan.inputs(), [&](Value input) {
    writer.bytes(input.name());
    write_type(writer, {input.dtype(), written_extents(input)});
  });
  for (size_t i = 0; i < plan.output_count(); ++i) {
    writer.bytes(plan.output_name(i));
    writer.number(plan.output_updates(i) ? static_cast<int64_t>(*plan.output_updates(i)) : -1);
  }
}

void read_signature(Reader reader, const std::vector<SymbolicType>& outputs, Graph plan) {
  adopt_symbols(plan, reader.handle()->symbols());
  fw_graph& graph = *plan.handle();
  const ValueList inputs = reader.list([&] {
    const std::string name = reader.string();
    return add_input(graph, name, read_type(reader));
  });
  const Operation all{saved_operator().name, OpClass::Opaque, nullptr, &saved_operator()};
  for (fw_value& result : append_node(graph, all, inputs, outputs)->results) {
    const std::string name = reader.string();
    add_output(graph, name, &result, reader.number(-1, std::ssize(inputs) - 1));
  }
}

void write_slots(Writer writer, const Segments& segments) {
  writer.list(segments.slots, [&](const Slot& slot) {
    write_type(writer, slot.type);
    writer.number(slot.constant ? 1 : 0);
    if (slot.constant) writer.tensor(slot.constant);
    writer.number(slot.output ? static_cast<int64_t>(*slot.output) : -1);
  });
  write_numbers(writer, segments.output_slots);
}

void read_slots(Reader reader, Graph plan, Segments& segments) {
  segments.slots = reader.list([&] {
    Slot slot{read_type(reader), reader.flag() ? reader.tensor() : Tensor()};
    const int64_t output = reader.number(-1, static_cast<int64_t>(plan.output_count()) - 1);
    if (output >= 0) slot.output = output;
    return slot;
  });
  segments.output_slots = read_indices(reader, segments.slots.size());
  if (!segments.slots.empty() && (segments.slots.size() < plan.input_count() ||
                                  segments.output_slots.size() != plan.output_count()))
    reader.handle()->file().refuse("a program's values do not match its signature");
}

}  // namespace

void write_operator(Writer writer, const Definition& op) {
  if (!op.library.starts_with('/') || !is_file(op.library)) {
    decline("the host function of '", op.name, "' is in '", op.library,
            "', which is no library that another process could load");
  }
  writer.bytes(op.name);
  const bool is_installed = folder_of(op.library) == resolve_path(plugin_folder());
  writer.bytes(is_installed ? "" : op.library);
}

const Definition& read_operator(Reader reader, fw_host* host) {
  const std::string name = reader.string();
  const std::string library = reader.string();
  if (!library.empty() && host->try_find(Kind::Operator, name) == nullptr) {
    if (!is_file(library)) {
      fail("the saved program calls '", name, "' of the library '", library,
           "', which is missing; put it there, or on the plugin path");
    }
    host->add_path(library);
  }
  return host->find(Kind::Operator, name);
}

void CompiledProgram::save(fw_writer* handle) const {
  const Writer writer(handle);
  writer.list(output_types_, [&](const SymbolicType& type) { write_type(writer, type); });
  write_signature(writer, plan_);
  const Attrs facts;
  report({}, facts);
  writer.number(facts.get_int("kernels"));
  write_slots(writer, segments_);
  writer.number(std::ssize(compiled_));
  for (size_t index = 0; index < compiled_.size(); ++index) {
    const CompiledSegment& segment = compiled_[index];
    write_numbers(writer, segments_.list[index].inputs);
    write_numbers(writer, segments_.list[index].outputs);
    writer.bytes(segment.backend ? segment.backend->definition().name : "");
    if (segment.backend) {
      segment.backend->save(segment.executable.get(), handle);
    } else {
      write_operator(writer, *segment.op);
      write_attrs(writer, segment.attrs);
    }
  }
}

CompiledProgram::CompiledProgram(fw_reader* handle, fw_host* host, const BackendFinder& backends)
    : plan_(host) {
  const Reader reader(handle);
  output_types_ = reader.list([&] { return read_type(reader); });
  read_signature(reader, output_types_, plan_);
  loaded_kernels_ = reader.number(0);
  read_slots(reader, plan_, segments_);
  for (int64_t left = reader.number(0); left > 0; --left) {
    Segment& segment = segments_.list.emplace_back();
    segment.inputs = read_indices(reader, segments_.slots.size());
    segment.outputs = read_indices(reader, segments_.slots.size());
    CompiledSegment& compiled = compiled_.emplace_back();
    if (const std::string backend = reader.string(); !backend.empty()) {
      compiled.backend = backends(backend);
      compiled.executable = compiled.backend->load(handle);
      continue;
    }
    compiled.op = &read_operator(reader, host);
    compiled.attrs = read_attrs(reader);
    if (compiled.op->op.compute == nullptr)
      fail("the saved program calls '", compiled.op->name, "', which here has no host function");
  }
  if (segments_.slots.empty() && compiled_.size() != 1)
    handle->file().refuse("a program's segments share no values");
  find_pattern();
}

void write_entry(Writer writer, const ProgramCache::Entry& entry) {
  writer.handle()->symbols(entry.pattern.symbols());
  writer.list(entry.pattern.rules(), [&](const InputRule& rule) {
    writer.number(rule.type ? 1 : 0);
    if (!rule.type) return;
    write_type(writer, *rule.type);
    writer.number(rule.value ? 1 : 0);
    if (rule.value) writer.tensor(rule.value);
    writer.list(rule.elements, [&](Extent element) { writer.extent(element); });
  });
  write_numbers(writer, entry.ports);
  entry.program->save(writer.handle());
}

InputPattern read_pattern(Reader reader) {
  reader.handle()->read_symbols();
  std::vector<InputRule> rules = reader.list([&] {
    if (!reader.flag()) return InputRule();
    InputRule rule{read_type(reader), reader.flag() ? reader.tensor() : Tensor(),
                   reader.list([&] { return reader.extent(); })};
    if (rule.value && rule.value.dtype() != rule.type->dtype)
      reader.handle()->file().refuse("an input's value does not have its type");
    return rule;
  });
  return {std::move(rules), reader.handle()->symbols()};
}

std::shared_ptr<ProgramCache::Entry> read_entry(Reader reader, InputPattern pattern, fw_host* host,
                                                const BackendFinder& backends) {
  auto entry = std::make_shared<ProgramCache::Entry>();
  // -1 stands for kRunCounterPort.
  entry->ports = reader.list(
      [&] { return static_cast<size_t>(reader.number(-1, std::ssize(pattern.rules()) - 1)); });
  entry->pattern = std::move(pattern);
  entry->program = std::make_shared<CompiledProgram>(reader.handle(), host, backends);
  entry->blocks = reader.handle()->blocks();
  return entry;
}

}  // namespace fusewright::core
