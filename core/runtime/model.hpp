// An opened model, which builds a graph for given inputs.
#pragma once

#include <fusewright/format.hpp>

#include "loader/host.hpp"
#include "runtime/request.hpp"
#include "runtime/script.hpp"

namespace fusewright::core {

class OpenModel {
public:
  OpenModel(fw_host* host, const std::string& path, const char* format_name);
  explicit OpenModel(Graph graph);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  // For a request that has been prepared with `inputs()`.
  OwnedGraph build(fw_request& request) const;
  // Null if one graph serves the model. It is written when first asked for, since it may call
  // operators that were added after the model was opened.
  const fw_script* script() const;
  OwnedGraph build(const ScriptPart& part, fw_request& request) const;

  // Runs `action`, and names the file in its error, unless that does.
  template <class Action>
  void naming_the_file(const Action& action) const {
    try {
      action();
    } catch (const Error& cause) {
      if (std::string_view(cause.what()).find(path_) != std::string_view::npos) throw;
      throw Error(cause.kind(), text(path_, ": ", cause.what()));
    }
  }

private:
  void check(fw_error* error) const {
    naming_the_file([&] { check_plugin(error, *format_); });
  }
  OwnedGraph build_by(decltype(fw_format_def::build) build, void* self, fw_request& request) const;

  HostRef host_;
  std::string path_;
  const Definition* format_ = nullptr;
  std::shared_ptr<void> reader_;
  OwnedGraph fixed_;  // In place of a reader.
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  mutable std::mutex script_mutex_;
  mutable std::unique_ptr<const fw_script> script_;
};

}  // namespace fusewright::core

struct fw_model {
  std::shared_ptr<const fusewright::core::OpenModel> opened;
};
