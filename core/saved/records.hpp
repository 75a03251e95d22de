// A record is a list of numbers, of which some stand for the strings and blocks of its file, and
// some spell formulas.
#pragma once

#include <fusewright/saved.hpp>

#include "extents/symbols.hpp"
#include "saved/container.hpp"

struct fw_writer {
public:
  explicit fw_writer(fusewright::core::FileDraft& file) : file_(file) {}

  const std::string& record() const { return record_; }
  fusewright::core::FileDraft& file() const { return file_; }

  void number(int64_t number) { fusewright::core::append_number(record_, number); }
  // Once, before any extent. Those that follow must be over these symbols, which may be null.
  void symbols(fusewright::core::Symbols* symbols);
  void extent(fusewright::Extent extent);

private:
  void atom(const fusewright::core::Atom& atom);

  fusewright::core::FileDraft& file_;
  std::string record_;
  const fusewright::core::Symbols* symbols_ = nullptr;
  std::unordered_map<const fw_formula*, int64_t> formulas_;
  std::unordered_map<const fusewright::core::Atom*, int64_t> atoms_;
};

struct fw_reader {
public:
  using Fetch = std::function<fusewright::core::BlockRef(const fusewright::core::BlockPlace&)>;

  fw_reader(const fusewright::core::SavedFile& file, std::string_view record, Fetch fetch)
      : file_(file), rest_(record), fetch_(std::move(fetch)) {}

  const fusewright::core::SavedFile& file() const { return file_; }
  // Those that it has read, which whoever uses them should keep.
  const std::vector<fusewright::core::BlockRef>& blocks() const { return blocks_; }

  int64_t number(int64_t least, int64_t most);
  // Reads the symbols with their guards.
  void read_symbols();
  // Null if there are none.
  fusewright::core::Symbols* symbols() const { return symbols_.get(); }
  fusewright::Extent extent();
  fusewright::Tensor tensor();

private:
  fusewright::Extent formula();
  const fusewright::core::Atom* atom();

  const fusewright::core::SavedFile& file_;
  std::string_view rest_;
  Fetch fetch_;
  std::vector<fusewright::core::BlockRef> blocks_;
  fusewright::core::SymbolsRef symbols_;
  fusewright::Extents formulas_;
  std::vector<const fusewright::core::Atom*> atoms_;
  int depth_ = 0;
};

namespace fusewright::core {

void write_type(Writer writer, const SymbolicType& type);
SymbolicType read_type(Reader reader);
void write_attrs(Writer writer, AttrsView attrs);
Attrs read_attrs(Reader reader);

template <class Number>
void write_numbers(Writer writer, const std::vector<Number>& numbers) {
  writer.list(numbers, [&](Number number) { writer.number(static_cast<int64_t>(number)); });
}
inline std::vector<size_t> read_indices(Reader reader, size_t count) {
  return reader.list([&] { return reader.index(count); });
}
inline void write_names(Writer writer, const std::vector<std::string>& names) {
  writer.list(names, [&](const std::string& name) { writer.bytes(name); });
}
inline std::vector<std::string> read_names(Reader reader) {
  return reader.list([&] { return reader.string(); });
}

}  // namespace fusewright::core
