#include "saved/records.hpp"

#include <algorithm>
#include <bit>

#include "ir/limits.hpp"

using namespace fusewright;
using namespace fusewright::core;

namespace {

// A formula or an atom is spelt out once, and after that goes by its position, from 0 up.
constexpr int64_t kSpeltOut = -1;
constexpr int64_t kPlainNumber = -2;

// Past the limits of docs/extents.md, which only a damaged file is.
constexpr int kDeepestFormula = 1024;
constexpr int64_t kMostFactors = 32;
constexpr int64_t kLargestFactor = int64_t{1} << 61;

DType read_dtype(Reader reader) {
  return static_cast<DType>(reader.number(FW_BOOL, FW_COMPLEX128));
}

}  // namespace

void fw_writer::symbols(Symbols* symbols) {
  const Writer writer(this);
  symbols_ = symbols;
  const size_t count = symbols != nullptr ? symbols->count() : 0;
  number(static_cast<int64_t>(count));
  for (size_t i = 0; i < count; ++i) {
    writer.bytes(symbols->name(i));
    number(symbols->symbol(i).hint());
    atoms_.emplace(lone_atom(*symbols->symbol(i).c().formula->polynomial), i);
  }
  if (count == 0) return;
  writer.list(symbols->guards(), [&](const Guard& guard) {
    number(guard.relation);
    extent(Extent(guard.difference));
    writer.bytes(guard.asker);
    number(guard.pins ? 1 : 0);
  });
}

void fw_writer::extent(Extent extent) {
  const fw_formula* formula = extent.c().formula;
  if (formula == nullptr) {
    number(kPlainNumber);
    return number(extent.hint());
  }
  if (formula->symbols != symbols_) fail("an extent is not over the program's own symbols");
  if (const auto known = formulas_.find(formula); known != formulas_.end())
    return number(known->second);
  number(kSpeltOut);
  Writer(this).list(formula->terms, [&](const auto& term) {
    number(term.second);
    Writer(this).list(term.first, [&](const Atom* factor) { atom(*factor); });
  });
  formulas_.emplace(formula, formulas_.size());
}

void fw_writer::atom(const Atom& atom) {
  if (const auto known = atoms_.find(&atom); known != atoms_.end()) return number(known->second);
  number(kSpeltOut);
  number(atom.op);
  extent(Extent(atom.left));
  extent(Extent(atom.right));
  atoms_.emplace(&atom, atoms_.size());
}

int64_t fw_reader::number(int64_t least, int64_t most) {
  const std::optional<int64_t> taken = take_number(rest_);
  if (!taken) file_.refuse("a record ends early");
  if (*taken < least || *taken > most)
    file_.refuse("a record has ", *taken, " in the place of a number from ", least, " to ", most);
  return *taken;
}

void fw_reader::read_symbols() {
  const Reader reader(this);
  for (int64_t left = reader.number(0); left > 0; --left) {
    if (!symbols_) symbols_ = std::make_shared<Symbols>();
    const std::string name = reader.string();
    const Extent symbol = symbols_->add_symbol(name, number(FW_LEAST_SYMBOL, FW_GREATEST_SYMBOL));
    atoms_.push_back(lone_atom(*symbol.c().formula->polynomial));
  }
  if (!symbols_) return;
  symbols_->restore(reader.list([&] {
    Guard guard{static_cast<fw_relation>(number(FW_EQUAL, FW_LESS_EQUAL)), extent().c(),
                reader.string(), reader.flag()};
    if (guard.difference.formula == nullptr) file_.refuse("a guard has no formula");
    return guard;
  }));
}

Extent fw_reader::extent() {
  const int64_t position = number(kPlainNumber, std::ssize(formulas_) - 1);
  if (position == kPlainNumber) return number(INT64_MIN, INT64_MAX);
  if (position != kSpeltOut) return formulas_[position];
  if (!symbols_ || ++depth_ > kDeepestFormula) file_.refuse("a formula is malformed");
  try {
    const Extent read = formula();
    --depth_;
    return formulas_.emplace_back(read);
  } catch (const FormulaTooLarge&) {
    file_.refuse("a formula is too large");
  }
}

// As it was written: simplifying would take proofs, and what those rested on is not saved.
Extent fw_reader::formula() {
  Polynomial sum;
  for (int64_t terms = number(1, INT64_MAX); terms > 0; --terms) {
    const int64_t coefficient = number(-kLargestFactor, kLargestFactor);
    Monomial factors(number(0, kMostFactors));
    for (const Atom*& factor : factors) factor = atom();
    std::ranges::sort(factors, {}, &Atom::id);
    sum = add_scaled(std::move(sum), {{factors, 1}}, coefficient);
  }
  return symbols_->extent_of(sum);
}

const Atom* fw_reader::atom() {
  const int64_t position = number(kSpeltOut, std::ssize(atoms_) - 1);
  if (position != kSpeltOut) return atoms_[position];
  const auto op = static_cast<fw_extent_op>(number(FW_EXTENT_FLOOR_DIV, FW_EXTENT_MAX));
  const Extent left = extent();
  const Extent right = extent();
  if (op < FW_EXTENT_MIN && right.hint() <= 0) file_.refuse("a divisor is not positive");
  return atoms_.emplace_back(&symbols_->atom_as_written(op, left, right));
}

