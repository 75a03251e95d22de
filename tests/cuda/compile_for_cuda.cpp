// Compiles many models for one architecture in one process, and writes their kernels to a folder.
// A kernel that the folder already has is not compiled again.
#include <fusewright/session.hpp>
#include <iostream>

namespace fw = fusewright;

int main(int count, char** words) {
  if (count < 4) {
    std::cerr << "usage: compile_for_cuda ARCHITECTURE FOLDER MODEL...\n";
    return 2;
  }
  const fw::Host host;
  const fw::Pipeline pipeline(host, "cuda");
  pipeline.set("backend.device", words[1]);
  pipeline.set("backend.dump", words[2]);
  int failed = 0;
  for (const char* path : std::span(words + 3, words + count)) {
    try {
      const fw::Model model(host, path);
      std::vector<std::optional<fw::Type>> types;
      for (const fw::Port& port : model.inputs()) {
        if (!port.dtype || !port.shape) fw::fail("the input '", port.name, "' has no fixed type");
        types.emplace_back(fw::Type{*port.dtype, *port.shape});
      }
      const fw::Program program(pipeline, model.build(types));
      for (const fw::Node kernel : program.plan().nodes("Fused")) {
        std::cout << path << ": " << program.report(kernel).get_string("schedule") << '\n';
      }
    } catch (const fw::Error& error) {
      std::cout << "FAIL " << path << ": " << error.what() << '\n';
      ++failed;
    }
    std::cout.flush();
  }
  std::cout << count - 3 - failed << " compiled, " << failed << " failed\n";
  return failed == 0 ? 0 : 1;
}
