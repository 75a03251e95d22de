// Each program is a file in the folder of its key. It holds the weights that no earlier file of the
// folder has, and refers to those for the others.
#include "saved/cached_programs.hpp"

#include <random>

#include "common/files.hpp"
#include "saved/cache_folder.hpp"
#include "saved/cache_key.hpp"
#include "saved/deferred_work.hpp"
#include "saved/program_record.hpp"

namespace fusewright::core {
namespace {

constexpr std::string_view kEntryTitle = "cache entry";
constexpr size_t kMostEntries = 512;
// A program that would hold more than this a second time is read back instead.
constexpr int64_t kMostRepeatedBytes = int64_t{1} << 20;

// Writing more than this would be felt in the first result.
constexpr int64_t kMostBytesWrittenAtOnce = int64_t{32} << 20;

FileDraft::Places stored_blocks(const std::string& folder) {
  FileDraft::Places places;
  for (const std::string& path : files_in(folder, kSavedExtension)) {
    try {
      const SavedFile file(path);
      for (const BlockPlace& place : file.places()) {
        if (place.file.empty() && file.is_the_users_own())
          places[place.digest] = {place.digest, place.bytes, place.offset, file_name_of(path)};
      }
    } catch (const Error&) {
      std::remove(path.c_str());
    }
  }
  return places;
}

// An entry that needs nothing more of its session.
struct UnwrittenEntry {
  std::string folder;
  std::string name;
  std::shared_ptr<const FileDraft> draft;
  std::string record;
  int64_t limit_bytes = cache_limit_bytes();

  enum class Outcome { Written, TooLarge, Dropped };

  Outcome write(int64_t most_bytes) const noexcept {
    try {
      const std::shared_ptr<void> lock = lock_cache_folder(folder);
      if (lock == nullptr || files_in(folder, kSavedExtension).size() >= kMostEntries)
        return Outcome::Dropped;
      const FileDraft::Places stored = stored_blocks(folder);
      const int64_t bytes = draft->bytes(stored) + std::ssize(record);
      if (bytes > most_bytes) return Outcome::TooLarge;
      if (!make_room_in_cache(folder, bytes, limit_bytes)) return Outcome::Dropped;
      draft->write(text(folder, '/', name), record, stored, false);
      return Outcome::Written;
    } catch (const std::exception&) {
      return Outcome::Dropped;
    }
  }
};

class CachedPrograms : public ProgramStore {
public:
  CachedPrograms(ProgramCache::Shared& shared, const OpenModel& model)
      : shared_(shared), pipeline_(shared.pipeline), model_(model) {}

  ProgramCache::EntryRef find(size_t part, const std::vector<Port>&, TensorList inputs) override {
    const std::lock_guard lock(mutex_);
    if (!find_folder()) return nullptr;
    std::vector<fw_type> types;
    for (fw_tensor* input : inputs)
      types.push_back(input != nullptr ? fw_tensor_type(input) : fw_type{});
    const std::string start = text(folder_, '/', start_of_name(part, types));
    for (const std::string& path : files_in(folder_, kSavedExtension)) {
      if (!path.starts_with(start)) continue;
      if (ProgramCache::EntryRef entry = try_load(file_name_of(path), inputs)) {
        mark_cache_folder_used(folder_);
        ++shared_.compilations;
        ++shared_.cache_hits;
        return entry;
      }
    }
    return nullptr;
  }

  EditableEntry compile(size_t part, std::span<const fw_type> types,
                        const std::function<EditableEntry()>& make) override {
    const std::string folder = prepare_to_compile();
    const ThreadLog<GivenWarning> warnings;
    const ThreadLog<MappedTensor> unforeseen;
    EditableEntry entry = make();
    const std::lock_guard lock(mutex_);
    // The key is taken again, since a file may have changed meanwhile.
    if (folder.empty() || !unforeseen.items().empty() ||
        pipeline_.host->has_served_uncacheable_operator() || !find_folder() || folder_ != folder)
      return entry;
    try {
      return store(start_of_name(part, types), entry, warnings.items());
    } catch (const std::runtime_error&) {
      return entry;
    }
  }

private:
  // False if there is no key.
  bool find_folder() {
    std::optional<Digest> key;
    try {
      key = cache_key(pipeline_, model_);
    } catch (const Error&) {
      return false;  // Compiling reports it, with more to say.
    }
    if (!key) return false;
    const std::string folder = text(pipeline_.cache_directory, "/programs/", hex_of(*key));
    if (std::exchange(folder_, folder) != folder) files_.clear();
    return true;
  }

