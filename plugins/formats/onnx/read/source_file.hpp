// Parsing an ONNX file while the bytes of its weights stay where they are.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "schema.pb.h"

namespace fusewright::onnx {

class SourceFile {
public:
  explicit SourceFile(std::string path);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;
  ~SourceFile();

  void parse(proto::Model& model);
  void parse(proto::Tensor& tensor);

  const std::string& path() const { return path_; }
  // The tensor's raw data if parsing left it in the file, else empty.
  std::string_view left_in_file(const proto::Tensor& tensor) const;
  size_t offset_of(std::string_view part) const { return part.data() - bytes_.data(); }

private:
  bool merge(std::string_view bytes, proto::Graph& graph);
  bool merge(std::string_view bytes, proto::Node& node);
  bool merge(std::string_view bytes, proto::Tensor& tensor);
  [[noreturn]] void reject(const char* kind) const;

  std::string path_;
  std::string_view bytes_;
  std::unordered_map<const proto::Tensor*, std::string_view> raw_data_;
};

}  // namespace fusewright::onnx
