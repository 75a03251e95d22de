// fusewright._native, over the public API. The package around it adds what is not hot.
#include <dlfcn.h>

#include "arrays.hpp"

namespace fusewright::python {
namespace {

// The folder with bin/, lib/ and share/: inside the package, or the build tree.
std::filesystem::path installation() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(fw_version), &library) == 0)
    fail("cannot find where libfusewright was loaded from");
  return std::filesystem::canonical(library.dli_fname).parent_path().parent_path();
}

}  // namespace
}  // namespace fusewright::python

NB_MODULE(_native, module) {
  using namespace fusewright::python;
  nb::set_leak_warnings(false);  // Registered functions are kept for good, with all they refer to.
  import_numpy();
  module.attr("version") = fw_version();
  module.attr("prefix") = installation();
  bind_interpreter(module);
  bind_graph(module);
  bind_plugins(module);
  bind_program(module);
  bind_session(module);
}
