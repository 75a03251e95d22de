// Loads a model, runs it on inputs of ones, and prints the first element of each output.
#include <algorithm>
#include <fusewright/session.hpp>
#include <iostream>

namespace {
namespace fw = fusewright;

fw::Tensor ones_for(const fw::Port& port) {
  if (!port.dtype || !port.shape) fw::fail("the input '", port.name, "' has no declared type");
  fw::Shape shape = *port.shape;
  std::ranges::replace(shape, -1, 1);  // A free extent, such as the batch size.
  fw::Tensor tensor(fw::Type{*port.dtype, shape});
  for (int64_t i = 0; i < tensor.elements(); ++i) tensor.set_int(i, 1);
  return tensor;
}

void run(const std::string& path) {
  const fw::Host host;
  const fw::Model model(host, path);
  // A session compiles for each new set of shapes, and may be run from several threads at once.
  const fw::Session session(fw::Pipeline(host, "cpu"), model);

  fw::Tensors inputs;
  for (const fw::Port& port : model.inputs())
    inputs.push_back(port.optional ? fw::Tensor() : ones_for(port));
  const fw::Tensors outputs = session.run(inputs);

  const std::vector<fw::Port> ports = model.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::cout << fw::text(ports[i].name, ": ", outputs[i].type());
    if (outputs[i].elements() > 0) std::cout << " starts with " << outputs[i].get_float(0);
    std::cout << '\n';
  }
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) {
    std::cerr << "usage: embed MODEL\n";
    return 2;
  }
  try {
    run(words[1]);
    return 0;
  } catch (const fw::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
