#include <algorithm>
#include <charconv>
#include <functional>

#include "cli/tensor_files/npy.hpp"
#include "cli/tensor_files/tensor_files.hpp"
#include "common/files.hpp"
#include "common/ports.hpp"

namespace fusewright::cli {
namespace {

using core::Names;

// "2x3"; "scalar" or nothing for rank 0.
Shape parse_shape(std::string_view written) {
  Shape shape;
  if (written.empty() || written == "scalar") return shape;
  for (const char* at = written.begin();; ++at) {
    const auto [end, error] = std::from_chars(at, written.end(), shape.emplace_back());
    at = end;
    if (error != std::errc() || shape.back() < 0 || (at != written.end() && *at != 'x'))
      fail("--shape: '", written, "' is not a shape such as 1x128");
    if (at == written.end()) return shape;
  }
}

Tensor as_port_wants(const Tensor& tensor, const Port& port) {
  if (port.dtype != DType::BFloat16 || tensor.dtype() != DType::Float32) return tensor;
  Tensor narrow(Type{DType::BFloat16, tensor.shape()});
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i)
    narrow.set_float(i, tensor.get_float(i));
  return narrow;
}

// As outputs are written, or as numpy.save would write it.
Names files_named(const std::string& name) {
  const std::string encoded = npy_file_name(name);
  if (encoded.empty()) return {};
  if (encoded == name + ".npy" || name.find('/') != name.npos) return {encoded};
  return {encoded, name + ".npy"};
}

class InputReader {
public:
  InputReader(const Host& host, const std::vector<Port>& ports, const Flags& flags)
      : host_(host), ports_(ports), flags_(flags) {
    given_.types.resize(ports.size());
    given_.values.resize(ports.size());
    size_t next = 0;
    for (const Port& port : ports) positions_.push_back(port.optional ? "" : text(next++));
  }

  GivenInputs read() {
    for (const std::string& word : flags_.input_files) read_named_file(word);
    if (core::extension_of(flags_.inputs) == ".npz" && !core::is_folder(flags_.inputs)) {
      read_archive();
    } else if (!flags_.inputs.empty()) {
      read_folder();
    }
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (!given_.values[i]) continue;
      given_.values[i] = as_port_wants(given_.values[i], ports_[i]);
      given_.types[i] = given_.values[i].type();
    }
    for (const std::string& word : flags_.shapes) apply_shape(word);
    if (flags_.input_files.empty() && flags_.inputs.empty()) choose_other_shapes();
    return std::move(given_);
  }

private:
  // Splits NAME=VALUE. Either side may hold an equals sign, so the ports decide where.
  std::pair<size_t, std::string> split(const std::string& word, const char* flag) const {
    Names names;
    for (const Port& port : ports_) names.push_back(port.name);
    for (const Names& keys : {flags_.positional ? Names() : names, positions_}) {
      for (size_t i = 0; i < keys.size(); ++i) {
        if (!keys[i].empty() && word.starts_with(keys[i] + '='))
          return {i, word.substr(keys[i].size() + 1)};
      }
    }
    const std::string name = word.substr(0, word.find('='));
    fail(flag, ": the model has no input ", flags_.positional ? "at position '" : "'", name, "'",
         flags_.positional ? "" : core::suggestion(name, names));
  }

  Tensor read_file(const std::string& path, const Port& port) const {
    const std::string extension = core::extension_of(path);
    if (extension == ".npy") return read_npy(path);
    if (extension != ".npz") return host_.read_tensor(path);
    const Tensor file = map_file(path, "tensor file");
    const Npz archive(bytes_in(file), path);
    if (archive.has(port.name)) return archive.read(port.name);
    if (archive.names().size() == 1) return archive.read(archive.names()[0]);
    fail(path, " has no array '", port.name, "'", core::suggestion(port.name, archive.names()));
  }

  void read_named_file(const std::string& word) {
    const auto [index, path] = split(word, "--input");
    if (given_.values[index]) fail("--input: '", ports_[index].name, "' is given twice");
    given_.values[index] = read_file(path, ports_[index]);
  }

