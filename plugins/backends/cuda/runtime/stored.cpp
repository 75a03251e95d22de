#include "runtime/stored.hpp"

#include <algorithm>

#include "lowering/memory/stored.hpp"
#include "runtime/weights.hpp"

namespace fusewright::cuda {
namespace {

// Of this layout, of Status, of Number::at, and of how runtime/context.cpp passes arguments.
// Whoever changes one of those raises it, and goes on reading the older ones.
constexpr int64_t contract_version = 1;

void require_intact(bool holds, const char* what) {
  if (!holds) fail("the saved program is damaged: ", what);
}

void write_extents(Writer writer, const Extents& extents) {
  writer.list(extents, [&](Extent extent) { writer.extent(extent); });
}

Extents read_extents(Reader reader) {
  return reader.list([&] { return reader.extent(); });
}

void write_function(Writer writer, const Function& function) {
  writer.bytes(function.name);
  writer.number(function.has_table ? 1 : 0);
  writer.number(function.threads);
  writer.number(function.shared_bytes);
}

Function read_function(Reader reader) {
  return {.name = reader.string(),
          .text = "",
          .has_table = reader.flag(),
          .threads = static_cast<int>(reader.number(1, max_block_threads)),
          .shared_bytes = reader.number(0, INT32_MAX)};
}

void write_gemm(Writer writer, const Gemm& gemm) {
  for (const Extent size : {gemm.batches, gemm.rows, gemm.columns, gemm.depth}) writer.extent(size);
  writer.number(gemm.allows_tf32 ? 1 : 0);
  for (const Gemm::Matrix* matrix : {&gemm.left, &gemm.right, &gemm.result, &gemm.bias}) {
    writer.number(matrix->buffer);
    writer.number(static_cast<int64_t>(matrix->dtype));
    for (const Extent size : {matrix->offset, matrix->leading, matrix->batch_stride})
      writer.extent(size);
    writer.number(matrix->is_transposed ? 1 : 0);
  }
}

Gemm read_gemm(Reader reader) {
  Gemm gemm;
  for (Extent* size : {&gemm.batches, &gemm.rows, &gemm.columns, &gemm.depth})
    *size = reader.extent();
  gemm.allows_tf32 = reader.flag();
  for (Gemm::Matrix* matrix : {&gemm.left, &gemm.right, &gemm.result, &gemm.bias}) {
    *matrix = {static_cast<BufferId>(reader.number(none, INT32_MAX)),
               static_cast<DType>(reader.number(0, INT8_MAX)),
               reader.extent(),
               reader.extent(),
               reader.extent(),
               reader.flag()};
  }
  return gemm;
}

void write_call(Writer writer, const Program::Call& call) {
  writer.list(call.operands, [&](BufferId id) { writer.number(id); });
  writer.number(call.gemm ? 1 : 0);
  if (call.gemm) return write_gemm(writer, *call.gemm);
  writer.number(static_cast<int64_t>(call.function));
  writer.extent(call.blocks);
  writer.number(call.is_cooperative ? 1 : 0);
  writer.list(call.numbers, [&](const Number& number) {
    writer.extent(number.extent);
    writer.number(number.is_inverse ? 1 : 0);
  });
}

Program::Call read_call(Reader reader, size_t buffers, size_t functions) {
  Program::Call call;
  call.operands = reader.list([&] { return static_cast<BufferId>(reader.index(buffers)); });
  if (reader.flag()) {
    call.gemm = read_gemm(reader);
    require_intact(call.operands.size() == (call.gemm->has_bias() ? 4 : 3),
                   "a product lacks an operand");
    return call;
  }
  call.function = reader.index(functions);
  call.blocks = reader.extent();
  call.is_cooperative = reader.flag();
  call.numbers = reader.list([&] { return Number{reader.extent(), reader.flag()}; });
  return call;
}

void write_kernel(Writer writer, const Program::Kernel& kernel) {
  write_extents(writer, kernel.buffer_bytes);
  writer.list(kernel.packings, [&](const auto& packing) {
    writer.number(packing.first);
    writer.tensor(contents_of(packing.second));
  });
  writer.list(kernel.calls, [&](const Program::Call& call) { write_call(writer, call); });
}

Program::Kernel read_kernel(Reader reader, size_t functions) {
  Program::Kernel kernel{.buffer_bytes = read_extents(reader)};
  const size_t buffers = kernel.buffer_bytes.size();
  for (int64_t left = reader.number(0); left > 0; --left) {
    const auto id = static_cast<BufferId>(reader.index(buffers));
    kernel.packings[id] = {reader.tensor()};
  }
  kernel.calls = reader.list([&] { return read_call(reader, buffers, functions); });
  return kernel;
}

void check_storage(const Program& program) {
  using Kind = lowering::Location::Kind;
  const lowering::Storage& storage = program.storage;
  bool fits = storage.buffers.size() == program.kernels.size() &&
              storage.input_count == program.input_bytes.size();
  const auto check = [&](const lowering::Location& location) {
    fits &= location.kind != Kind::Output || location.position < std::ssize(program.output_bytes);
  };
  for (size_t i = 0; fits && i < program.kernels.size(); ++i) {
    fits = storage.buffers[i].size() == program.kernels[i].buffer_bytes.size();
    std::ranges::for_each(storage.buffers[i], check);
  }
  for (const lowering::Copy& copy : storage.copies) {
    fits &= copy.output < program.output_bytes.size();
    check(copy.from);
  }
  require_intact(fits, "its kernels and their buffers do not match");
}

}  // namespace

void write_program(Writer writer, const Program& program) {
  writer.number(contract_version);
  writer.bytes(program.binary.target);
  writer.list(program.binary.images, [&](const std::string& image) { writer.bytes(image); });
  writer.list(program.functions, [&](const Function& each) { write_function(writer, each); });
  writer.number(program.checks_indices ? 1 : 0);
  write_extents(writer, program.input_bytes);
  write_extents(writer, program.output_bytes);
  writer.list(program.updates, [&](const Program::Update& update) {
    writer.number(static_cast<int64_t>(update.input));
    writer.number(static_cast<int64_t>(update.output));
  });
  writer.list(program.kernels, [&](const Program::Kernel& each) { write_kernel(writer, each); });
  lowering::write_storage(writer, program.storage);
}

void read_program(Reader reader, Program& program) {
  if (const int64_t version = reader.number(); version != contract_version) {
    decline("its code follows version ", version, " of CUDA's contract, and Fusewright ",
            fw_version(), " knows version ", contract_version);
  }
  program.binary = {reader.string(), reader.list([&] { return reader.string(); })};
  program.functions = reader.list([&] { return read_function(reader); });
  program.checks_indices = reader.flag();
  program.input_bytes = read_extents(reader);
  program.output_bytes = read_extents(reader);
  program.updates = reader.list([&] {
    return Program::Update{reader.index(program.input_bytes.size()),
                           reader.index(program.output_bytes.size())};
  });
  program.kernels = reader.list([&] { return read_kernel(reader, program.functions.size()); });
  program.storage = lowering::read_storage(reader);
  check_storage(program);
}

}  // namespace fusewright::cuda
