#include "read/source_file.hpp"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <fusewright/types.hpp>
#include <system_error>

namespace fusewright::onnx {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// A smaller message holds no data worth leaving in the file.
constexpr size_t kLargeMessageBytes = 16 << 10;

CodedInputStream stream_over(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

bool merge_whole(std::string_view bytes, MessageLite& message) {
  if (bytes.empty()) return true;
  CodedInputStream stream = stream_over(bytes);
  return message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

// Merges `bytes` into `message`, except for large values of the `fields`, which go to
// `divert(field, value)`. Order is kept, so the result is what a plain parse would give.
template <class Divert>
bool merge_diverting(std::string_view bytes, MessageLite& message,
                     std::initializer_list<int> fields, const Divert& divert) {
  CodedInputStream stream = stream_over(bytes);
  const auto position = [&] { return static_cast<size_t>(stream.CurrentPosition()); };
  size_t merged = 0;
  while (position() < bytes.size()) {
    const size_t start = position();
    const uint32_t tag = stream.ReadTag();
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int length = 0;
    if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)) return false;
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    const std::string_view value = bytes.substr(position() - length, length);
    if (value.size() < kLargeMessageBytes || std::ranges::count(fields, field) == 0) continue;
    if (!merge_whole(bytes.substr(merged, start - merged), message)) return false;
    if (!divert(field, value)) return false;
    merged = position();
  }
  return merge_whole(bytes.substr(merged), message);
}

bool looks_like_html(std::string_view bytes) {
  std::string head(bytes.substr(0, 256));
  for (char& letter : head) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return head.find("<!doctype html") != std::string::npos ||
         head.find("<html") != std::string::npos;
}

std::string_view map_open_file(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) fail("it is not a regular file");
  if (status.st_size == 0) fail("the file is empty");
  if (status.st_size > INT_MAX)
    fail("the file exceeds the format's limit of 2 GiB; save the weights as external data");
  const auto size = static_cast<size_t>(status.st_size);
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) fail("cannot map the file: ", std::generic_category().message(errno));
  return {static_cast<const char*>(start), size};
}

}  // namespace

SourceFile::SourceFile(std::string path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open the file: ", std::generic_category().message(errno));
  const auto closer = [](const int* opened) { close(*opened); };
  const std::unique_ptr<const int, decltype(closer)> guard(&descriptor, closer);
  bytes_ = map_open_file(descriptor);
}

SourceFile::~SourceFile() { munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

void SourceFile::parse(proto::Model& model) {
  const auto graph = [&](int, std::string_view value) {
    return merge(value, *model.mutable_graph());
  };
  if (!merge_diverting(bytes_, model, {proto::Model::kGraphFieldNumber}, graph)) reject("model");
  if (!model.has_graph()) fail("the file holds no graph, so it is not an ONNX model");
}

void SourceFile::parse(proto::Tensor& tensor) {
  if (!merge(bytes_, tensor) || !tensor.has_data_type()) reject("tensor");
}

std::string_view SourceFile::left_in_file(const proto::Tensor& tensor) const {
  const auto found = raw_data_.find(&tensor);
  return found == raw_data_.end() || tensor.has_raw_data() ? std::string_view() : found->second;
}

bool SourceFile::merge(std::string_view bytes, proto::Graph& graph) {
  constexpr int kNode = proto::Graph::kNodeFieldNumber;
  constexpr int kInitializer = proto::Graph::kInitializerFieldNumber;
  const auto part = [&](int field, std::string_view value) {
    return field == kNode ? merge(value, *graph.add_node())
                          : merge(value, *graph.add_initializer());
  };
  return merge_diverting(bytes, graph, {kNode, kInitializer}, part);
}

bool SourceFile::merge(std::string_view bytes, proto::Node& node) {
  const auto attribute = [&](int, std::string_view whole) {
    proto::Attribute& added = *node.add_attribute();
    const auto tensor = [&](int, std::string_view value) {
      return merge(value, *added.mutable_t());
    };
    return merge_diverting(whole, added, {proto::Attribute::kTFieldNumber}, tensor);
  };
  return merge_diverting(bytes, node, {proto::Node::kAttributeFieldNumber}, attribute);
}

bool SourceFile::merge(std::string_view bytes, proto::Tensor& tensor) {
  const auto raw = [&](int, std::string_view value) {
    tensor.clear_raw_data();
    raw_data_[&tensor] = value;
    return true;
  };
  return merge_diverting(bytes, tensor, {proto::Tensor::kRawDataFieldNumber}, raw);
}

void SourceFile::reject(const char* kind) const {
  if (bytes_.starts_with("version https://git-lfs"))
    fail("the file is a Git LFS pointer, not the ", kind, "; fetch it with `git lfs pull`");
  if (looks_like_html(bytes_))
    fail("the file is an HTML page, not an ONNX ", kind, "; download the raw file");
  if (bytes_.starts_with("PK\x03\x04"))
    fail("the file is a zip archive, such as a PyTorch checkpoint, not an ONNX ", kind);
  fail("cannot parse the file as an ONNX ", kind,
       ": it is truncated, corrupt or of another format");
}

}  // namespace fusewright::onnx
