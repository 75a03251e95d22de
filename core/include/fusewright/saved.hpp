// Saving models, and a backend's part in it, in C++. c/saved.h has the contracts.
#pragma once

#include <fusewright/c/saved.h>

#include <fusewright/backend.hpp>
#include <fusewright/session.hpp>

namespace fusewright {

// Meant for designated initialisers; later releases add fields at the end.
struct SaveOptions {
  std::vector<std::string> variants{};  // Such as "backend.isa=avx2".
  std::vector<Tensors> examples{};
};

// Gives the number of programs.
inline size_t save(const Session& session, const std::string& path,
                   const SaveOptions& options = {}) {
  std::vector<const char*> variants(options.variants.size() + 1);
  for (size_t i = 0; i < options.variants.size(); ++i) variants[i] = options.variants[i].c_str();
  Tensors examples;
  for (const Tensors& example : options.examples)
    examples.insert(examples.end(), example.begin(), example.end());
  const fw_save_options sent{sizeof(fw_save_options), variants.data(), detail::as_handles(examples),
                             examples.size()};
  size_t programs = 0;
  detail::check(fw_session_save(session.handle(), path.c_str(), &sent, &programs));
  return programs;
}

inline bool is_saved(const Model& model) { return fw_model_is_saved(model.handle()); }
inline size_t cache_hits(const Session& session) { return fw_session_cache_hits(session.handle()); }

inline void declare_cacheable(const Registry& registry, std::vector<const char*> file_options = {},
                              std::vector<const char*> bypass_options = {}) {
  detail::check(fw_registry_declare_cacheable(
      registry.handle(), detail::null_ended(std::move(file_options)).data(),
      detail::null_ended(std::move(bypass_options)).data()));
}

class Writer {
public:
  explicit Writer(fw_writer* handle) : handle_(handle) {}

  void number(int64_t number) const { detail::check(fw_write_int(handle_, number)); }
  void extent(Extent extent) const { detail::check(fw_write_extent(handle_, extent.c())); }
  void bytes(std::string_view bytes) const {
    detail::check(fw_write_bytes(handle_, bytes.data(), bytes.size()));
  }
  void tensor(const Tensor& tensor) const {
    detail::check(fw_write_tensor(handle_, tensor.handle()));
  }
  // Their count, and then whatever `write` writes of each.
  template <class Items, class Write>
  void list(const Items& items, const Write& write) const {
    number(static_cast<int64_t>(items.size()));
    for (const auto& item : items) write(item);
  }

  fw_writer* handle() const { return handle_; }

private:
  fw_writer* handle_;
};

class Reader {
public:
  explicit Reader(fw_reader* handle) : handle_(handle) {}

  int64_t number(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const {
    int64_t number = 0;
    detail::check(fw_read_int(handle_, least, most, &number));
    return number;
  }
  // A position among so many.
  size_t index(size_t count) const { return number(0, static_cast<int64_t>(count) - 1); }
  bool flag() const { return number(0, 1) != 0; }
  Extent extent() const {
    fw_extent extent{};
    detail::check(fw_read_extent(handle_, &extent));
    return Extent(extent);
  }
  std::string_view bytes() const {
    const void* data = nullptr;
    size_t size = 0;
    detail::check(fw_read_bytes(handle_, &data, &size));
    return {static_cast<const char*>(data), size};
  }
  std::string string() const { return std::string(bytes()); }
  Tensor tensor() const {
    fw_tensor* tensor = nullptr;
    detail::check(fw_read_tensor(handle_, &tensor));
    return Tensor::adopt(tensor);
  }
  // What `read` gives for each item of a list. It must read something.
  template <class Read>
  auto list(const Read& read) const {
    std::vector<decltype(read())> items;
    for (int64_t left = number(0); left > 0; --left) items.push_back(read());
    return items;
  }

  fw_reader* handle() const { return handle_; }

private:
  fw_reader* handle_;
};

// After add_backend. The class has these three as well:
//   void save(const Executable& executable, Writer writer) const;
//   std::unique_ptr<Executable> load(Reader reader);
//   std::string identity() const;
template <std::derived_from<Backend> Implementation>
void add_backend_saving(const Registry& registry, const std::string& name) {
  using detail::guarded;
  static constexpr auto own = [](void* backend) {
    return static_cast<Implementation*>(static_cast<Backend*>(backend));
  };
  fw_backend_saving_def def{};
  def.size = sizeof(fw_backend_saving_def);
  def.name = name.c_str();
  def.save = [](void* backend, void* executable, fw_writer* writer) {
    return guarded(
        [&] { own(backend)->save(*static_cast<Executable*>(executable), Writer(writer)); });
  };
  def.load = [](void* backend, fw_reader* reader, void** executable) {
    return guarded([&] {
      *executable = std::unique_ptr<Executable>(own(backend)->load(Reader(reader))).release();
    });
  };
  def.identity = [](void* backend, fw_text_sink sink, void* self) {
    return guarded([&] {
      const std::string identity = own(backend)->identity();
      sink(self, identity.data(), identity.size());
    });
  };
  detail::check(fw_registry_add_backend_saving(registry.handle(), &def));
}

}  // namespace fusewright
