#include "runtime/narrow_panels.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "schedule/exact_halves.hpp"

namespace fusewright::cpu {
namespace {

template <class Number>
Number read(const void* at) {
  Number number;
  std::memcpy(&number, at, sizeof(Number));
  return number;
}

template <class Number>
void write(char* list, int64_t position, Number number) {
  std::memcpy(list + position * sizeof(Number), &number, sizeof(Number));
}

// No byte borrows from the next, since the high bits are dealt with apart.
uint32_t less_in_each_byte(uint32_t word, uint32_t byte) {
  constexpr uint32_t high = 0x80808080;
  const uint32_t bytes = byte * 0x01010101U;
  return ((word | high) - (bytes & ~high)) ^ ((word ^ ~bytes) & high);
}

// One batch of a field, from a panel's first column on.
class FieldReader {
public:
  FieldReader(const Field& field, size_t batch, int64_t first_column)
      : field_(field),
        dtype_(field.source.dtype()),
        // As bytes, a mapped tensor needs no aligned copy.
        bytes_(field.source.view({DType::UInt8, {field.source.bytes()}}).data<uint8_t>()),
        start_(field.batches[batch]),
        columns_(&field.columns[first_column]) {}

  int64_t row_start(int64_t row) const { return start_ + field_.rows[row]; }
  int64_t column_step(int64_t column) const { return columns_[column]; }
  const uint8_t* bytes() const { return bytes_; }
  const uint8_t* address(int64_t row, int64_t column) const {
    return bytes_ + (row_start(row) + columns_[column]) / 8;
  }

  // Of a field of halves.
  uint16_t half(const uint8_t* at) const {
    if (!field_.halved) return read<uint16_t>(at);
    const auto bits = read<uint32_t>(at);
    return field_.halved == DType::BFloat16 ? bits >> 16 : exact_float16(bits);
  }

  double number(int64_t row, int64_t column) const {
    const uint8_t* at = address(row, column);
    if (dtype_ == DType::Float32) return read<float>(at);
    if (is_half(dtype_)) {
      uint16_t half = read<uint16_t>(at);
      return Tensor::wrap({dtype_, {}}, &half).get_float(0);
    }
    if (field_.bits == 32) return read<int32_t>(at);
    const int64_t shift = (row_start(row) + columns_[column]) % 8;
    return (*at >> shift & ((1 << field_.bits) - 1)) ^ field_.flip;
  }

private:
  const Field& field_;
  DType dtype_;
  const uint8_t* bytes_;
  int64_t start_;
  const int64_t* columns_;
};

class PanelPacker {
public:
  PanelPacker(const NarrowWeights& weights, size_t batch, int64_t first_column)
      : weights_(weights),
        format_(weights.format),
        columns_(std::min(format_.width, std::ssize(weights.codes.columns) - first_column)),
        codes_(weights.codes, batch, first_column),
        moved_(format_.codes == DType::Int8 ? weights.centre : 0) {
    if (weights.scales) scales_.emplace(*weights.scales, batch, first_column);
    if (weights.zeros) zeros_.emplace(*weights.zeros, batch, first_column);
  }

  void pack(char* out) const {
    std::memset(out, 0, format_.panel_bytes());
    for (int64_t top = 0; top < format_.depth; top += format_.group, out += format_.group_bytes()) {
      const int64_t end = std::min(top + format_.group, format_.depth);
      char* lines = out + format_.header_bytes;
      switch (format_.bits) {
        case 2: pack_lines<2>(top, end, lines); break;
        case 4: pack_lines<4>(top, end, lines); break;
        case 8:
          format_.has_plain_rows() ? pack_bytes(top, end, lines) : pack_lines<8>(top, end, lines);
          break;
        default: pack_halves(top, end, lines);
      }
      format_.sums == NarrowFormat::Sums::Integers ? pack_sums(out) : pack_scales(top, out);
    }
  }

private:
  // The place in its word of a line's `nth` row.
  int64_t bit_of(int64_t nth) const {
    return nth % format_.step() * (32 / format_.step()) + nth / format_.step() * format_.bits;
  }

