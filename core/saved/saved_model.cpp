#include "saved/saved_model.hpp"

#include "common/ports.hpp"
#include "ir/limits.hpp"

namespace fusewright::core {
namespace {

// The first string of a file's record, which tells it from an entry of the cache.
constexpr std::string_view kModelTitle = "model";

void write_ports(Writer writer, const std::vector<Port>& ports) {
  writer.list(ports, [&](const Port& port) {
    writer.bytes(port.name);
    writer.number(port.dtype ? static_cast<int64_t>(*port.dtype) : 0);
    writer.number(port.optional ? 1 : 0);
    writer.number(port.shape ? std::ssize(*port.shape) : -1);
    for (size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
      writer.number((*port.shape)[axis]);
      writer.bytes(axis < port.dim_names.size() ? port.dim_names[axis] : "");
    }
  });
}

std::vector<Port> read_ports(Reader reader) {
  return reader.list([&] {
    Port port{reader.string()};
    if (const int64_t dtype = reader.number(0, FW_COMPLEX128)) port.dtype = DType(dtype);
    port.optional = reader.flag();
    const int64_t rank = reader.number(-1);
    if (rank >= 0) port.shape.emplace();
    for (int64_t axis = 0; axis < rank; ++axis) {
      port.shape->push_back(reader.number(-1));
      port.dim_names.push_back(reader.string());
    }
    return port;
  });
}

std::string script_record(FileDraft& draft, const fw_script& script) {
  fw_writer record(draft);
  const Writer writer(&record);
  writer.list(script.parts(), [&](const ScriptPart& part) { write_ports(writer, part.inputs); });
  writer.list(script.steps(), [&](const CheckedStep& step) {
    writer.number(step.kind);
    write_numbers(writer, step.inputs);
    write_numbers(writer, step.outputs);
    writer.number(static_cast<int64_t>(step.part));
    if (step.callee != nullptr) write_operator(writer, *step.callee);
    write_attrs(writer, step.attrs);
    writer.bytes(step.source);
  });
  return record.record();
}

std::string request_text(const std::vector<Port>& ports, TensorList inputs) {
  constexpr size_t kMostShown = 6;
  Names shown;
  for (size_t i = 0; i < inputs.size() && shown.size() < kMostShown; ++i) {
    if (inputs[i] != nullptr) shown.push_back(text(ports[i].name, ": ", Tensor(inputs[i]).type()));
  }
  return join(shown) + (shown.size() == kMostShown && inputs.size() > kMostShown ? ", ..." : "");
}

}  // namespace

// Named, since it is the model's friend.
class SavedPrograms : public ProgramStore {
public:
  SavedPrograms(const SavedModel& model, const fw_pipeline& pipeline)
      : model_(model), pipeline_(pipeline) {
    backends_[pipeline.backend->definition().name] = pipeline.backend;
    Names reasons;
    for (const auto& variant : model.variants_) {
      try {
        choose(variant);
        return;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Declined) throw;
        reasons.push_back(text(variant.setting, variant.setting.empty() ? "" : ": ", error.what()));
      }
    }
    fail("this computer cannot run the saved program '", model.path_, "': ", join(reasons, "; "));
  }

  ProgramCache::EntryRef find(size_t part, const std::vector<Port>& ports,
                              TensorList inputs) override {
    const std::lock_guard lock(mutex_);
    if (inputs.size() != ports.size())
      fail("the model has ", ports.size(), " inputs, but was given ", inputs.size());
    for (size_t i = 0; i < ports.size(); ++i)
      check_input(ports[i], inputs[i] != nullptr ? fw_tensor_type(inputs[i]) : fw_type{});
    Ints symbols;
    const std::vector<InputPattern>& patterns = patterns_of(part);
    for (size_t i = 0; i < patterns.size(); ++i) {
      if (patterns[i].bind(inputs, symbols)) return load(variant_->parts[part][i]);
    }
    refuse(ports, inputs, patterns);
  }

private:
  void choose(const Variant<std::string_view>& variant) {
    variant_ = &variant;
    for (const std::vector<std::string_view>& records : variant.parts) {
      if (records.empty()) continue;
      first_ = load(records.front());
      first_record_ = records.front().data();
      return;
    }
  }

  const std::vector<InputPattern>& patterns_of(size_t part) {
    if (part >= variant_->parts.size()) model_.file_.refuse("it lacks a part of its script");
    std::vector<InputPattern>& patterns = patterns_[part];
    while (patterns.size() < variant_->parts[part].size()) {
      fw_reader record = model_.reader_of(variant_->parts[part][patterns.size()]);
      patterns.push_back(read_pattern(Reader(&record)));
    }
    return patterns;
  }

  ProgramCache::EntryRef load(std::string_view bytes) {
    if (bytes.data() == first_record_) return first_;
    fw_reader record = model_.reader_of(bytes);
    const Reader reader(&record);
    return read_entry(reader, read_pattern(reader), pipeline_.host.get(),
                      [this](const std::string& name) { return backend_named(name); });
  }

