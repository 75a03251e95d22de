// What a model was read from, as far as the cache must know it.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "ir/thread_log.hpp"
#include "saved/digest.hpp"

namespace fusewright::core {

class SourceFiles {
public:
  // Notes the file, and what `open` maps as it reads it.
  SourceFiles(const std::string& path, const std::function<void()>& open);

  int64_t bytes() const { return bytes_; }
  // Of all that was read. None if that has changed since, and so can no longer be known.
  std::optional<Digest> digest() const;
  bool is_unchanged() const;

private:
  Digest digest_of_file() const;

  std::shared_ptr<FILE> file_;  // Null if it is small, and was hashed at once.
  std::string stamp_;
  std::optional<Digest> file_digest_;
  std::vector<Tensor> external_;
  std::map<std::string, std::string> external_stamps_;  // By path.
  int64_t bytes_ = 0;
  bool is_known_ = false;
  mutable std::once_flag hashing_;
  mutable Digest digest_{};
};

}  // namespace fusewright::core
