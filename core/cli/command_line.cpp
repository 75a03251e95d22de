// The command line. This is the only file that knows CLI11, which is slow to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstring>

#include "cli/commands.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"

namespace fusewright::cli {
namespace {

using Command = void (*)(const Flags&);

class CommandLine {
public:
  explicit CommandLine(const HostMaker& new_host) {
    flags_.new_host = new_host;
    app_.set_version_flag("--version", text("fusewright ", fw_version()));
    app_.require_subcommand(0, 1);

    add_model_command("run", "Compile a model, run it, and print a summary", run_command);
    value("--outputs", "DIR", flags_.outputs, "Write each output as DIR/NAME.npy");
    count("--repeat", flags_.repeat, "Run N times from the same inputs, and keep the last");
    flag("--check", flags_.check, "Compare with the interpreter, and name what is wrong");
    command_->add_option("--tolerance", flags_.tolerance, "The relative error that --check allows")
        ->type_name("X")
        ->check(CLI::Range(0.0, 1.0).description(""))
        ->needs("--check");

    add_command("compile", "Save a model as machine code and weights, in one file",
                compile_command);
    add_model_and_pipeline();
    command_->add_option("-o,--output", flags_.output_file, "The file, such as model.fwp")
        ->type_name("FILE")
        ->required();
    list("--extent", "NAME=1,128,512", flags_.extents, "A free extent's least, typical and most")
        ->check(has_equals_sign);
    list("--isa", "NAME", flags_.isas, "One more instruction set; the first that fits is run");
    add_inputs("An example (few models need one)");

    add_model_command("opt", "Run the passes only, and print or write the graph", opt_command);
    value("-o,--output", "FILE", flags_.output_file, "The extension picks the format");

    add_model_command("bench", "Time whole runs on resident inputs", bench_command);
    count("--repeat", flags_.repeat, "Time N runs, rather than about a second of them");
    flag("--profile", flags_.profile, "Add a row for each kernel");

    add_model_command("explain", "Show what fused, what did not, and why", explain_command);
    value("-o,--output", "FILE", flags_.output_file, "Also write an HTML page");

    add_command("plugins", "List every pass, backend, format and option", plugins_command);

    add_command("schema", "Print a JSON Schema of pipelines, for editors", schema_command);

    add_command("check-backend", "Compare a backend with the interpreter", check_backend_command);
    command_->add_option("BACKEND", flags_.backend)->type_name("")->required();
    value("--only", "TEXT", flags_.only, "The rows with TEXT in their name");
    add_pipeline_edits();

    add_command("check-rules", "Test rewrite rules on the interpreter", check_rules_command);
    command_->add_option("FILE", flags_.rules, "A .rules file, or a pipeline")
        ->type_name("")
        ->required();

    add_command("test", "Run .fwir test cases, or folders of them", test_command);
    command_->add_option("CASES", flags_.cases)->type_name("")->required();
    add_pipeline_edits();
  }

  int run(const Flags::Words& words) {
    try {
      app_.parse(Flags::Words(words.rbegin(), words.rend()));  // CLI11 takes them from the back.
      if (chosen_ == nullptr) throw CLI::RequiredError("A command");
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    chosen_(flags_);
    if (std::fflush(stdout) != 0) fail("cannot write to standard output: ", std::strerror(errno));
    return 0;
  }

private:
  void add_command(const char* name, const char* summary, Command command) {
    command_ = app_.add_subcommand(name, summary);
    command_->callback([this, command] { chosen_ = command; });
    group_ = "Options";
    list("--plugin-path", "DIR", flags_.plugin_paths, "Another folder of plugins, or one library");
  }

  void add_pipeline_edits() {
    list("--set", "PASS.OPTION=VALUE", flags_.settings, "Also backend.OPTION and FORMAT.OPTION")
        ->check(has_equals_sign);
    list("--disable-pass", "NAME", flags_.disabled_passes, "Leave a pass out");
    count("--threads", flags_.threads, "The backend's threads");
    flag("--symbolic", flags_.symbolic, "Leave free extents symbolic, as a session does");
    flag("--no-cache", flags_.no_cache, "Neither read nor write the cache of compiled code");
  }

  void add_model_and_pipeline() {
    command_->add_option("MODEL", flags_.model, "The model's file")->type_name("")->required();
    value("--pipeline", "NAME|FILE", flags_.pipeline, "The passes and the backend (default: cpu)");
    add_pipeline_edits();
  }

  void add_inputs(const char* group) {
    group_ = group;
    list("--input", "NAME=FILE", flags_.input_files, "One input")->check(has_equals_sign);
    value("--inputs", "DIR", flags_.inputs, "A folder or .npz file with all inputs");
    list("--shape", "INPUT=1x128", flags_.shapes, "An input's shape")->check(has_equals_sign);
    flag("--positional", flags_.positional, "Inputs and outputs go by position: 0.npy, 1.npy...");
  }

  void add_model_command(const char* name, const char* summary, Command command) {
    add_command(name, summary, command);
    add_model_and_pipeline();
    value("--stats", "FILE", flags_.stats, "Write times and the launch count as JSON");
    add_inputs("Inputs (seeded random ones, if no file is given)");

    group_ = "Debugging";
    list("--keep", "NAME", flags_.kept, "Make an intermediate value an output");
    list("--print-after", "PASS", flags_.print_after, "Print the graph after a pass, or `all`");
    value("--dump", "DIR", flags_.dump, "Write the graph after each pass that changes it");
    flag("--time-passes", flags_.time_passes, "Show each pass's time and node count");
    flag("--remarks", flags_.remarks, "Show what each pass did or refused to do, and why");
    value("--reproducer", "FILE", flags_.reproducer, "On failure, write a case for `test`");
    group_ = "Options";
  }

  static std::string has_equals_sign(const std::string& word) {
    return word.find('=') == std::string::npos ? "'" + word + "' has no equals sign" : "";
  }

  void flag(const char* name, bool& target, const char* help) {
    command_->add_flag(name, target, help)->group(group_);
  }
  void value(const char* name, const char* placeholder, std::string& target, const char* help) {
    command_->add_option(name, target, help)
        ->type_name(placeholder)
        ->group(group_)
        ->check([](const std::string& word) { return word.empty() ? "it is empty" : ""; });
  }
  void count(const char* name, int& target, const char* help) {
    command_->add_option(name, target, help)
        ->type_name("N")
        ->check(CLI::Range(1, 100'000'000).description(""));
  }
  // A flag that may be repeated, with one value each time.
  CLI::Option* list(const char* name, const char* placeholder, Flags::Words& target,
                    const char* help) {
    return command_->add_option(name, target, help)
        ->type_name(placeholder)
        ->group(group_)
        ->allow_extra_args(false);
  }

  CLI::App app_{"Fusewright compiles tensor graphs into fused kernels.", "fusewright"};
  CLI::App* command_ = nullptr;  // The one being declared.
  const char* group_ = "";
  Flags flags_;
  Command chosen_ = nullptr;
};

}  // namespace

int run_command_line(const Flags::Words& words, const HostMaker& new_host) {
  handle_signals();
  try {
    int status = 0;
    // The round trip turns an exception of any type into an Error.
    detail::check(detail::guarded([&] { status = CommandLine(new_host).run(words); }));
    return status;
  } catch (const Error& error) {
    warn(text(error.kind() == ErrorKind::Internal ? "internal error: " : "error: ", error.what()));
    return 1;
  }
}

}  // namespace fusewright::cli
