#include <filesystem>
#include <fstream>
#include <sstream>

#include "support.hpp"
#include "targets.hpp"

namespace {

class Corpus : public ::testing::TestWithParam<const char*> {};

// A file whose name starts with "bad_" must be refused, and any other accepted.
TEST_P(Corpus, IsAcceptedOrRefusedByName) {
  size_t files = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(std::filesystem::path(CORPUS) / GetParam())) {
    SCOPED_TRACE(entry.path());
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    const bool is_bad = entry.path().filename().string().starts_with("bad_");
    EXPECT_EQ(fusewright::fuzz::feed(GetParam(), bytes.str()), !is_bad);
    ++files;
  }
  EXPECT_GT(files, 0U);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Corpus,
                         ::testing::Values("fwir", "npy", "onnx", "kernel_json", "pipeline",
                                           "rules", "saved"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