  // The file chooses the backend. If the pipeline has the same, it gives the options.
  std::shared_ptr<BackendInstance> backend_named(const std::string& name) {
    std::shared_ptr<BackendInstance>& backend = backends_[name];
    if (backend == nullptr) {
      const Definition& definition = pipeline_.host->find(Kind::Backend, name, pipeline_.libraries);
      backend = std::make_shared<BackendInstance>(
          pipeline_.host, Choice{&definition, definition.defaults}, pipeline_.settings(""));
    }
    return backend;
  }

  [[noreturn]] void refuse(const std::vector<Port>& ports, TensorList inputs,
                           const std::vector<InputPattern>& patterns) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape shape = inputs[i] != nullptr ? Tensor(inputs[i]).shape() : Shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const ExtentRange* range = range_of(model_.outline_.ranges, ports[i], axis);
        if (range == nullptr || (shape[axis] >= range->least && shape[axis] <= range->most))
          continue;
        fail("input '", ports[i].name, "' has ", extent_name(ports[i], axis), " = ", shape[axis],
             ", outside the range of ", range->least, " to ", range->most, " that '", model_.path_,
             "' was saved for; save it with a wider one in `extents`");
      }
    }
    // A broken guard says more than another program's batch of one does.
    std::string nearest;
    for (const InputPattern& pattern : patterns) {
      if (pattern.rules().size() != inputs.size()) continue;
      const std::string why = pattern.explain(inputs, [&](size_t i) { return ports[i].name; });
      if (nearest.empty() || (!nearest.starts_with("the ") && why.starts_with("the ")))
        nearest = why;
    }
    fail("no program of '", model_.path_, "' serves ", request_text(ports, inputs),
         nearest.empty() ? "" : ": ", nearest,
         "\n  if the model takes this request, save it again with the request as an example");
  }

  const SavedModel& model_;
  const fw_pipeline& pipeline_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<BackendInstance>> backends_;
  const Variant<std::string_view>* variant_ = nullptr;
  std::map<size_t, std::vector<InputPattern>> patterns_;
  ProgramCache::EntryRef first_;
  const char* first_record_ = nullptr;
};

void write_saved_model(const std::string& path, FileDraft& draft, const ModelOutline& outline,
                       const fw_script* script, const std::vector<Variant<std::string>>& variants) {
  fw_writer record(draft);
  const Writer writer(&record);
  writer.bytes(kModelTitle);
  write_ports(writer, outline.inputs);
  write_ports(writer, outline.outputs);
  writer.list(outline.ranges, [&](const auto& entry) {
    writer.bytes(entry.first);
    writer.number(entry.second.least);
    writer.number(entry.second.most);
  });
  writer.bytes(script != nullptr ? script_record(draft, *script) : "");
  writer.list(variants, [&](const Variant<std::string>& variant) {
    writer.bytes(variant.setting);
    writer.list(variant.parts, [&](const Names& programs) { write_names(writer, programs); });
  });
  draft.write(path, record.record(), {}, true);
}

SavedModel::SavedModel(const std::string& path) : path_(path), file_(path) {
  fw_reader record = reader_of(file_.record());
  const Reader reader(&record);
  if (reader.bytes() != kModelTitle) fail("'", path, "' is an entry of the cache, not a model");
  outline_.inputs = read_ports(reader);
  outline_.outputs = read_ports(reader);
  for (int64_t left = reader.number(0); left > 0; --left) {
    ExtentRange& range = outline_.ranges[reader.string()];
    range.least = reader.number();
    range.most = reader.number();
  }
  script_ = reader.bytes();
  const auto read_programs = [&] { return reader.list([&] { return reader.bytes(); }); };
  variants_ = reader.list(
      [&] { return Variant<std::string_view>{reader.string(), reader.list(read_programs)}; });
}

fw_reader SavedModel::reader_of(std::string_view record) const {
  const auto fetch = [this](const BlockPlace& place) {
    return blocks_.find_or(place.digest, [&] { return file_.map(place); });
  };
  return {file_, record, fetch};
}

void SavedModel::write_script(fw_script& script) const {
  if (script_.empty()) return;
  fw_reader record = reader_of(script_);
  const Reader reader(&record);
  for (int64_t left = reader.number(0); left > 0; --left)
    script.add(ScriptPart{read_ports(reader), nullptr, nullptr});
  const auto read_register = [&] {
    return static_cast<fw_register>(reader.number(FW_NO_REGISTER, INT32_MAX));
  };
  for (int64_t left = reader.number(0); left > 0; --left) {
    CheckedStep step;
    step.kind = static_cast<fw_step_kind>(reader.number(FW_STEP_PART, FW_STEP_RETURN));
    step.inputs = reader.list(read_register);
    step.outputs = reader.list(read_register);
    step.part = reader.number(0);
    if (step.kind == FW_STEP_CALL || step.kind == FW_STEP_CALL_FOR_SEQUENCE)
      step.op = read_operator(reader, script.host()).name;
    step.attrs = read_attrs(reader);
    step.source = reader.string();
    script.add(std::move(step));
  }
}

std::unique_ptr<ProgramStore> SavedModel::new_store(const fw_pipeline& pipeline) const {
  return std::make_unique<SavedPrograms>(*this, pipeline);
}

}  // namespace fusewright::core
