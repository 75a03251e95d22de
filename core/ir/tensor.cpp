// Tensors and the three kinds of storage behind them: allocated, wrapped and mapped.
#include <fcntl.h>
#include <fusewright/c/derived.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>

#include "ir/limits.hpp"
#include "ir/recycling.hpp"
#include "ir/remote.hpp"
#include "ir/tensor_link.hpp"
#include "ir/thread_log.hpp"
#include "primitives/lanes.hpp"

namespace fusewright::core {
namespace {

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
// A mapping takes whole pages, and a process may have only so many mappings.
constexpr int64_t kSmallestMappedBytes = int64_t{64} << 10;

std::atomic<uint64_t> next_storage_id{1};
std::atomic<int64_t> allocated_bytes{0};
std::mutex derived_mutex;

}  // namespace

struct TensorStorage {
  TensorStorage() = default;
  TensorStorage(const TensorStorage&) = delete;
  TensorStorage& operator=(const TensorStorage&) = delete;
  ~TensorStorage() {
    if (release != nullptr) release(owner);
    if (recycled_bytes > 0) recycle(data, recycled_bytes);
    if (mapping != nullptr) munmap(mapping, mapping_bytes);
    allocated_bytes -= counted_bytes;
  }

  const uint64_t id = next_storage_id++;
  void* data = nullptr;
  void (*release)(void*) = nullptr;
  void* owner = nullptr;
  int64_t counted_bytes = 0;   // Its share of the memory limit.
  int64_t recycled_bytes = 0;  // The size of its block, if that is to serve again.
  void* mapping = nullptr;
  size_t mapping_bytes = 0;
  // Where a file holds the elements at a misaligned offset, `data` is filled from here on first
  // use. A view as bytes reads them in place, so weights that are only packed are never copied.
  void* misaligned = nullptr;
  std::once_flag aligning;
  std::shared_ptr<Remote> remote;
  // Null until a pass derives something. `derived_mutex` guards it.
  std::unique_ptr<std::map<std::string, std::vector<Tensor>>> derived;
};

}  // namespace fusewright::core

struct fw_tensor {
  fusewright::Type type;
  std::shared_ptr<fusewright::core::TensorStorage> storage;
  std::atomic<int64_t> references{1};
};

namespace fusewright::core {
namespace {

Type checked_type(fw_type type) {
  check_type(type);
  return Type::from_c(type);
}

std::shared_ptr<TensorStorage> allocate_storage(const Type& type, bool recycles = false) {
  const int64_t bytes = type.bytes();
  auto storage = std::make_shared<TensorStorage>();
  if (bytes <= memory_limit()) storage->counted_bytes = bytes;
  const int64_t in_use = allocated_bytes.fetch_add(storage->counted_bytes);
  if (bytes > memory_limit() - in_use) {
    fail("a tensor of type ", type, " is too large: it needs ", bytes >> 20, " MiB of memory, and ",
         (memory_limit() - in_use) >> 20, " MiB are left");
  }
  recycles &= bytes >= kSmallestRecycledBytes;
  const int64_t size = recycles ? recycled_size(bytes) : std::max<int64_t>(bytes, 1);
  storage->data = recycles ? take_recycled(size) : nullptr;
  if (storage->data == nullptr) {
    const bool is_large = size >= kHugePageBytes;
    if (posix_memalign(&storage->data, is_large ? kHugePageBytes : kCacheLineBytes, size) != 0)
      fail("out of memory: cannot allocate ", bytes, " bytes for a tensor of type ", type);
    // Only a hint: small pages work too.
    if (is_large) madvise(storage->data, size, MADV_HUGEPAGE);
  }
  storage->owner = storage->data;
  storage->release = recycles ? nullptr : std::free;
  storage->recycled_bytes = recycles ? size : 0;
  return storage;
}

bool is_aligned(uint64_t address, DType dtype) { return address % bytes_of(part_type(dtype)) == 0; }

void check_alignment(const void* data, const Type& type) {
  if (!is_aligned(reinterpret_cast<uintptr_t>(data), type.dtype))
    fail("the data of a tensor of type ", type, " is not aligned to its elements");
}

class TensorFile {
public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit TensorFile(const char* path)
      : path_(path), descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail_to("open");
  }
  TensorFile(const TensorFile&) = delete;
  TensorFile& operator=(const TensorFile&) = delete;
  ~TensorFile() { close(descriptor_); }

  void check_holds(const Type& type, uint64_t offset) const {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) fail_to("read");
    if (!S_ISREG(status.st_mode)) fail("'", path_, "' is not a regular file");
    const auto size = static_cast<uint64_t>(status.st_size);
    if (offset > size || static_cast<uint64_t>(type.bytes()) > size - offset) {
      fail("'", path_, "' has ", size, " bytes, but a tensor of type ", type, " needs ",
           type.bytes(), " at offset ", offset);
    }
  }

