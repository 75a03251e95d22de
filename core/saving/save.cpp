#include "saving/save.hpp"

#include <algorithm>

#include "common/files.hpp"
#include "saved/saved_model.hpp"
#include "saving/part_space.hpp"
#include "saving/search.hpp"

namespace fusewright::core {
namespace {

using Entries = std::vector<ProgramCache::EntryRef>;

// Whether a program holds the value of that input, other than as variables of the space.
bool bakes_value(const Entries& entries, const Space& space, size_t input) {
  for (const Variable& variable : space.variables) {
    for (const NumberPlace& place : variable.places) {
      if (place.input == input && place.is_element) return false;
    }
  }
  return std::ranges::any_of(entries, [&](const ProgramCache::EntryRef& entry) {
    return static_cast<bool>(entry->pattern.rules()[input].value);
  });
}

bool values_differ(const std::vector<Sighting>& sightings, size_t input) {
  const Tensor& first = sightings[0].sample.values[input];
  return std::ranges::any_of(sightings, [&](const Sighting& each) {
    const Tensor& value = each.sample.values[input];
    return !first || !value || bytes_in_place(first) != bytes_in_place(value);
  });
}

class Saver {
public:
  Saver(const fw_pipeline& pipeline, const OpenModel& model, const fw_save_options& options)
      : pipeline_(pipeline), model_(model), script_(model.script()), draft_(blocks_) {
    const TensorList tensors(options.examples, options.example_tensor_count);
    const size_t count = model.inputs().size();
    if (count == 0 ? !tensors.empty() : tensors.size() % count != 0)
      fail("an example must have an entry for each of the model's ", count, " inputs");
    for (size_t at = 0; at < tensors.size(); at += count) {
      examples_.push_back(tensors.subspan(at, count));
      for (size_t i = 0; i < count; ++i) {
        fw_tensor* input = tensors[at + i];
        check_input(model.inputs()[i], input != nullptr ? fw_tensor_type(input) : fw_type{});
      }
    }
    for (const char* const* each = options.variants; each != nullptr && *each != nullptr; ++each)
      variants_.push_back({*each});
    if (variants_.empty()) variants_.emplace_back();
  }

  size_t save(const std::string& path) {
    std::vector<fw_pipeline> pipelines;
    pipelines.reserve(variants_.size());
    for (const auto& variant : variants_) pipelines.push_back(pipeline_for(variant.setting));
    if (script_ != nullptr) run_trials();
    for (size_t i = 0; i < variants_.size(); ++i) {
      ProgramCache::Shared shared{pipelines[i], 0};
      variants_[i].parts.push_back(script_ == nullptr ? records_of(cover_model(shared)) : Names());
      for (size_t part = 0; script_ != nullptr && part < script_->parts().size(); ++part)
        variants_[i].parts.push_back(records_of(cover_part(shared, part)));
    }
    write_saved_model(path, draft_, {model_.inputs(), model_.outputs(), ranges_}, script_,
                      variants_);
    return programs_;
  }

private:
  fw_pipeline pipeline_for(const std::string& setting) const {
    fw_pipeline pipeline = pipeline_;
    if (!setting.empty()) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos) fail("the variant '", setting, "' is not KEY=VALUE");
      detail::check(fw_pipeline_set(&pipeline, setting.substr(0, equals).c_str(),
                                    setting.substr(equals + 1).c_str()));
    }
    pipeline.backend->require_saving();
    return pipeline;
  }

  // A trial moves one variable at a time, and has no guards by which to move the others.
  Space space_like(TensorList example) const {
    const Sample sample = Sample::of(example);
    return model_space(model_.inputs(), pipeline_.extents, example.empty() ? nullptr : &sample,
                       script_ != nullptr);
  }

  std::vector<TensorList> examples_or_none() const {
    return examples_.empty() ? std::vector<TensorList>(1) : examples_;
  }

  void note_ranges(const Space& space) {
    for (const Variable& variable : space.variables) {
      for (const NumberPlace& place : variable.places) {
        if (place.is_element) continue;
        const std::string name = extent_name(model_.inputs()[place.input], place.index);
        ExtentRange& range =
            ranges_.try_emplace(name, ExtentRange{variable.least, {}, variable.most}).first->second;
        range = {std::min(range.least, variable.least), {}, std::max(range.most, variable.most)};
      }
    }
  }

  Entries cover_model(ProgramCache::Shared& shared) {
    const ProgramCache programs(shared, 0, model_.inputs(),
                                [&](fw_request& request) { return model_.build(request); });
    ProgramSearch search(programs, shared.pipeline.why_shapes_are_pinned());
    for (const TensorList example : examples_or_none()) {
      Space space = space_like(example);
      const Sample base = space.base;
      if (!example.empty() && search.serves(base)) continue;
      if (const std::optional<Error> refusal = search.cover(space)) {
        fail(refusal->what(),
             example.empty() ? "\n  if the model takes other inputs, give one as an example" : "");
      }
      if (!example.empty() && !search.serves(base)) require_served(search, base);
      note_ranges(space);
      for (size_t i = 0; i < base.types.size(); ++i) {
        if (bakes_value(search.entries(), space, i))
          warn_of_limit(
              text("the value of '", model_.inputs()[i].name, "', which decides a shape"));
      }
    }
    // Whoever pins shapes has asked for just that.
    if (!shared.pipeline.pin_shapes.value_or(false)) {
      for (const std::string& cause : search.stayed()) warn_of_limit(cause);
    }
    return search.entries();
  }

