#include "jit/objects.hpp"

#include "jit/linker.hpp"

namespace fusewright::cpu {
namespace {

// A bundle is objects, each with its size in front.
void add_to_bundle(std::string& bundle, const std::string& object) {
  const size_t size = object.size();
  bundle.append(reinterpret_cast<const char*>(&size), sizeof size).append(object);
}

std::vector<std::string_view> objects_in(std::string_view bundle) {
  std::vector<std::string_view> objects;
  while (!bundle.empty()) {
    size_t size = 0;
    bundle.copy(reinterpret_cast<char*>(&size), sizeof size);
    objects.push_back(bundle.substr(sizeof size, size));
    bundle.remove_prefix(sizeof size + objects.back().size());
  }
  return objects;
}

}  // namespace

std::string Objects::object_of(const std::string& symbol, const Builder::Emitter& emit) {
  std::unique_lock all(mutex_);
  Subroutine& subroutine = subroutines_[symbol];
  all.unlock();
  const std::lock_guard lock(subroutine.compiling);
  if (subroutine.object.empty()) subroutine.object = cache_.find(symbol).value_or("");
  if (subroutine.object.empty()) {
    Builder builder(jit_.machine());
    emit(builder);
    subroutine.object = jit_.compile(builder);
    cache_.store(symbol, subroutine.object);
  }
  return subroutine.object;
}

Image Objects::image(const std::string& key, const Builder::Emitter& emit) {
  std::optional<std::string> bundle = cache_.find(key);
  if (!bundle) {
    Builder builder(jit_.machine());
    emit(builder);
    const std::string own = jit_.compile(builder);
    bundle.emplace();
    for (const auto& [symbol, emit_subroutine] : builder.subroutines())
      add_to_bundle(*bundle, object_of(symbol, emit_subroutine));
    add_to_bundle(*bundle, own);
    cache_.store(key, *bundle);
  }
  return link_objects(objects_in(*bundle));
}

std::string Objects::assembly(const Builder::Emitter& emit) const {
  Builder builder(jit_.machine());
  emit(builder);
  std::string all = jit_.assembly(builder);
  for (const auto& [symbol, emit_subroutine] : builder.subroutines())
    all += assembly(emit_subroutine);
  return all;
}

}  // namespace fusewright::cpu