  std::shared_ptr<TensorStorage> copy(const Type& type, uint64_t offset) const {
    auto storage = allocate_storage(type);
    for (int64_t done = 0; done < type.bytes();) {
      const ssize_t count = pread(descriptor_, static_cast<char*>(storage->data) + done,
                                  type.bytes() - done, static_cast<off_t>(offset + done));
      if (count == 0) fail("'", path_, "' was cut short while it was being read");
      if (count < 0 && errno != EINTR) fail_to("read");
      done += std::max<ssize_t>(count, 0);
    }
    return storage;
  }

  std::shared_ptr<TensorStorage> map(const Type& type, uint64_t offset) const {
    const uint64_t into_page = offset % sysconf(_SC_PAGESIZE);
    const bool in_place = is_aligned(offset, type.dtype);
    auto storage = in_place ? std::make_shared<TensorStorage>() : allocate_storage(type);
    storage->mapping_bytes = into_page + type.bytes();
    void* mapping = mmap(nullptr, storage->mapping_bytes, PROT_READ, MAP_PRIVATE, descriptor_,
                         static_cast<off_t>(offset - into_page));
    if (mapping == MAP_FAILED) fail_to("map");
    storage->mapping = mapping;
    (in_place ? storage->data : storage->misaligned) = static_cast<char*>(mapping) + into_page;
    return storage;
  }

private:
  [[noreturn]] void fail_to(const char* action) const {
    fail("cannot ", action, " '", path_, "': ", std::generic_category().message(errno));
  }

  const char* path_;
  int descriptor_;
};

[[gnu::noinline]] void* aligned_data_of(const fw_tensor* tensor) {
  TensorStorage& storage = *tensor->storage;
  if (bytes_of(tensor->type.dtype) == 1) return storage.misaligned;
  std::call_once(storage.aligning, [&] {
    std::memcpy(storage.data, storage.misaligned, tensor->type.bytes());
    fw_tensor_evict(tensor);
  });
  return storage.data;
}

void* data_of(const fw_tensor* tensor) {
  const TensorStorage& storage = *tensor->storage;
  if (storage.remote != nullptr) return storage.remote->on_host(storage.data);
  return storage.misaligned == nullptr ? storage.data : aligned_data_of(tensor);
}

std::byte* element_address(const fw_tensor* tensor, int64_t index) {
  return static_cast<std::byte*>(data_of(tensor)) + index * bytes_of(tensor->type.dtype);
}

Lane read_element(const fw_tensor* tensor, int64_t index, DType as) {
  const DType dtype = part_type(tensor->type.dtype);
  Lane lane{};
  load_lanes(dtype, element_address(tensor, index), 1, {&lane, 1});
  convert_lanes(dtype, as, {&lane, 1});
  return lane;
}

void write_element(fw_tensor* tensor, int64_t index, Lane lane, DType from) {
  const DType dtype = part_type(tensor->type.dtype);
  std::array<Lane, 2> parts{lane, Lane{.f = 0}};
  convert_lanes(from, dtype, {parts.data(), 1});
  const size_t count = is_complex(tensor->type.dtype) ? 2 : 1;
  store_lanes(dtype, {parts.data(), count}, element_address(tensor, index), 1);
}

}  // namespace

Tensor new_result(fw_type type) {
  const Type checked = checked_type(type);
  return Tensor::adopt(new fw_tensor{checked, allocate_storage(checked, true)});
}

Tensor new_tensor_without_memory(const Type& type) {
  return Tensor::adopt(new fw_tensor{type, std::make_shared<TensorStorage>()});
}

std::shared_ptr<Remote>& remote_of(const fw_tensor* tensor) { return tensor->storage->remote; }

bool is_unshared(const fw_tensor* tensor) {
  return tensor->references == 1 && tensor->storage.use_count() == 1;
}

void resize_tensor(fw_tensor* tensor, std::span<const int64_t> shape) {
  const fw_type type{static_cast<fw_dtype>(tensor->type.dtype), shape.size(), shape.data()};
  check_type(type);
  if (element_count(shape) * bytes_of(tensor->type.dtype) > tensor->storage->counted_bytes)
    tensor->storage = allocate_storage(Type::from_c(type));
  tensor->type.shape.assign(shape.begin(), shape.end());
}

}  // namespace fusewright::core

namespace fw = fusewright;
namespace core = fusewright::core;

fw_error* fw_tensor_new(fw_type type, fw_tensor** tensor) {
  return fw::detail::guarded([&] {
    const fw::Type checked = core::checked_type(type);
    *tensor = new fw_tensor{checked, core::allocate_storage(checked)};
  });
}

