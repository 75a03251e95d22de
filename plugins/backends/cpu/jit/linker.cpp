#include "jit/linker.hpp"

#include <elf.h>

#include <cstring>

#include "jit/support.hpp"

namespace fusewright::cpu {
namespace {

constexpr int64_t left_out = -1;
// A stub jumps to the address that follows it.
constexpr int64_t stub_bytes = 8;
constexpr uint64_t x86_stub = 0xcccc'0000'0002'25ff;  // jmp *2(%rip)
constexpr uint64_t arm_stub = 0xd61f'0200'5800'0050;  // ldr x16, 8; br x16

class Linker {
public:
  Linker(std::string_view object, Image& image)
      : object_(object), header_(read<Elf64_Ehdr>(0)), image_(image) {
    if (std::memcmp(header_.e_ident, ELFMAG, SELFMAG) != 0) refuse("it is no object file");
    for (size_t i = 0; i < header_.e_shnum; ++i)
      sections_.push_back(read<Elf64_Shdr>(header_.e_shoff + i * sizeof(Elf64_Shdr)));
  }

  void link() {
    for (const Elf64_Shdr& section : sections_) starts_.push_back(place(section));
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_SYMTAB) read_symbols(section);
    }
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_RELA || starts_.at(section.sh_info) == left_out) continue;
      for (size_t at = 0; at < section.sh_size; at += sizeof(Elf64_Rela))
        relocate(read<Elf64_Rela>(section.sh_offset + at), starts_[section.sh_info]);
    }
  }

