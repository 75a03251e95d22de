// The command `compile`.
#include <filesystem>
#include <fusewright/saved.hpp>

#include "cli/check/checking.hpp"
#include "cli/job.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

Tensors example_of(const Host& host, const Model& model, const Flags& flags) {
  GivenInputs given = read_inputs(host, model.inputs(), flags);
  for (size_t i = 0; i < given.types.size(); ++i) {
    if (given.types[i] && !given.values[i]) given.values[i] = random_tensor(*given.types[i], i);
  }
  return given.values;
}

}  // namespace

void compile_command(const Flags& flags) {
  const Stopwatch stopwatch;
  const Host host = make_host(flags);
  const Pipeline pipeline(host, flags.pipeline);
  configure(pipeline, flags);
  for (const std::string& range : flags.extents) {
    const size_t equals = range.rfind('=');
    pipeline.set("extents." + range.substr(0, equals), range.substr(equals + 1));
  }
  set_activity("while reading the model");
  const Model model(host, flags.model);

  SaveOptions options;
  for (const std::string& isa : flags.isas) options.variants.push_back("backend.isa=" + isa);
  if (!flags.inputs.empty() || !flags.input_files.empty() || !flags.shapes.empty())
    options.examples.push_back(example_of(host, model, flags));
  set_activity("while compiling");
  const size_t programs = save(Session(pipeline, model), flags.output_file, options);
  const auto bytes = static_cast<double>(std::filesystem::file_size(flags.output_file));
  say(text(flags.output_file, ": ", plural(programs, "program"), ", ", bytes_text(bytes),
           ", compiled in ", seconds_text(stopwatch.seconds())));
}

}  // namespace fusewright::cli
