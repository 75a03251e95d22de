#include "runtime/stored.hpp"

#include "lowering/memory/stored.hpp"
#include "runtime/processor.hpp"
#include "runtime/routines.hpp"

namespace fusewright::cpu {
namespace {

// Of this layout, of emit/abi.hpp, and of how runtime/program.cpp launches groups. Whoever changes
// one of those raises it, and goes on reading the older ones.
constexpr int64_t contract_version = 1;

void write_image(Writer writer, const Image& image) {
  writer.bytes(image.bytes);
  writer.list(image.imports, [&](const Image::Import& import) {
    writer.bytes(import.name);
    writer.number(import.offset);
  });
  writer.list(image.functions, [&](const auto& function) {
    writer.bytes(function.first);
    writer.number(function.second);
  });
}

std::shared_ptr<const KernelCode> read_code(Reader reader) {
  Image image{reader.string(), {}, {}};
  const int64_t size = std::ssize(image.bytes);
  image.imports = reader.list([&] {
    return Image::Import{reader.string(), reader.number(0, size - int64_t{sizeof(void*)})};
  });
  for (int64_t left = reader.number(0); left > 0; --left) {
    const std::string name = reader.string();
    image.functions[name] = reader.number(0, size - 1);
  }
  auto code = std::make_shared<KernelCode>();
  code->loaded = std::make_unique<Code>(image);
  return code;
}

void write_group(Writer writer, const Launch::Group& group) {
  writer.number(group.phase);
  writer.extent(group.chunks);
  writer.extent(group.spare_work);
  writer.extent(group.scratch_bytes);
  writer.bytes(group.routine);
  writer.list(group.arguments, [&](Extent argument) { writer.extent(argument); });
}

Launch::Group read_group(Reader reader) {
  Launch::Group group{static_cast<int>(reader.number(0, INT32_MAX)),
                      reader.extent(),
                      reader.extent(),
                      reader.extent(),
                      reader.string(),
                      reader.list([&] { return reader.extent(); })};
  if (!group.routine.empty()) routine_named(group.routine, group.arguments.size());
  return group;
}

void require_instructions(Reader reader) {
  const std::string_view architecture = reader.bytes();
  if (architecture != host_architecture())
    decline("its code is for ", architecture, ", and this processor is ", host_architecture());
  std::string lacking;
  for (const std::string& name : reader.list([&] { return reader.string(); })) {
    if (!host_has(name)) lacking += text(lacking.empty() ? "" : ", ", name);
  }
  if (!lacking.empty())
    decline("this processor lacks ", lacking, " (`fusewright compile --isa` makes code without)");
}

}  // namespace

void write_program(Writer writer, const Program& program) {
  writer.number(contract_version);
  writer.bytes(program.triple.substr(0, program.triple.find('-')));
  writer.list(instruction_sets_in(program.features),
              [&](const std::string& name) { writer.bytes(name); });
  std::unordered_map<const KernelCode*, int64_t> positions;
  std::vector<const KernelCode*> codes;
  for (const Launch& launch : program.launches) {
    if (positions.emplace(launch.code.get(), codes.size()).second)
      codes.push_back(launch.code.get());
  }
  writer.list(codes, [&](const KernelCode* code) { write_image(writer, code->image); });
  writer.list(program.launches, [&](const Launch& launch) {
    writer.number(positions[launch.code.get()]);
    writer.list(launch.groups, [&](const Launch::Group& group) { write_group(writer, group); });
  });
  lowering::write_storage(writer, program.storage);
}

Program read_program(Reader reader) {
  if (const int64_t version = reader.number(); version != contract_version) {
    decline("its code follows version ", version, " of the CPU's contract, and Fusewright ",
            fw_version(), " knows version ", contract_version);
  }
  require_instructions(reader);
  const auto codes = reader.list([&] { return read_code(reader); });
  Program program;
  program.launches = reader.list([&] {
    return Launch{codes[reader.index(codes.size())],
                  reader.list([&] { return read_group(reader); })};
  });
  program.storage = lowering::read_storage(reader);
  if (program.storage.buffers.size() != program.launches.size())
    fail("the saved program is damaged: its kernels and their buffers differ in number");
  return program;
}

}  // namespace fusewright::cpu
