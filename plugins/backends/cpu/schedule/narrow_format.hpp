// How a product with weights of 16 bits or fewer lays out its two operands.
//
// The weights lie in panels of `width` columns, and a panel in groups of rows. A group starts with
// a scale and a zero point for each column, if it needs them. Then come lines of one 32-bit word
// for each column, and a word holds the codes of several rows.
//
// One instruction takes a step of 1, 2 or 4 rows: as many left elements as fill a word. The codes
// of a step lie equally far apart in their word, so a shift and a mask unpack them. With steps of
// four bytes, a word of 4-bit codes holds the rows 0 4 1 5 2 6 3 7, from its lowest bits up.
//
// Each block of the left operand is copied into rows of `row_bytes`. After its elements, a row has
// two 32-bit terms for each group: a zero point or scale, and the sum of the elements.
#pragma once

#include <optional>

#include "lowering/ir/extents.hpp"

namespace fusewright::cpu {

struct NarrowFormat {
  enum class Sums {
    Integers,        // Exact. There is one group, whose `scales` are the sums of the columns.
    ScaledIntegers,  // Each group's integer sum takes the scales of both operands.
    Floats,          // Each weight is widened before it is multiplied.
  };
  enum class LeftZero { None, Shared, ByRow };

  Sums sums = Sums::Floats;
  DType left = DType::Float32;  // In the copy.
  LeftZero left_zero = LeftZero::None;
  int64_t bits = 8;
  // Codes of fewer than 8 bits are unsigned, and so are all that meet signed bytes.
  DType codes = DType::UInt8;
  std::optional<DType> scales{};
  std::optional<DType> zeros{};
  int64_t zero = 0;                // Of all codes, if there are no `zeros`.
  DType rounded = DType::Float32;  // A scaled weight has this type.
  bool scales_sums = false;        // Float sums take the scale, and their weights do not.
  int64_t width = 0;
  int64_t depth = 0;
  int64_t group = 0;
  int64_t header_bytes = 0;
  int64_t row_bytes = 0;

  int64_t step() const { return 4 / bytes_of(left); }
  int64_t codes_in_word() const { return 32 / bits; }
  // Rows of bytes or halves, one after another, take the place of a line of words.
  bool has_plain_rows() const { return bits >= 8 && step() == 1; }
  int64_t groups() const { return lowering::ceil_div(depth, group); }
  int64_t lines() const { return group / codes_in_word(); }
  int64_t line_bytes() const { return 4 * width; }
  int64_t zeros_offset() const { return scales ? width * bytes_of(*scales) : 0; }
  int64_t group_bytes() const { return header_bytes + lines() * line_bytes(); }
  // With its share of the header.
  int64_t bytes_for_each_line() const { return lowering::ceil_div(group_bytes(), lines()); }
  int64_t panel_bytes() const { return groups() * group_bytes(); }
  int64_t terms_offset() const { return lowering::round_up(groups() * group * bytes_of(left), 4); }

  // All that the packed bytes depend on, and all of the format.
  std::string describe_weights() const {
    return text(bits, "-bit ", codes, " in steps of ", step(), ", groups ",
                Ints{groups(), group, width, header_bytes},
                scales ? text(", scales ", *scales) : "",
                zeros ? text(", zeros ", *zeros) : text(", zero ", zero));
  }
  std::string describe() const {
    static constexpr const char* kinds[] = {"integer", "scaled integer", "float"};
    static constexpr const char* left_zeros[] = {"", " less a zero", " less each row's zero"};
    return text(kinds[static_cast<int>(sums)], " sums of ", depth, ' ', left,
                left_zeros[static_cast<int>(left_zero)], " in rows of ", row_bytes, " bytes and ",
                describe_weights(), is_half(rounded) ? text(", rounded to ", rounded) : "",
                scales_sums ? ", scaled afterwards" : "");
  }
};

}  // namespace fusewright::cpu
