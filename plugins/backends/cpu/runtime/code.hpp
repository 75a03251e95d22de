// Machine code in a form that needs no linker, and the same once it can run.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fusewright::cpu {

// Code and its constants, which work at the start of any page. Saved programs hold it as it is.
struct Image {
  // Loading adds the function's address to the 8 bytes there; or with no name, the image's own.
  struct Import {
    std::string name;
    int64_t offset = 0;
  };

  std::string bytes;
  std::vector<Import> imports;
  std::map<std::string, int64_t> functions;  // By name, their offsets.
};

// An image in executable memory, which goes with it.
class Code {
public:
  explicit Code(const Image& image);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  void* function(const std::string& name) const;

private:
  std::map<std::string, int64_t> functions_;
  size_t bytes_;
  char* start_ = nullptr;
};

}  // namespace fusewright::cpu