fw_error* fw_tensor_wrap(fw_type type, void* data, void (*release)(void* owner), void* owner,
                         fw_tensor** tensor) {
  return fw::detail::guarded([&] {
    const fw::Type checked = core::checked_type(type);
    if (data == nullptr && checked.elements() > 0)
      fw::fail("a tensor of type ", checked, " was given no data");
    core::check_alignment(data, checked);
    *tensor = new fw_tensor{checked, std::make_shared<core::TensorStorage>()};
    // Set last: a call that fails leaves the memory with the caller.
    core::TensorStorage& storage = *(*tensor)->storage;
    storage.data = data;
    storage.release = release;
    storage.owner = owner;
  });
}

fw_error* fw_tensor_map(fw_type type, const char* path, uint64_t offset, fw_tensor** tensor) {
  return fw::detail::guarded([&] {
    const fw::Type checked = core::checked_type(type);
    const core::TensorFile file(path);
    file.check_holds(checked, offset);
    const bool maps = checked.bytes() >= core::kSmallestMappedBytes;
    *tensor = new fw_tensor{checked, maps ? file.map(checked, offset) : file.copy(checked, offset)};
    core::ThreadLog<core::MappedTensor>::note({path, fw::Tensor(*tensor)});
  });
}

fw_error* fw_tensor_view(fw_tensor* source, fw_type type, fw_tensor** tensor) {
  return fw::detail::guarded([&] {
    const fw::Type checked = core::checked_type(type);
    if (checked.bytes() != source->type.bytes())
      fw::fail("cannot view ", source->type, " as ", checked, ": their sizes differ");
    core::check_alignment(source->storage->data, checked);
    *tensor = new fw_tensor{checked, source->storage};
  });
}

void fw_tensor_retain(fw_tensor* tensor) {
  if (tensor != nullptr) ++tensor->references;
}

void fw_tensor_release(fw_tensor* tensor) {
  if (tensor != nullptr && --tensor->references == 0) delete tensor;
}

fw_type fw_tensor_type(const fw_tensor* tensor) { return tensor->type.c(); }
void* fw_tensor_data(const fw_tensor* tensor) { return core::data_of(tensor); }
uint64_t fw_tensor_id(const fw_tensor* tensor) { return tensor->storage->id; }

void fw_tensor_evict(const fw_tensor* tensor) {
  const core::TensorStorage& storage = *tensor->storage;
  if (storage.mapping != nullptr) madvise(storage.mapping, storage.mapping_bytes, MADV_DONTNEED);
}

fw_error* fw_tensor_derived(const fw_tensor* source, const char* key, fw_deriver derive,
                            void* derive_self, fw_tensor_sink sink, void* sink_self) {
  return fw::detail::guarded([&] {
    auto& derived = source->storage->derived;
    std::unique_lock lock(core::derived_mutex);
    if (!derived) derived = std::make_unique<std::map<std::string, std::vector<fw::Tensor>>>();
    if (!derived->contains(key)) {
      lock.unlock();
      std::vector<fw::Tensor> made;
      fw::detail::check(derive(derive_self, fw::detail::collect<fw::Tensor, fw_tensor>, &made));
      for (const fw::Tensor& tensor : made) {
        if (!tensor || tensor.id() == source->storage->id)
          fw::fail("a tensor derived as '", key, "' is null, or a view of its source");
      }
      lock.lock();
      derived->emplace(key, std::move(made));
    }
    const std::vector<fw::Tensor> kept = derived->at(key);
    lock.unlock();
    for (const fw::Tensor& tensor : kept) sink(sink_self, tensor.handle());
  });
}

double fw_tensor_get_float(const fw_tensor* tensor, int64_t index) {
  if (tensor->type.dtype == fw::DType::Float64)
    return static_cast<const double*>(core::data_of(tensor))[index];
  if (tensor->type.dtype == fw::DType::Float32)
    return static_cast<const float*>(core::data_of(tensor))[index];
  return core::read_element(tensor, index, fw::DType::Float64).f;
}

int64_t fw_tensor_get_int(const fw_tensor* tensor, int64_t index) {
  return core::read_element(tensor, index, fw::DType::Int64).i;
}

void fw_tensor_set_float(fw_tensor* tensor, int64_t index, double value) {
  if (tensor->type.dtype == fw::DType::Float64) {
    static_cast<double*>(core::data_of(tensor))[index] = value;
  } else {
    core::write_element(tensor, index, {.f = value}, fw::DType::Float64);
  }
}

void fw_tensor_set_int(fw_tensor* tensor, int64_t index, int64_t value) {
  core::write_element(tensor, index, {.i = value}, fw::DType::Int64);
}