  // Gives each input that still lacks a value the first of its candidates that exists.
  void search(Names (*by_name)(const std::string&), Names (*by_position)(const std::string&),
              const std::function<bool(const std::string&)>& exists,
              const std::function<Tensor(const std::string&, const Port&)>& read) {
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (given_.values[i]) continue;
      Names candidates = flags_.positional ? Names() : by_name(ports_[i].name);
      const Names more = ports_[i].optional ? Names() : by_position(positions_[i]);
      candidates.insert(candidates.end(), more.begin(), more.end());
      const auto found = std::ranges::find_if(candidates, exists);
      if (found != candidates.end()) {
        given_.values[i] = read(*found, ports_[i]);
      } else if (!ports_[i].optional) {
        fail("input '", ports_[i].name, "' is missing: '", flags_.inputs, "' has no ",
             core::join(candidates, " or "));
      }
    }
  }

  void read_folder() {
    const std::string folder = flags_.inputs + '/';
    if (!core::is_folder(folder))
      fail("--inputs: '", flags_.inputs, "' is neither a folder nor an .npz file");
    search(
        files_named,
        [](const std::string& position) {
          return Names{position + ".npy", text("input_", position, ".pb")};
        },
        [&](const std::string& file) { return core::is_file(folder + file); },
        [&](const std::string& file, const Port& port) { return read_file(folder + file, port); });
  }

  void read_archive() {
    const Tensor file = map_file(flags_.inputs, "tensor file");
    const Npz archive(bytes_in(file), flags_.inputs);
    search([](const std::string& name) { return Names{name}; },
           [](const std::string& position) { return Names{position, "arr_" + position}; },
           [&](const std::string& name) { return archive.has(name); },
           [&](const std::string& name, const Port&) { return archive.read(name); });
  }

  void set_shape(size_t index, const Shape& shape) {
    const Port& port = ports_[index];
    if (!port.dtype) fail("input '", port.name, "' has no declared type, so give it with --input");
    given_.types[index] = Type{*port.dtype, shape};
  }

  void apply_shape(const std::string& word) {
    const auto [index, written] = split(word, "--shape");
    const Shape shape = parse_shape(written);
    const Port& port = ports_[index];
    if (given_.types[index] && given_.types[index]->shape != shape)
      fail("input '", port.name, "' is ", *given_.types[index], ", but --shape says ", shape);
    if (!given_.types[index]) set_shape(index, shape);
    for (size_t axis = 0; axis < shape.size() && axis < port.dim_names.size(); ++axis) {
      if (!port.dim_names[axis].empty()) named_extents_.emplace(port.dim_names[axis], shape[axis]);
    }
  }

  // A free extent is what --shape gave to another of its name, or else 1.
  void choose_other_shapes() {
    for (size_t i = 0; i < ports_.size(); ++i) {
      const Port& port = ports_[i];
      if (given_.types[i] || port.optional) continue;
      if (!port.shape) fail("input '", port.name, "' has no declared shape; give it with --shape");
      Shape shape = *port.shape;
      bool guessed = false;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] >= 0) continue;
        const auto named = named_extents_.find(port.dim_names[axis]);
        guessed |= named == named_extents_.end();
        shape[axis] = named == named_extents_.end() ? 1 : named->second;
      }
      set_shape(i, shape);
      if (!guessed) continue;
      const std::string note = text("note: input '", port.name, "' is ", core::describe(port),
                                    "; using ", shape, ", which --shape can change");
      std::fprintf(stderr, "%s\n", core::printable(note).c_str());
    }
  }

  const Host& host_;
  const std::vector<Port>& ports_;
  const Flags& flags_;
  Names positions_;  // Empty for an optional input.
  std::map<std::string, int64_t> named_extents_;
  GivenInputs given_;
};

}  // namespace

GivenInputs read_inputs(const Host& host, const std::vector<Port>& ports, const Flags& flags) {
  return InputReader(host, ports, flags).read();
}

}  // namespace fusewright::cli
