#include "lowering/memory/stored.hpp"

namespace fusewright::lowering {
namespace {

constexpr int64_t max_alignment = 4096;
constexpr int64_t max_ports = int64_t{1} << 24;

void write_location(Writer writer, const Location& location) {
  writer.number(static_cast<int64_t>(location.kind));
  if (location.kind == Location::Kind::Constant) return writer.tensor(location.constant);
  writer.number(location.position);
}

Location read_location(Reader reader, const Storage& storage) {
  static_assert(static_cast<int>(Location::Kind::Arena) == 4, "saved programs have these numbers");
  const auto kind = static_cast<Location::Kind>(reader.number(0, 4));
  if (kind == Location::Kind::Constant) return {kind, 0, reader.tensor()};
  const size_t count = kind == Location::Kind::Input   ? storage.input_count
                       : kind == Location::Kind::Arena ? storage.arena.size()
                                                       : max_ports;
  return {kind, static_cast<int64_t>(reader.index(count))};
}

MemoryPlan read_arena(Reader reader) {
  const int64_t alignment = reader.number(1, max_alignment);
  const size_t count = reader.number(0);
  std::vector<MemoryPlan::Block> blocks;
  while (blocks.size() < count) {
    blocks.push_back(
        {reader.index(count), reader.extent(), reader.list([&] { return reader.index(count); })});
  }
  return MemoryPlan::stacked(std::move(blocks), alignment);
}

}  // namespace

void write_storage(Writer writer, const Storage& storage) {
  const auto write_index = [&](size_t index) { writer.number(static_cast<int64_t>(index)); };
  write_index(storage.input_count);
  writer.number(storage.arena.alignment());
  writer.list(storage.arena.blocks(), [&](const MemoryPlan::Block& block) {
    write_index(block.buffer);
    writer.extent(block.bytes);
    writer.list(block.above, write_index);
  });
  writer.list(storage.buffers, [&](const std::vector<Location>& locations) {
    writer.list(locations, [&](const Location& location) { write_location(writer, location); });
  });
  writer.list(storage.copies, [&](const Copy& copy) {
    write_location(writer, copy.from);
    write_index(copy.output);
    writer.extent(copy.bytes);
  });
  writer.list(storage.snapshots, [&](const Snapshot& snapshot) {
    write_index(snapshot.input);
    write_index(snapshot.output);
    writer.extent(snapshot.bytes);
    writer.number(snapshot.position);
  });
}

Storage read_storage(Reader reader) {
  Storage storage;
  storage.input_count = reader.index(max_ports);
  storage.arena = read_arena(reader);
  const auto location = [&] { return read_location(reader, storage); };
  storage.buffers = reader.list([&] { return reader.list(location); });
  storage.copies =
      reader.list([&] { return Copy{location(), reader.index(max_ports), reader.extent()}; });
  storage.snapshots = reader.list([&] {
    return Snapshot{reader.index(storage.input_count), reader.index(max_ports), reader.extent(),
                    static_cast<int64_t>(reader.index(storage.arena.size()))};
  });
  return storage;
}

}  // namespace fusewright::lowering
