// An opened model, which builds a graph for given inputs.
#pragma once

#include <fusewright/format.hpp>

#include "loader/host.hpp"
#include "runtime/request.hpp"
#include "runtime/script.hpp"
#include "saved/source_files.hpp"

namespace fusewright::core {

class SavedModel;

class OpenModel {
public:
  OpenModel(fw_host* host, const std::string& path, const char* format_name);
  explicit OpenModel(Graph graph);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::string& path() const { return path_; }
  // Null unless it is a saved file, which has programs in place of a graph.
  const SavedModel* saved() const { return saved_.get(); }
  // Null unless a format read it; and only then has it a source.
  const Definition* format() const { return format_; }
  const SourceFiles& source() const { return *source_; }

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
  std::optional<SourceFiles> source_;
  std::shared_ptr<const SavedModel> saved_;  // In place of a reader.
  OwnedGraph fixed_;                         // Likewise.
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  mutable std::mutex script_mutex_;
  mutable std::unique_ptr<const fw_script> script_;
};

}  // namespace fusewright::core

struct fw_model {
  std::shared_ptr<const fusewright::core::OpenModel> opened;
};