  template <int bits>
  void pack_lines(int64_t top, int64_t end, char* line) const {
    constexpr int64_t count = 32 / bits;
    const uint8_t* bytes = codes_.bytes();
    std::array<int64_t, count> places{};
    for (int64_t nth = 0; nth < count; ++nth) places[nth] = bit_of(nth);
    for (; top < end; top += count, line += format_.line_bytes()) {
      // Rows past the end repeat the last, and are then masked away.
      std::array<uint64_t, count> starts{};
      uint32_t kept = 0;
      uint32_t flips = 0;
      for (int64_t nth = 0; nth < count; ++nth) {
        starts[nth] = codes_.row_start(std::min(top + nth, end - 1));
        if (top + nth < end) kept |= ((1U << bits) - 1) << places[nth];
        flips |= static_cast<uint32_t>(weights_.codes.flip) << places[nth];
      }
      for (int64_t column = 0; column < columns_; ++column) {
        const int64_t step = codes_.column_step(column);
        uint32_t word = 0;
#pragma GCC unroll 16
        for (int64_t nth = 0; nth < count; ++nth) {
          const uint64_t bit = starts[nth] + step;
          const uint32_t byte = bytes[bit / 8];
          word |= (bits == 8 ? byte : byte >> bit % 8 & ((1U << bits) - 1)) << places[nth];
        }
        word ^= flips;
        write(line, column, (bits == 8 ? less_in_each_byte(word, moved_) : word) & kept);
      }
    }
  }

  void pack_bytes(int64_t top, int64_t end, char* row) const {
    const auto flip = static_cast<uint8_t>(weights_.codes.flip ^ moved_);
    for (; top < end; ++top, row += format_.width) {
      const uint8_t* from = codes_.bytes() + codes_.row_start(top) / 8;
      for (int64_t column = 0; column < columns_; ++column)
        write<uint8_t>(row, column, from[codes_.column_step(column) / 8] ^ flip);
    }
  }

  void pack_halves(int64_t top, int64_t end, char* lines) const {
    const int64_t column_step = format_.has_plain_rows() ? 1 : 2;
    for (int64_t row = 0; row < end - top; ++row) {
      const int64_t first =
          format_.has_plain_rows() ? row * format_.width : row / 2 * 2 * format_.width + row % 2;
      const uint8_t* from = codes_.bytes() + codes_.row_start(top + row) / 8;
      for (int64_t column = 0; column < columns_; ++column) {
        write(lines, first + column * column_step,
              codes_.half(from + codes_.column_step(column) / 8));
      }
    }
  }

  double zero_at(int64_t row, int64_t column) const {
    return (zeros_ ? zeros_->number(row, column) : 0) + static_cast<double>(weights_.zero - moved_);
  }

  void pack_scales(int64_t row, char* header) const {
    for (int64_t column = 0; scales_ && column < columns_; ++column) {
      const uint8_t* scale = scales_->address(row, column);
      is_half(*format_.scales) ? write(header, column, scales_->half(scale))
                               : write(header, column, read<uint32_t>(scale));
    }
    char* zeros = header + format_.zeros_offset();
    for (int64_t column = 0; zeros_ && column < columns_; ++column) {
      const double zero = zero_at(row, column);
      format_.zeros == DType::UInt8 ? write(zeros, column, static_cast<uint8_t>(zero))
                                    : write(zeros, column, static_cast<float>(zero));
    }
  }

  // Each column's sum, less its zero points. It wraps, as the product's sums do.
  void pack_sums(char* header) const {
    std::vector<uint32_t> sums(format_.width);
    const uint32_t mask = (1U << format_.bits) - 1;
    const uint32_t sign = format_.codes == DType::Int8 ? 128 : 0;
    const uint32_t flips = sign * 0x01010101U;
    for (int64_t line = 0; line < format_.lines(); ++line) {
      const char* words = header + format_.header_bytes + line * format_.line_bytes();
      for (int64_t shift = 0; shift < 8; shift += format_.bits) {
        for (int64_t column = 0; column < columns_; ++column) {
          const uint32_t bytes = (read<uint32_t>(words + 4 * column) ^ flips) >> shift;
          const uint32_t pairs = (bytes & mask * 0x10001) + (bytes >> 8 & mask * 0x10001);
          sums[column] += (pairs & 0xFFFF) + (pairs >> 16);
        }
      }
    }
    for (int64_t column = 0; column < columns_; ++column) {
      const auto zero = static_cast<uint32_t>(static_cast<int64_t>(zero_at(0, column)));
      const auto excess = static_cast<uint32_t>(sign * format_.group + zero * format_.depth);
      write(header, column, sums[column] - excess);
      if (format_.zeros) write(header + format_.zeros_offset(), column, zero);
    }
  }