private:
  struct Symbol {
    std::string import;  // Empty if it lies in the image.
    int64_t offset = 0;
    int64_t stub = left_out;
  };

  template <class... Parts>
  [[noreturn]] static void refuse(const Parts&... parts) {
    internal_error("could not load a kernel: ", parts...);
  }

  std::string_view bytes_at(size_t offset, size_t size) const {
    if (offset > object_.size() || size > object_.size() - offset) refuse("its object is cut off");
    return object_.substr(offset, size);
  }
  template <class Item>
  Item read(size_t offset) const {
    Item item{};
    bytes_at(offset, sizeof item).copy(reinterpret_cast<char*>(&item), sizeof item);
    return item;
  }
  std::string name_at(size_t table, size_t offset) const {
    const std::string_view names = object_.substr(sections_.at(table).sh_offset + offset);
    return std::string(names.substr(0, names.find('\0')));
  }

  int64_t append(std::string_view bytes, size_t alignment) {
    const size_t start = (image_.bytes.size() + alignment - 1) / alignment * alignment;
    image_.bytes.resize(start);
    image_.bytes += bytes;
    return static_cast<int64_t>(start);
  }
  template <class Item>
  void put(int64_t place, Item item) {
    std::memcpy(&image_.bytes.at(place), &item, sizeof item);
  }

  int64_t place(const Elf64_Shdr& section) {
    const std::string name = name_at(header_.e_shstrndx, section.sh_name);
    if ((section.sh_flags & SHF_ALLOC) == 0 || name == ".eh_frame") return left_out;
    if ((section.sh_flags & SHF_WRITE) != 0 && section.sh_size > 0 &&
        !name.starts_with(".data.rel.ro"))
      refuse("it has writable data, in ", name);
    return append(bytes_at(section.sh_offset, section.sh_size),
                  std::max<size_t>(section.sh_addralign, 1));
  }

  void read_symbols(const Elf64_Shdr& table) {
    for (size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read<Elf64_Sym>(table.sh_offset + at);
      const std::string name = name_at(table.sh_link, symbol.st_name);
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= starts_.size()) {
        const auto earlier = image_.functions.find(name);
        symbols_.push_back(earlier != image_.functions.end() ? Symbol{"", earlier->second}
                                                             : Symbol{name});
        continue;
      }
      symbols_.push_back({"", starts_[symbol.st_shndx] + static_cast<int64_t>(symbol.st_value)});
      if (symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC))
        image_.functions[name] = symbols_.back().offset;
    }
  }

  int64_t stub_of(Symbol& symbol) {
    if (symbol.stub != left_out) return symbol.stub;
    symbol.stub = append(std::string(2 * stub_bytes, '\0'), 2 * stub_bytes);
    put(symbol.stub, header_.e_machine == EM_X86_64 ? x86_stub : arm_stub);
    put_address(symbol.stub + stub_bytes, symbol, 0);
    return symbol.stub;
  }
  void put_address(int64_t place, const Symbol& symbol, int64_t addend) {
    put(place, symbol.offset + addend);
    image_.imports.push_back({symbol.import, place});
  }

  // Fills `count` bits of an AArch64 instruction, from bit `first` up.
  void put_field(int64_t place, int first, int count, int64_t value) {
    uint32_t word = 0;
    std::memcpy(&word, &image_.bytes.at(place), sizeof word);
    put(place, word | (static_cast<uint32_t>(value) & ((1U << count) - 1)) << first);
  }
  void put_page(int64_t place, int64_t target) {
    const int64_t pages = (target >> 12) - (place >> 12);
    put_field(place, 29, 2, pages);
    put_field(place, 5, 19, pages >> 2);
  }

  // The two processors' types of relocation have different numbers.
  void relocate(const Elf64_Rela& relocation, int64_t section) {
    Symbol& symbol = symbols_.at(ELF64_R_SYM(relocation.r_info));
    const int64_t place = section + static_cast<int64_t>(relocation.r_offset);
    const int64_t addend = relocation.r_addend;
    const auto target = [&] {
      return (symbol.import.empty() ? symbol.offset : stub_of(symbol)) + addend;
    };
    const auto slot = [&] { return stub_of(symbol) + stub_bytes + addend; };
    const auto put_low = [&](int64_t offset, int scale) {
      put_field(place, 10, 12, (offset & 0xfff) >> scale);
    };
    switch (ELF64_R_TYPE(relocation.r_info)) {
      case R_X86_64_64:
      case R_AARCH64_ABS64: return put_address(place, symbol, addend);
      case R_X86_64_PC32:
      case R_X86_64_PLT32:
      case R_AARCH64_PREL32: return put(place, static_cast<int32_t>(target() - place));
      case R_X86_64_GOTPCREL:
      case R_X86_64_GOTPCRELX:
      case R_X86_64_REX_GOTPCRELX: return put(place, static_cast<int32_t>(slot() - place));
      case R_AARCH64_CALL26:
      case R_AARCH64_JUMP26: return put_field(place, 0, 26, (target() - place) >> 2);
      case R_AARCH64_ADR_PREL_PG_HI21: return put_page(place, target());
      case R_AARCH64_ADR_GOT_PAGE: return put_page(place, slot());
      case R_AARCH64_LD64_GOT_LO12_NC: return put_low(slot(), 3);
      case R_AARCH64_ADD_ABS_LO12_NC:
      case R_AARCH64_LDST8_ABS_LO12_NC: return put_low(target(), 0);
      case R_AARCH64_LDST16_ABS_LO12_NC: return put_low(target(), 1);
      case R_AARCH64_LDST32_ABS_LO12_NC: return put_low(target(), 2);
      case R_AARCH64_LDST64_ABS_LO12_NC: return put_low(target(), 3);
      case R_AARCH64_LDST128_ABS_LO12_NC: return put_low(target(), 4);
      default: refuse("it has a relocation of type ", ELF64_R_TYPE(relocation.r_info));
    }
  }

  std::string_view object_;
  Elf64_Ehdr header_;
  Image& image_;
  std::vector<Elf64_Shdr> sections_;
  Ints starts_;  // By section.
  std::vector<Symbol> symbols_;
};

}  // namespace

Image link_objects(std::span<const std::string_view> objects) {
  Image image;
  int64_t last_start = 0;
  for (const std::string_view object : objects) {
    last_start = std::ssize(image.bytes);
    Linker(object, image).link();
  }
  std::erase_if(image.functions,
                [&](const auto& function) { return function.second < last_start; });
  return image;
}

}  // namespace fusewright::cpu
