// The commands, and the flags that they read.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace fusewright {
class Host;
}

namespace fusewright::cli {

// Gives a host with plugins that are in no library, such as Python's. It may be empty.
using HostMaker = std::function<Host()>;

struct Flags {
  using Words = std::vector<std::string>;

  std::string model;
  std::string pipeline = "cpu";
  Words settings;
  Words disabled_passes;
  Words plugin_paths;
  HostMaker new_host;
  int threads = 0;  // 0 leaves it to the pipeline.
  bool no_cache = false;
  bool symbolic = false;

  Words shapes;
  Words input_files;
  std::string inputs;
  bool positional = false;
  Words kept;

  Words extents;
  Words isas;

  std::string outputs;
  std::string output_file;
  std::string stats;
  int repeat = 0;  // 0 leaves it to the command.
  bool check = false;
  std::optional<double> tolerance;
  bool profile = false;

  Words print_after;
  std::string dump;
  bool time_passes = false;
  bool remarks = false;
  std::string reproducer;

  Words cases;
  std::string backend;
  std::string only;
  std::string rules;
};

// The whole command, given the words after its name. Returns the exit status.
int run_command_line(const Flags::Words& words, const HostMaker& new_host);

// Each throws on failure.
void run_command(const Flags& flags);
void compile_command(const Flags& flags);
void opt_command(const Flags& flags);
void bench_command(const Flags& flags);
void explain_command(const Flags& given);
void check_backend_command(const Flags& flags);
void check_rules_command(const Flags& flags);
void schema_command(const Flags& flags);
void plugins_command(const Flags& flags);
void test_command(const Flags& flags);

}  // namespace fusewright::cli