  // The search may have started from another size, or `extents` may leave the example out.
  static void require_served(ProgramSearch& search, const Sample& example) {
    Space point{example};
    if (const std::optional<Error> refusal = search.cover(point))
      fail("an example is refused: ", refusal->what());
  }

  static void warn_of_limit(const std::string& what) {
    warn("the saved program serves only what the examples have for ", what);
  }

  void run_trials() {
    trials_.emplace(pipeline_, model_, *script_);
    for (const TensorList example : examples_or_none()) {
      Space space = space_like(example);
      trials_->explore(space, example);
      note_ranges(space);
    }
    for (const CheckedStep& step : script_->steps()) {
      if (step.kind != FW_STEP_PART || !trials_->sightings()[step.part].empty()) continue;
      const std::string part = step.source.empty() ? text("part ", step.part) : step.source;
      if (examples_.empty()) fail("no trial reached ", part, "; give an example that does");
      warn("the saved program lacks ", part, ", which no example or trial reached");
    }
  }

  Entries cover_part(ProgramCache::Shared& shared, size_t part) {
    const std::vector<Port> ports = ports_of_parts(model_, *script_)[part];
    Space space;
    const ProgramCache programs(shared, 1 + part, ports, [&](fw_request& request) {
      fix_the_rest(space, request);
      return model_.build(script_->parts()[part], request);
    });
    ProgramSearch search(programs, shared.pipeline.why_shapes_are_pinned());
    for (const auto& [form, sightings] : trials_->sightings()[part]) {
      space = part_space(sightings, sightings[0].sample, ports, ranges_, pipeline_.extents);
      search.cover(space);
      for (size_t i = 0; i < ports.size(); ++i) {
        if (!bakes_value(search.entries(), space, i) || !values_differ(sightings, i)) continue;
        const std::string what = text("the value of '", ports[i].name, "', which decides a shape");
        if (examples_.empty())
          fail(what, ", depends on the request; give examples of those to serve");
        warn_of_limit(what);
      }
      // A forced branch may have been given what it refuses, so a refusal is no error.
      for (const Sighting& sighting : sightings) {
        if (search.serves(sighting.sample)) continue;
        space = part_space(sightings, sighting.sample, ports, ranges_, pipeline_.extents);
        for (Variable& variable : space.variables)
          variable.least = variable.most = variable.typical = variable.places[0].in(space.base);
        search.cover(space);
      }
    }
    return search.entries();
  }

  // A part's ports have no shapes, but channels and the like should be numbers.
  static void fix_the_rest(const Space& space, fw_request& request) {
    std::set<std::pair<size_t, size_t>> free;
    for (const Variable& variable : space.variables) {
      for (const NumberPlace& place : variable.places) {
        if (!place.is_element) free.emplace(place.input, place.index);
      }
    }
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      for (size_t axis = 0; request.inputs[i].type && axis < request.types[i].rank; ++axis) {
        if (!free.contains({i, axis}))
          request.inputs[i].type->shape[axis] = request.types[i].dims[axis];
      }
    }
  }

  Names records_of(const Entries& entries) {
    Names records;
    for (const ProgramCache::EntryRef& entry : entries) {
      fw_writer record(draft_);
      write_entry(Writer(&record), *entry);
      records.push_back(record.record());
    }
    programs_ += entries.size();
    return records;
  }

  const fw_pipeline& pipeline_;
  const OpenModel& model_;
  const fw_script* script_;
  std::vector<TensorList> examples_;
  std::vector<Variant<std::string>> variants_;
  std::optional<Trials> trials_;
  ExtentRanges ranges_;
  Blocks blocks_;
  FileDraft draft_;
  size_t programs_ = 0;
};

}  // namespace

size_t save_model(const fw_pipeline& pipeline, const OpenModel& model, const std::string& path,
                  const fw_save_options& options) {
  if (model.saved() != nullptr) fail("the model is a saved program already; copy its file");
  const std::string target = resolve_path(path);
  if (!model.path().empty() && target == resolve_path(model.path()))
    fail("saving to '", path, "' would overwrite the model");
  // So that a path that cannot be written costs no compiling.
  StagedFiles(folder_of(target)).append(file_name_of(target), "");
  try {
    return Saver(pipeline, model, options).save(target);
  } catch (const Error& error) {
    throw Error(error.kind(), text("cannot save '", path, "': ", error.what()));
  }
}

}  // namespace fusewright::core
