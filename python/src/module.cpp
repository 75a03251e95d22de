// fusewright._native, over the public API and the commands. The package adds what is not hot.
#include <dlfcn.h>
#include <sys/mman.h>

#include "arrays.hpp"
#include "cli/commands.hpp"
#include "device.hpp"
#include "plugins.hpp"
#include "warnings.hpp"

namespace fusewright::python {
namespace {

// The folder with bin/, lib/ and share/: inside the package, or the build tree.
std::filesystem::path installation() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(fw_version), &library) == 0)
    fail("cannot find where libfusewright was loaded from");
  return std::filesystem::canonical(library.dli_fname).parent_path().parent_path();
}

int memory_file() {
  const int descriptor = memfd_create("fusewright-model", MFD_CLOEXEC);
  if (descriptor < 0) checked(PyErr_SetFromErrno(PyExc_OSError));
  return descriptor;
}

int run_command(const std::vector<nb::bytes>& arguments) {
  std::vector<std::string> words;
  words.reserve(arguments.size());
  for (const nb::bytes& word : arguments) words.emplace_back(word.c_str(), word.size());
  give_warnings();
  collect_warnings(false);
  const WithoutGil unlocked;
  return cli::run_command_line(words, new_host);
}

}  // namespace
}  // namespace fusewright::python

NB_MODULE(_native, module) {
  using namespace fusewright::python;
  nb::set_leak_warnings(false);  // Registered functions are kept for good, with all they refer to.
  import_numpy();
  collect_warnings(true);
  module.attr("version") = fw_version();
  module.attr("prefix") = installation();
  module.def("memory_file", memory_file);
  module.def("run_command", run_command);
  bind_interpreter(module);
  bind_extents(module);
  bind_graph(module);
  bind_plugins(module);
  bind_rules(module);
  bind_program(module);
  bind_device(module);
  bind_session(module);
}
