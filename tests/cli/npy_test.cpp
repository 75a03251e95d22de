#include "cli/tensor_files/npy.hpp"

#include <zlib.h>

#include "support.hpp"

namespace fusewright::test {
namespace {

using namespace std::string_literals;

std::string little_endian(uint64_t value, size_t width) {
  return {reinterpret_cast<const char*>(&value), width};
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran = false, char version = 1) {
  const std::string header =
      text("{'descr': ", descr, ", 'fortran_order': ", fortran ? "True" : "False",
           ", 'shape': ", shape, ", }\n");
  return text("\x93NUMPY", version, '\0', little_endian(header.size(), version == 1 ? 2 : 4),
              header, data);
}

// An archive of one member, "x.npy".
std::string zip(const std::string& content, bool deflated) {
  const auto* bytes = reinterpret_cast<const Bytef*>(content.data());
  std::string packed = content;
  if (deflated) {
    uLongf size = compressBound(content.size());
    packed.resize(size);
    compress(reinterpret_cast<Bytef*>(packed.data()), &size, bytes, content.size());
    packed = packed.substr(2, size - 6);  // Without zlib's own header and checksum.
  }
  const std::string fields = little_endian(20, 4) + little_endian(deflated ? 8 : 0, 6) +
                             little_endian(crc32(0, bytes, content.size()), 4) +
                             little_endian(packed.size(), 4) + little_endian(content.size(), 4) +
                             little_endian(5, 4);
  const std::string member = "PK\3\4" + fields + "x.npy" + packed;
  const std::string entry = "PK\1\2\0\0"s + fields + std::string(14, '\0') + "x.npy";
  return member + entry + "PK\5\6\0\0\0\0\1\0\1\0"s + little_endian(entry.size(), 4) +
         little_endian(member.size(), 6);
}

std::vector<double> read_values(const std::string& bytes) {
  return values_of(cli::parse_npy(bytes, "x.npy"));
}

TEST(Npy, ReadsEveryVersionByteOrderAndElementOrder) {
  using List = std::vector<double>;
  for (const char version : {1, 2, 3})
    EXPECT_EQ(read_values(npy("'|i1'", "(2,)", "\1\xFF", false, version)), (List{1, -1}));
  EXPECT_EQ(read_values(npy("'>i2'", "(2L,)", "\1\2\0\3"s)), (List{258, 3}));
  EXPECT_EQ(read_values(npy("'>c8'", "()", "\x3F\x80\0\0\x40\0\0\0"s)), List{1});
  EXPECT_EQ(read_values(npy("'|u1'", "(2, 1, 3)", "\1\4\2\5\3\6", true)), (List{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(*cli::parse_npy(npy("'|b1'", "()", "\7"), "x.npy").data<char>(), 1);
  EXPECT_EQ(read_values(npy("'<f4'", "(0, 3)", "")), List{});
}

TEST(Npy, ReadsWhatItWrites) {
  for (fw_dtype dtype = FW_BOOL; dtype <= FW_COMPLEX128; ++dtype) {
    if (dtype == FW_BFLOAT16) continue;
    const Tensor tensor = random_tensor({static_cast<DType>(dtype), {2, 3}});
    const std::string header = cli::npy_header(tensor.type());
    EXPECT_EQ(header.size() % 64, 0U);
    EXPECT_TRUE(close({cli::parse_npy(text(header, cli::bytes_in(tensor)), "")}, {tensor}, 0));
  }
}

TEST(Npy, NamesWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "x.npy: the file is empty"},
      {"1,2,3\n", "not a .npy file"},
      {npy("'<f4'", "(2,)", "1234"), "truncated: float32[2] needs 8 bytes, and it has 4"},
      {npy("'<f4'", "()", "12345"), "1 bytes after"},
      {npy("'<f4'", "(-1,)", ""), "invalid extent"},
      {npy("'<f4'", "(4294967296, 4294967296)", ""), "too large"},
      {npy("'|O'", "()", ""), "pickled"},
      {npy("[('a', '<f4')]", "()", ""), "record"},
      {npy("'<f4'", "()", "1234", false, 9), "version 9"},
  };
  for (const auto& [bytes, message] : cases)
    EXPECT_TRUE(fails_with([file = bytes] { read_values(file); }, message));
}

TEST(Npz, ReadsStoredAndDeflatedMembersAndNoticesAnyDamage) {
  for (const bool deflated : {false, true}) {
    const std::string whole = zip(npy("'|u1'", "(3,)", "\1\2\3"), deflated);
    const std::vector<double> expected{1, 2, 3};
    EXPECT_EQ(values_of(cli::Npz(whole, "a.npz").read("x")), expected);
    for (size_t at = 0; at < whole.size(); ++at) {
      std::string changed = whole;
      changed[at] ^= 0x55;
      for (const std::string& damaged : {changed, whole.substr(0, at)}) {
        try {
          const cli::Npz archive(damaged, "a.npz");
          for (const std::string& name : archive.names())
            EXPECT_EQ(values_of(archive.read(name)), expected);
        } catch (const Error& error) {
          EXPECT_TRUE(std::string_view(error.what()).starts_with("a.npz")) << error.what();
        }
      }
    }
  }
}

}  // namespace
}  // namespace fusewright::test
