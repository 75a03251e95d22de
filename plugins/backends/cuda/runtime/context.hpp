// One caller's runs of one program: where its operands lie, and the steps at the run's sizes.
#pragma once

#include <fusewright/device.hpp>

#include "runtime/program.hpp"

namespace fusewright::cuda {

class Context : public DeviceContext {
public:
  explicit Context(const Program& program);
  ~Context() override;

  size_t bind_symbols(std::span<const int64_t> symbols) override;
  void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
           double* seconds) override;
  void run_on(std::span<const fw_place> inputs, std::span<const fw_place> outputs,
              fw_stream stream) override;

private:
  // An input or an output.
  struct Operand {
    Extent size;
    bool is_used = false;  // By a kernel, or as the source of a copy.
    fw_place given{};
    bool is_direct = false;  // Kernels use it where it is, and not a copy in the arena.
    int64_t bytes = 0;
    char* address = nullptr;  // Where kernels find it.
  };

  void enqueue(StreamMemory& memory, double* seconds);
  std::vector<std::shared_ptr<const void>> needed_by_a_graph() const;

  void lay_out_values();
  bool values_fit() const;
  void place(StreamMemory& memory);
  char* address_of(const lowering::Location& location) const;
  void size_steps();
  void size_step(Step& step, const Program::Call& call, char*& table);

  const Program& program_;
  StreamMemories::List memories_;
  std::unique_ptr<Runner> runner_;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  Ints symbols_;
  bool is_stale_ = true;  // The steps are not of these symbols and addresses.

  // The values in the arena, by their position. They stay where they are until one outgrows its
  // room.
  Extents value_bytes_;
  Ints offsets_;
  std::optional<Ints> laid_out_for_;
  int64_t values_end_ = 0;

  Region status_;
  char* arena_ = nullptr;
  int64_t table_bytes_ = 0;
  int64_t workspace_bytes_ = 0;
  std::vector<long long> tables_;  // The arguments of the kernels that have too many.
  Steps steps_;
};

}  // namespace fusewright::cuda