  const NarrowWeights& weights_;
  const NarrowFormat& format_;
  int64_t columns_;
  FieldReader codes_;
  std::optional<FieldReader> scales_;
  std::optional<FieldReader> zeros_;
  // What is taken from each code, to make it signed.
  uint32_t moved_;
};

std::array<int, 4> transformed_line(int first, int middle, int last) {
  return {2 * first, first + middle + last, first - middle + last, 2 * last};
}

// One panel of each point. They lie `point_bytes` apart.
void pack_transformed(const NarrowWeights& weights, int64_t first_column, int64_t point_bytes,
                      char* out) {
  const NarrowFormat& format = weights.format;
  const int64_t columns = std::min(format.width, std::ssize(weights.codes.columns) - first_column);
  const FieldReader codes(weights.codes, 0, first_column);
  const uint32_t mask = (1U << weights.codes.bits) - 1;
  std::vector<int> zeros(columns, static_cast<int>(weights.zero));
  for (int64_t column = 0; weights.zeros && column < columns; ++column)
    zeros[column] +=
        static_cast<int>(FieldReader(*weights.zeros, 0, first_column).number(0, column));
  for (int point = 0; point < 16; ++point)
    std::memset(out + point * point_bytes, 0, format.panel_bytes());
  for (int64_t input = 0; input < format.depth; ++input) {
    for (int64_t column = 0; column < columns; ++column) {
      const auto tap = [&](int nth) {
        const uint64_t bit = codes.row_start(9 * input + nth) + codes.column_step(column);
        return static_cast<int>((codes.bytes()[bit / 8] >> bit % 8 & mask) ^ weights.codes.flip) -
               zeros[column];
      };
      const std::array rows{transformed_line(tap(0), tap(1), tap(2)),
                            transformed_line(tap(3), tap(4), tap(5)),
                            transformed_line(tap(6), tap(7), tap(8))};
      const int64_t place = (input / 2 * format.width + column) * 2 + input % 2;
      for (int across = 0; across < 4; ++across) {
        const auto line = transformed_line(rows[0][across], rows[1][across], rows[2][across]);
        for (int down = 0; down < 4; ++down)
          write(out + (4 * down + across) * point_bytes, place, static_cast<int16_t>(line[down]));
      }
    }
  }
}

// Folding makes small constants anew for each program.
std::string identity_of(const Tensor& tensor) {
  constexpr int64_t max_folded_bytes = 16 << 10;
  if (tensor.bytes() > max_folded_bytes) return text('#', tensor.id());
  const char* bytes = tensor.view({DType::UInt8, {tensor.bytes()}}).data<char>();
  return text(tensor.bytes(), '=') + std::string(bytes, tensor.bytes());
}

std::vector<const Field*> fields_of(const NarrowWeights& weights) {
  std::vector<const Field*> fields{&weights.codes};
  if (weights.scales) fields.push_back(&*weights.scales);
  if (weights.zeros) fields.push_back(&*weights.zeros);
  return fields;
}

}  // namespace

std::string key_of(const NarrowWeights& weights) {
  std::string key = text(weights.format.describe_weights(), '/', weights.zero, '/', weights.centre);
  for (const Field* field : fields_of(weights)) {
    key += text('/', identity_of(field->source), field->source.dtype(),
                Ints{field->bits, field->flip});
    for (const Ints* list : {&field->batches, &field->rows, &field->columns}) {
      key += text(':', list->size(), ':');
      key.append(reinterpret_cast<const char*>(list->data()), list->size() * sizeof(int64_t));
    }
  }
  return key;
}

void pack_narrow(const NarrowWeights& weights, char* out) {
  const NarrowFormat& format = weights.format;
  const int64_t batch_bytes =
      lowering::ceil_div(std::ssize(weights.codes.columns), format.width) * format.panel_bytes();
  for (size_t batch = 0; batch < weights.codes.batches.size(); ++batch) {
    for (int64_t first = 0; first < std::ssize(weights.codes.columns); first += format.width) {
      weights.is_transformed ? pack_transformed(weights, first, batch_bytes, out)
                             : PanelPacker(weights, batch, first).pack(out);
      out += format.panel_bytes();
    }
  }
  for (const Field* field : fields_of(weights)) field->source.evict();
}

}  // namespace fusewright::cpu
