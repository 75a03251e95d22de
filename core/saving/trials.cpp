#include "saving/trials.hpp"

#include <algorithm>
#include <random>

namespace fusewright::core {
namespace {

constexpr size_t kProgramsKeptInTrials = 32;
// A loop on made-up data may never end by itself.
constexpr int64_t kMostMadeUpTrips = 8;
// Of each part in one trial.
constexpr size_t kMostSightings = 256;

// Ones are valid as indices, masks and lengths alike. A lone integer is likely a length, and
// varies.
Tensor made_up(const Type& type, uint64_t seed) {
  Tensor tensor(type);
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> numbers(seed % 2 == 0 ? 0 : -1, 1);
  for (int64_t k = 0, count = tensor.elements(); k < count; ++k) {
    if (type.dtype == DType::Bool) {
      tensor.set_int(k, static_cast<int64_t>(count > 1 ? random() % 2 : seed % 2));
    } else if (is_integer(type.dtype)) {
      tensor.set_int(k, count > 1 ? 1 : 1 + static_cast<int64_t>(seed % 3));
    } else {
      tensor.set_float(k, type.shape.size() > 1 ? numbers(random) : std::abs(numbers(random)));
    }
  }
  return tensor;
}

std::string form_of_sample(const Sample& sample) {
  std::string form;
  for (const std::optional<Type>& type : sample.types)
    form += type ? text(type->dtype, '/', type->shape.size(), ' ') : "none ";
  return form;
}

std::string key_of_sighting(size_t part, const Sighting& sighting) {
  std::string key = text(part);
  for (size_t i = 0; i < sighting.fixed.size(); ++i) {
    const std::optional<Type>& type = sighting.sample.types[i];
    const Tensor& value = sighting.sample.values[i];
    key += type ? text(' ', *type, sighting.fixed[i]) : " none";
    if (value && type->shape.size() <= 1) key.append(value.data<char>(), value.bytes());
  }
  return key;
}

}  // namespace

Trials::Trials(const fw_pipeline& pipeline, const OpenModel& model, const fw_script& script)
    : model_(model),
      shared_{pipeline, kProgramsKeptInTrials},
      runner_(shared_, model, script, this),
      sightings_(script.parts().size()) {
  shared_.is_quiet = true;
}

void Trials::explore(Space& space, TensorList example) {
  Trial first = trial_at(space, space.typical_point(), example);
  if (!example.empty()) {
    Trial given{Tensors(example.begin(), example.end()), {}, false};
    for (const Variable& variable : space.variables)
      given.sizes[variable.name] = variable.places[0].in(space.base);
    run(given);
    keep(given);
    if (!try_run(first)) first = given;
  } else {
    try {
      run(first);
    } catch (const Error& error) {
      throw Error(
          error.kind(),
          text("a trial on made-up inputs failed, so saving needs an example: ", error.what()));
    }
  }
  keep(first);
  vary_sizes(space, example);
  for (const int64_t kept : {5, 3, 1, 0}) {
    first.kept_elements = kept;
    if (try_run(first)) keep(first);
  }
  force_branches();
}

Trials::Trial Trials::trial_at(const Space& space, const Ints& point, TensorList example) {
  Trial trial{Tensors(space.base.types.size())};
  const Sample sample = space.at(point);
  const uint64_t seed = seed_++;
  for (size_t i = 0; i < sample.types.size(); ++i) {
    if (!sample.types[i]) continue;
    const Tensor given(example.empty() ? nullptr : example[i]);
    const bool fits = given && given.type() == *sample.types[i];
    trial.inputs[i] = fits ? given : made_up(*sample.types[i], seed + 6 * i);
  }
  for (size_t v = 0; v < point.size(); ++v) {
    if (!space.variables[v].places[0].is_element) trial.sizes[space.variables[v].name] = point[v];
  }
  return trial;
}

void Trials::vary_sizes(Space& space, TensorList example) {
  const Ints typical = space.typical_point();
  for (int again = 0; again < 2; ++again) {
    if (const Trial trial = trial_at(space, typical, {}); try_run(trial)) keep(trial);
  }
  for (size_t v = 0; v < typical.size(); ++v) {
    Variable& variable = space.variables[v];
    if (variable.places[0].is_element) continue;
    const int64_t other = 2 * typical[v] <= variable.most ? 2 * typical[v] : typical[v] / 2;
    for (const int64_t size : std::set<int64_t>{0, 1, 2, other}) {
      if (size == typical[v] || size < variable.least || size > variable.most) continue;
      Ints point = typical;
      point[v] = size;
      const Trial trial = trial_at(space, point, example);
      const std::optional<Tensors> outputs = try_run(trial);
      const auto is_empty = [](const Tensor& output) { return output.elements() == 0; };
      if (size == 0 && variable.is_open && (!outputs || std::ranges::any_of(*outputs, is_empty))) {
        variable.least = 1;
      } else if (outputs) {
        keep(trial);
      }
    }
  }
}

// A branch that is forced may fail further on, but its parts have been seen by then.
void Trials::force_branches() {
  for (bool is_done = false; !is_done;) {
    is_done = true;
    for (const auto& [step, reaching] : std::map(reaching_)) {
      for (const bool side : {false, true}) {
        if (!taken_.insert({step, side}).second) continue;
        Trial trial = reaching;
        trial.forced[step] = side;
        trial.is_made_up = true;
        try_run(trial);
        keep(trial);
        is_done = false;
      }
    }
  }
}

Tensors Trials::run(const Trial& trial) {
  trial_ = &trial;
  seen_.clear();
  seen_keys_.clear();
  branches_.clear();
  Tensors outputs(model_.outputs().size());
  Caller caller;
  runner_.run(detail::handles(trial.inputs), {detail::as_handles(outputs), outputs.size()}, caller,
              {});
  return outputs;
}

std::optional<Tensors> Trials::try_run(const Trial& trial) {
  try {
    return run(trial);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    return std::nullopt;
  }
}

void Trials::keep(const Trial& trial) {
  for (auto& [part, sighting] : seen_) {
    if (sighted_.insert(key_of_sighting(part, sighting)).second)
      sightings_[part][form_of_sample(sighting.sample)].push_back(std::move(sighting));
  }
  seen_.clear();
  for (const auto& branch : branches_) {
    taken_.insert(branch);
    reaching_.try_emplace(branch.first, trial);
  }
}

void Trials::before_part(const CheckedStep& step, TensorList operands,
                         std::span<const FixedAxes> fixed) {
  if (seen_.size() >= kMostSightings &&
      std::cmp_greater_equal(
          std::ranges::count(seen_, step.part, [](const auto& e) { return e.first; }),
          kMostSightings))
    return;
  Sighting sighting{Sample::of(operands), {fixed.begin(), fixed.end()}, trial_->sizes};
  if (seen_keys_.insert(key_of_sighting(step.part, sighting)).second)
    seen_.emplace_back(step.part, std::move(sighting));
}

void Trials::before_call(std::span<fw_tensor*> operands) {
  thinned_.clear();
  for (fw_tensor*& operand : operands) {
    const Tensor mask(operand);
    if (!trial_->kept_elements || !mask || (mask.dtype() != DType::Bool && operands.size() > 1))
      continue;
    const Tensor& thin = thinned_.emplace_back(mask.type());
    for (int64_t k = 0, count = thin.elements(); k < count; ++k)
      thin.set_int(k, k < *trial_->kept_elements ? 1 : 0);
    operand = thin.handle();
  }
}

bool Trials::branch(size_t step, bool truth) {
  const auto forced = trial_->forced.find(step);
  if (forced != trial_->forced.end()) truth = forced->second;
  branches_.emplace(step, truth);
  return truth;
}

bool Trials::allows_trip(const CheckedStep& loop, int64_t trip) {
  return !trial_->is_made_up || !loop.axes.empty() || trip < kMostMadeUpTrips;
}

}  // namespace fusewright::core
