// An opened model, which builds a graph for given inputs.
#pragma once

#include <fusewright/format.hpp>

#include "loader/host.hpp"
#include "runtime/request.hpp"

namespace fusewright::core {

class OpenModel {
public:
  OpenModel(fw_host* host, const std::string& path, const char* format_name);
  explicit OpenModel(Graph graph);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  // For a request that has been prepared with `inputs()`.
  OwnedGraph build(fw_request& request) const;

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
