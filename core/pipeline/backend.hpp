// A running backend, and the prices that it has quoted.
#pragma once

#include <fusewright/plugin.hpp>
#include <unordered_map>

#include "loader/host.hpp"
#include "pipeline/options.hpp"

namespace fusewright::core {

// Created when first used, and shared by the programs of a pipeline.
class BackendInstance {
public:
  BackendInstance(HostRef host, Choice choice, const Attrs& settings);
  ~BackendInstance();

  const Definition& definition() const { return *choice_.definition; }
  const fw_backend_def& calls() const { return definition().backend; }
  void check(fw_error* error) const {
    if (error != nullptr) check_plugin(error, definition());
  }

  Target target();
  Price price(Graph kernel);
  std::shared_ptr<void> compile(Graph plan);

  bool can_save() const { return definition().saving.save != nullptr; }
  // It declines if it cannot, as do the three below.
  void require_saving() const;
  void save(void* executable, fw_writer* writer);
  std::shared_ptr<void> load(fw_reader* reader);
  std::string identity();

  void* state();

private:
  HostRef host_;
  Choice choice_;
  Attrs settings_;
  std::mutex creating_;
  std::mutex compiling_;
  bool created_ = false;
  void* state_ = nullptr;
};

// Asks a backend once for each distinct kernel. It serves one compilation.
class PriceCache {
public:
  explicit PriceCache(BackendInstance* backend) : backend_(backend) {}

  Price price(Graph kernel);

private:
  BackendInstance* backend_;
  std::unordered_map<size_t, Price> prices_;  // By the key's hash: a key is as long as its kernel.
};

}  // namespace fusewright::core
