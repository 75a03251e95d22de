// An opened model, which builds a graph for given inputs.
#pragma once

#include <fusewright/format.hpp>

#include "loader/host.hpp"

struct fw_request {
  std::span<const fw_type> types;
  std::span<fw_tensor* const> values;  // May be empty.
  const std::vector<fusewright::Port>* ports = nullptr;
  std::vector<fusewright::Tensor> values_read{};  // A copy of each that decided a shape.
};

namespace fusewright::core {

class OpenModel {
public:
  OpenModel(fw_host* host, const std::string& path, const char* format_name);
  explicit OpenModel(Graph graph);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  // Checks the request against the ports, and notes in it the values that decided a shape.
  OwnedGraph build(fw_request& request) const;
  // The port of each input of a graph that `build` gave.
  std::vector<size_t> ports_of(Graph graph) const;

private:
  HostRef host_;
  std::string path_;
  const Definition* format_ = nullptr;
  std::shared_ptr<void> reader_;
  OwnedGraph fixed_;  // In place of a reader.
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace fusewright::core

struct fw_model {
  std::shared_ptr<const fusewright::core::OpenModel> opened;
};
