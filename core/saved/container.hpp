// The outer form of a saved file, which docs/saved-format.md defines: blocks of weights, and an
// index of those and of byte strings, the last of which is the file's own record.
#pragma once

#include <deque>
#include <unordered_map>

#include "saved/blocks.hpp"

namespace fusewright::core {

inline constexpr std::string_view kSavedExtension = ".fwp";

// By its first bytes, or else by its name, so that a damaged one is called damaged.
bool is_saved_file(const std::string& path);

void append_number(std::string& bytes, int64_t number);
// Takes it from the front. Nothing if the bytes end first.
std::optional<int64_t> take_number(std::string_view& bytes);

struct BlockPlace {
  Digest digest{};
  int64_t bytes = 0;
  int64_t offset = 0;
  std::string file{};  // In the cache, the name of another file of the folder; else empty.
};

// A file that is being put together in memory.
class FileDraft {
public:
  using Places = std::map<Digest, BlockPlace>;

  explicit FileDraft(Blocks& known) : known_(known) {}

  // Each gives the position in its table.
  size_t add_string(std::string_view bytes);
  size_t add_block(const Tensor& tensor);

  const std::vector<BlockRef>& blocks() const { return blocks_; }
  // Of the tensors whose contents were already somewhere else in memory before this draft.
  int64_t repeated_bytes() const { return repeated_bytes_; }
  // About the size of the file, which only refers to the blocks that are `elsewhere`.
  int64_t bytes(const Places& elsewhere) const;
  // Whole or not at all. With `syncs`, it is on the disk before it takes the place of another.
  void write(const std::string& path, std::string_view record, const Places& elsewhere,
             bool syncs) const;

private:
  Blocks& known_;
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, size_t> string_positions_;
  std::vector<BlockRef> blocks_;
  std::map<Digest, size_t> block_positions_;
  int64_t repeated_bytes_ = 0;
};

// A mapped file whose index is sound.
class SavedFile {
public:
  explicit SavedFile(const std::string& path);

  const std::vector<std::string_view>& strings() const { return strings_; }
  const std::vector<BlockPlace>& places() const { return places_; }
  std::string_view record() const { return strings_.back(); }
  bool is_the_users_own() const { return is_the_users_own_; }

  // Checks the bytes that are there, which then keep the file mapped.
  Tensor map(const BlockPlace& place) const;
  // Lets its pages leave this process. They return when next read.
  void evict() const;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail("the saved program '", path_, "' is damaged: ", parts...);
  }

private:
  std::string_view checked_index() const;
  void read_index(std::string_view index);

  std::string path_;
  std::shared_ptr<void> mapping_;
  std::string_view bytes_;
  bool is_the_users_own_ = false;
  std::vector<std::string_view> strings_;
  std::vector<BlockPlace> places_;
};

}  // namespace fusewright::core