  // Gives the folder, or nothing.
  std::string prepare_to_compile() {
    const std::lock_guard lock(mutex_);
    // The backend is about to pack its own copy of the weights, which these make room for.
    for (const auto& [name, file] : files_) file->evict();
    return find_folder() ? folder_ : "";
  }

  // Requests that one program can serve have the same.
  std::string start_of_name(size_t part, std::span<const fw_type> types) const {
    const int64_t most = pipeline_.why_shapes_are_pinned().empty() ? FW_LEAST_SYMBOL : INT64_MAX;
    std::string form;
    for (const fw_type type : types) {
      form += text(';', type.dtype);
      for (const int64_t size : std::span(type.dims, type.rank))
        form += text(' ', std::min(size, most));
    }
    return text(part, '-', hex_of(digest_of(form)).substr(0, 16), '-');
  }

  const SavedFile& file_named(const std::string& name) {
    if (!files_.contains(name)) {
      auto file = std::make_unique<const SavedFile>(text(folder_, '/', file_name_of(name)));
      if (!file->is_the_users_own()) fail("another user's code is not to be run");
      files_[name] = std::move(file);
    }
    return *files_[name];
  }

  // With no inputs, it loads the program whichever it serves.
  EditableEntry try_load(const std::string& name, std::optional<TensorList> inputs) {
    try {
      return load(name, inputs);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Declined) return nullptr;
      // Its files refer to one another, so they go together.
      remove_cache_folder(folder_);
      files_.clear();
      return nullptr;
    }
  }

  EditableEntry load(const std::string& name, std::optional<TensorList> inputs) {
    const SavedFile& file = file_named(name);
    fw_reader record(file, file.record(), [&](const BlockPlace& place) {
      return blocks_.find_or(place.digest, [&] {
        return (place.file.empty() ? file : file_named(place.file)).map(place);
      });
    });
    const Reader reader(&record);
    // With its key inside, a file that was moved is not taken for another model's.
    if (reader.bytes() != kEntryTitle || reader.bytes() != file_name_of(folder_) + name)
      file.refuse("it belongs elsewhere");
    const Names warnings = read_names(reader);
    InputPattern pattern = read_pattern(reader);
    if (Ints symbols; inputs && !pattern.bind(*inputs, symbols)) return nullptr;
    EditableEntry entry = read_entry(
        reader, std::move(pattern), pipeline_.host.get(), [&](const std::string& backend) {
          const bool is_main = backend == pipeline_.backend->definition().name;
          return is_main ? pipeline_.backend : pipeline_.fallback;
        });
    for (const std::string& warning : warnings) warn(warning);
    return entry;
  }

  EditableEntry store(const std::string& start, const EditableEntry& entry,
                      const std::vector<GivenWarning>& warnings) {
    std::random_device random;
    const std::string name = text(start, random(), '-', random(), kSavedExtension);
    const auto draft = std::make_shared<FileDraft>(blocks_);
    fw_writer record(*draft);
    const Writer writer(&record);
    writer.bytes(kEntryTitle);
    writer.bytes(file_name_of(folder_) + name);
    writer.list(warnings, [&](const GivenWarning& warning) { writer.bytes(warning.message); });
    write_entry(writer, *entry);
    entry->blocks = draft->blocks();
    const UnwrittenEntry unwritten{folder_, name, draft, record.record()};
    const UnwrittenEntry::Outcome outcome = unwritten.write(kMostBytesWrittenAtOnce);
    if (outcome == UnwrittenEntry::Outcome::TooLarge)
      deferred_.add([unwritten] { unwritten.write(INT64_MAX); });
    if (outcome != UnwrittenEntry::Outcome::Written ||
        draft->repeated_bytes() <= kMostRepeatedBytes)
      return entry;
    const EditableEntry lean = try_load(name, std::nullopt);
    return lean != nullptr ? lean : entry;
  }

  ProgramCache::Shared& shared_;
  const fw_pipeline& pipeline_;
  const OpenModel& model_;
  std::mutex mutex_;
  std::string folder_;
  std::map<std::string, std::unique_ptr<const SavedFile>> files_;  // By name.
  Blocks blocks_;
  DeferredWork deferred_;
};

}  // namespace

std::unique_ptr<ProgramStore> new_cache_store(ProgramCache::Shared& shared,
                                              const OpenModel& model) {
  if (shared.pipeline.cache_directory.empty() || model.format() == nullptr ||
      model.source().bytes() >= cache_limit_bytes())
    return nullptr;
  return std::make_unique<CachedPrograms>(shared, model);
}

}  // namespace fusewright::core
