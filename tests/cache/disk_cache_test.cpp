#include "cache/disk_cache.hpp"

#include <filesystem>
#include <fstream>
#include <thread>

#include "support.hpp"

namespace fusewright::cache {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entries_in(const test::Scratch& scratch) {
  std::vector<fs::path> paths;
  for (const auto& file : fs::recursive_directory_iterator(scratch.path())) {
    if (file.is_regular_file()) paths.push_back(file.path());
  }
  return paths;
}

TEST(DiskCache, FindsOnlyAnEntryOfTheSameKeyAndScope) {
  const test::Scratch scratch;
  const std::string key("../a\0b\n", 7), code("x\0y", 3);
  DiskCache(scratch.path(), "one").store(key, code);
  EXPECT_EQ(DiskCache(scratch.path(), "one").find(key), code);
  EXPECT_EQ(DiskCache(scratch.path(), "one").find("../a"), std::nullopt);
  EXPECT_EQ(DiskCache(scratch.path(), "two").find(key), std::nullopt);
  EXPECT_EQ(DiskCache(scratch.path(), "on").find('e' + key), std::nullopt);
}

TEST(DiskCache, ADamagedEntryIsAMissAndIsReplaced) {
  const test::Scratch scratch;
  const DiskCache cache(scratch.path(), "scope");
  cache.store("key", "code");
  const fs::path entry = entries_in(scratch).at(0);
  for (const uintmax_t kept : {fs::file_size(entry) - 1, uintmax_t{3}, uintmax_t{0}}) {
    fs::resize_file(entry, kept);
    EXPECT_EQ(cache.find("key"), std::nullopt);
    cache.store("key", "code");
    EXPECT_EQ(cache.find("key"), "code");
  }
  std::fstream(entry).seekp(-1, std::ios::end).put('z');
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST(DiskCache, AnotherKeysEntryUnderTheSameNameIsAMiss) {
  const test::Scratch scratch, other;
  DiskCache(scratch.path(), "").store("one", "code");
  DiskCache(other.path(), "").store("two", "code");
  fs::rename(entries_in(other).at(0), entries_in(scratch).at(0));
  EXPECT_EQ(DiskCache(scratch.path(), "").find("one"), std::nullopt);
}

TEST(DiskCache, ThreadsShareIt) {
  const test::Scratch scratch;
  const DiskCache cache(scratch.path(), "");
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 10; ++i) {
        cache.store(text(i), text("code", i));
        EXPECT_EQ(cache.find(text(i)), text("code", i));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(entries_in(scratch).size(), 10U);
}

TEST(DiskCache, StaysWithinItsSizeAndKeepsWhatIsNotItsOwn) {
  constexpr uintmax_t limit = 256 << 10;
  const test::Scratch scratch;
  scratch.write("00/notes.txt", "mine");
  const DiskCache cache(scratch.path(), "", limit);
  for (int i = 0; i < 2000; ++i) cache.store(text(i), std::string(400, 'x'));
  uintmax_t total = 0;
  for (const fs::path& path : entries_in(scratch)) total += fs::file_size(path);
  EXPECT_LE(total, limit);
  EXPECT_GT(total, limit / 2);
  EXPECT_EQ(scratch.read("00/notes.txt"), "mine");
}

TEST(DiskCache, IsSilentWhenOffOrUnwritable) {
  const test::Scratch scratch;
  for (const std::string& directory : {std::string(), scratch.write("file", "") + "/cache"}) {
    const DiskCache cache(directory, "");
    cache.store("key", "code");
    EXPECT_EQ(cache.find("key"), std::nullopt);
  }
}

}  // namespace
}  // namespace fusewright::cache
