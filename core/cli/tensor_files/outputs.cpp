#include <algorithm>
#include <climits>

#include "cli/signals.hpp"
#include "cli/tensor_files/npy.hpp"
#include "cli/tensor_files/tensor_files.hpp"
#include "common/files.hpp"

namespace fusewright::cli {
namespace {

constexpr size_t kBytesBetweenPolls = 16 << 20;

Tensor as_numpy_holds_it(const Tensor& tensor) {
  if (tensor.dtype() != DType::BFloat16) return tensor;
  Tensor wide(Type{DType::Float32, tensor.shape()});
  std::transform(tensor.data<uint16_t>(), tensor.data<uint16_t>() + tensor.elements(),
                 wide.data<uint32_t>(), [](uint32_t bits) { return bits << 16; });
  return wide;
}

// From file name to the output that it holds.
std::map<std::string, size_t> choose_files(const OutputNames& names, const Tensors& outputs,
                                           bool positional) {
  std::map<std::string, size_t> files;
  const auto claim = [&](const std::string& name, size_t output) {
    std::string file = positional ? "" : npy_file_name(name);
    if (file.empty()) file = text(output, ".npy");
    const size_t holder = files.emplace(file, output).first->second;
    if (holder != output && (outputs[holder].type() != outputs[output].type() ||
                             bytes_in(outputs[holder]) != bytes_in(outputs[output])))
      fail("outputs ", holder, " and ", output, " would both be written as '", file,
           "'; use --positional");
  };
  for (size_t i = 0; i < names.size(); ++i) {
    for (const std::string& name : names[i]) claim(name, i);
  }
  return files;
}

}  // namespace

std::string npy_file_name(const std::string& name) {
  std::string file;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte < 0x80 && std::isalnum(byte) != 0) || c == '.' || c == '_' || c == '-') {
      file += c;
    } else {
      file += {'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
    }
  }
  file += ".npy";
  return name.empty() || file.size() > NAME_MAX ? "" : file;
}

void write_outputs(const OutputNames& names, const Tensors& outputs, const Flags& flags) {
  const DeferInterrupts interrupts;
  core::StagedFiles files(flags.outputs);
  for (const auto& [file, output] : choose_files(names, outputs, flags.positional)) {
    const Tensor tensor = as_numpy_holds_it(outputs[output]);
    files.append(file, npy_header(tensor.type()));
    const std::string_view bytes = bytes_in(tensor);
    for (size_t at = 0; at < bytes.size(); at += kBytesBetweenPolls) {
      interrupts.poll();
      files.append(file, bytes.substr(at, kBytesBetweenPolls));
    }
  }
  files.commit();
}

}  // namespace fusewright::cli
