// A saved file as a model: its signature, its script, and the programs of each of its parts.
#pragma once

#include "runtime/script.hpp"
#include "saved/program_record.hpp"

namespace fusewright::core {

// The programs for one choice of options.
template <class Program>
struct Variant {
  std::string setting;
  std::vector<std::vector<Program>> parts{};  // By ProgramCache's number.
};

struct ModelOutline {
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  ExtentRanges ranges{};  // That were searched. They only serve messages.
};

// `script` may be null. The programs are records of `draft`.
void write_saved_model(const std::string& path, FileDraft& draft, const ModelOutline& outline,
                       const fw_script* script, const std::vector<Variant<std::string>>& variants);

class SavedModel {
public:
  explicit SavedModel(const std::string& path);

  const ModelOutline& outline() const { return outline_; }
  // It adds no step if the model has no script.
  void write_script(fw_script& script) const;
  // For a session. It chooses the variant and loads its first program, so that what is wrong with
  // the file or the computer shows at once. The model must outlive it.
  std::unique_ptr<ProgramStore> new_store(const fw_pipeline& pipeline) const;

private:
  friend class SavedPrograms;

  fw_reader reader_of(std::string_view record) const;

  std::string path_;
  SavedFile file_;
  mutable Blocks blocks_;
  ModelOutline outline_;
  std::string_view script_;
  std::vector<Variant<std::string_view>> variants_;
};

}  // namespace fusewright::core