Tensor fw_reader::tensor() {
  const Reader reader(this);
  const Type type{read_dtype(reader), reader.list([&] { return reader.number(0); })};
  const BlockPlace& place = file_.places()[reader.index(file_.places().size())];
  return blocks_.emplace_back(fetch_(place))->bytes.view(type);
}

namespace fusewright::core {

void write_type(Writer writer, const SymbolicType& type) {
  writer.number(static_cast<int64_t>(type.dtype));
  writer.list(type.shape, [&](Extent extent) { writer.extent(extent); });
}

SymbolicType read_type(Reader reader) {
  const SymbolicType type{read_dtype(reader), reader.list([&] { return reader.extent(); })};
  check_type(type.hinted().c());
  return type;
}

void write_attrs(Writer writer, AttrsView attrs) {
  const auto write_float = [&](double number) { writer.number(std::bit_cast<int64_t>(number)); };
  writer.number(static_cast<int64_t>(attrs.size()));
  for (size_t i = 0; i < attrs.size(); ++i) {
    const char* name = attrs.name(i);
    writer.bytes(name);
    writer.number(attrs.at(i).kind);
    switch (attrs.at(i).kind) {
      case FW_ATTR_BOOL: writer.number(attrs.get_bool(name) ? 1 : 0); break;
      case FW_ATTR_INT: writer.number(attrs.get_int(name)); break;
      case FW_ATTR_FLOAT: write_float(attrs.get_float(name)); break;
      case FW_ATTR_STRING: writer.bytes(attrs.get_string(name)); break;
      case FW_ATTR_INTS: write_numbers(writer, attrs.get_ints(name)); break;
      case FW_ATTR_FLOATS: writer.list(attrs.get_floats(name), write_float); break;
      case FW_ATTR_STRINGS: write_names(writer, attrs.get_strings(name)); break;
      default: writer.tensor(attrs.get_tensor(name));
    }
  }
}

Attrs read_attrs(Reader reader) {
  const auto read_float = [&] { return std::bit_cast<double>(reader.number()); };
  Attrs attrs;
  for (int64_t left = reader.number(0); left > 0; --left) {
    const std::string key = reader.string();
    const char* name = key.c_str();
    switch (reader.number(FW_ATTR_BOOL, FW_ATTR_TENSOR)) {
      case FW_ATTR_BOOL: attrs.set(name, reader.flag()); break;
      case FW_ATTR_INT: attrs.set(name, reader.number()); break;
      case FW_ATTR_FLOAT: attrs.set(name, read_float()); break;
      case FW_ATTR_STRING: attrs.set(name, reader.string()); break;
      case FW_ATTR_INTS: attrs.set(name, reader.list([&] { return reader.number(); })); break;
      case FW_ATTR_FLOATS: attrs.set(name, reader.list(read_float)); break;
      case FW_ATTR_STRINGS: attrs.set(name, read_names(reader)); break;
      default: attrs.set(name, reader.tensor());
    }
  }
  return attrs;
}

}  // namespace fusewright::core

fw_error* fw_write_int(fw_writer* writer, int64_t number) {
  return detail::guarded([&] { writer->number(number); });
}

fw_error* fw_write_extent(fw_writer* writer, fw_extent extent) {
  return detail::guarded([&] { writer->extent(Extent(extent)); });
}

fw_error* fw_write_bytes(fw_writer* writer, const void* data, size_t size) {
  return detail::guarded([&] {
    const std::string_view bytes(static_cast<const char*>(data), size);
    writer->number(static_cast<int64_t>(writer->file().add_string(bytes)));
  });
}

fw_error* fw_write_tensor(fw_writer* writer, fw_tensor* tensor) {
  return detail::guarded([&] {
    const Tensor given(tensor);
    writer->number(static_cast<int64_t>(given.dtype()));
    write_numbers(Writer(writer), given.shape());
    writer->number(static_cast<int64_t>(writer->file().add_block(given)));
  });
}

fw_error* fw_read_int(fw_reader* reader, int64_t least, int64_t most, int64_t* number) {
  return detail::guarded([&] { *number = reader->number(least, most); });
}

fw_error* fw_read_extent(fw_reader* reader, fw_extent* extent) {
  return detail::guarded([&] { *extent = reader->extent().c(); });
}

fw_error* fw_read_bytes(fw_reader* reader, const void** data, size_t* size) {
  return detail::guarded([&] {
    const std::vector<std::string_view>& strings = reader->file().strings();
    const std::string_view bytes = strings[Reader(reader).index(strings.size())];
    *data = bytes.data();
    *size = bytes.size();
  });
}

fw_error* fw_read_tensor(fw_reader* reader, fw_tensor** tensor) {
  return detail::guarded([&] { *tensor = reader->tensor().release(); });
}
