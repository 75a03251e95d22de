#include "runtime/packed_weights.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/narrow_panels.hpp"

namespace fusewright::cpu {

namespace {

std::string key_of(const Packing& packing) {
  if (packing.narrow != nullptr) return cpu::key_of(*packing.narrow);
  std::string key = text(packing.source.id(), packing.dtype, packing.panel_width, '/',
                         packing.filter_transform.size());
  for (const Ints* list : {&packing.batches, &packing.rows, &packing.columns}) {
    key += text(':', list->size(), ':');
    key.append(reinterpret_cast<const char*>(list->data()), list->size() * sizeof(int64_t));
  }
  return key;
}

// It takes a few rows across all panels, so that a row-major source is read nearly in order.
// `bytes` is the source if that has the type of the panels, and else null.
template <class Element, class Read>
void fill_panels(const Packing& packing, Element* out, const char* bytes, const Read& read) {
  const int64_t width = packing.panel_width;
  const int64_t rows = std::ssize(packing.rows);
  const int64_t columns = std::ssize(packing.columns);
  const auto is_gap = [](int64_t a, int64_t b) { return b != a + 1; };
  const bool is_row_major =
      std::ranges::adjacent_find(packing.columns, is_gap) == packing.columns.end();
  const int64_t rows_at_once = is_row_major ? 16 : rows;
  for (const int64_t start : packing.batches) {
    for (int64_t top = 0; top < rows; top += rows_at_once) {
      for (int64_t first = 0; first < columns; first += width) {
        const int64_t count = std::min(width, columns - first);
        const int64_t* places = &packing.columns[first];
        for (int64_t row = top; row < std::min(top + rows_at_once, rows); ++row) {
          const int64_t from = start + packing.rows[row];
          Element* line = out + first * rows + row * width;
          if (is_row_major && bytes != nullptr) {
            std::memcpy(line, bytes + (from + places[0]) * sizeof(Element),
                        count * sizeof(Element));
          } else {
            for (int64_t i = 0; i < count; ++i) line[i] = read(from + places[i]);
          }
          std::fill(line + count, line + width, 0);
        }
      }
    }
    out += rows * round_up(columns, width);
  }
}

// Neighbouring batches mostly mix the same elements, which are then read once for all of them.
template <class Element, class Read>
void mix_panels(const Packing& packing, Element* out, const Read& read) {
  constexpr int64_t run = 8;  // Sums that stay in registers.
  const int64_t width = packing.panel_width;
  const int64_t columns = std::ssize(packing.columns);
  const int64_t batch_elements = std::ssize(packing.rows) * round_up(columns, width);
  const size_t terms = packing.filter_transform.size() / packing.batches.size();
  const int64_t stride = round_up(width, run);
  std::vector<double> taps(terms * stride);
  std::vector<Element> line(stride);
  for (int64_t first = 0; first < columns; first += width) {
    const int64_t count = std::min(width, columns - first);
    for (const int64_t row : packing.rows) {
      for (size_t batch = 0; batch < packing.batches.size(); ++batch) {
        const int64_t start = packing.batches[batch];
        if (batch == 0 || start != packing.batches[batch - 1]) {
          for (int64_t i = 0; i < count; ++i) {
            const int64_t at = start + row + packing.columns[first + i];
            for (size_t term = 0; term < terms; ++term) taps[term * stride + i] = read(at + term);
          }
        }
        const double* mixes = &packing.filter_transform[batch * terms];
        for (int64_t i = 0; i < count; i += run) {
          std::array<double, run> sums{};
          for (size_t term = 0; term < terms; ++term) {
#pragma GCC unroll 8
            for (int64_t j = 0; j < run; ++j) sums[j] += mixes[term] * taps[term * stride + i + j];
          }
          for (int64_t j = 0; j < run; ++j) line[i + j] = static_cast<Element>(sums[j]);
        }
        Element* target = out + batch * batch_elements;
        std::fill(std::copy_n(line.begin(), count, target), target + width, 0);
      }
      out += width;
    }
  }
}

template <class Element>
void pack_as(const Packing& packing, void* out) {
  const Tensor& source = packing.source;
  // As bytes, a mapped tensor needs no aligned copy.
  const char* bytes = source.view({DType::UInt8, {source.bytes()}}).data<char>();
  const auto element = [bytes](int64_t at) {
    Element value;
    std::memcpy(&value, bytes + at * sizeof(Element), sizeof(Element));
    return value;
  };
  if (!packing.filter_transform.empty()) {
    mix_panels(packing, static_cast<Element*>(out), element);
  } else if (source.dtype() == packing.dtype) {
    fill_panels(packing, static_cast<Element*>(out), bytes, element);
  } else {
    fill_panels(packing, static_cast<Element*>(out), nullptr,
                [&](int64_t at) { return static_cast<Element>(source.get_float(at)); });
  }
  source.evict();
}

}  // namespace

std::shared_ptr<const PackedMatrix> PackedWeights::request(
    const std::shared_ptr<const Packing>& packing) {
  std::weak_ptr<PackedMatrix>& entry = known_[key_of(*packing)];
  std::shared_ptr<PackedMatrix> matrix = entry.lock();
  if (matrix == nullptr) {
    entry = matrix = std::make_shared<PackedMatrix>();
    pending_.emplace_back(packing, matrix);
  }
  return matrix;
}

std::vector<std::function<void()>> PackedWeights::take_jobs() {
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  // The largest go first, while there is least else in memory.
  std::ranges::stable_sort(pending_, std::greater(),
                           [](const auto& entry) { return entry.first->bytes; });
  int64_t bytes = 0;
  for (const auto& [packing, matrix] : pending_) bytes += round_up(packing->bytes, 64);
  const Tensor slab(Type{DType::UInt8, {bytes}});
  char* next = slab.data<char>();
  std::vector<std::function<void()>> jobs;
  for (const auto& [packing, matrix] : pending_) {
    *matrix = {slab, next};
    jobs.emplace_back([packing = packing, next] {
      if (packing->narrow != nullptr) return pack_narrow(*packing->narrow, next);
      (packing->dtype == DType::Float32 ? pack_as<float> : pack_as<double>)(*packing, next);
    });
    next += round_up(packing->bytes, 64);
  }
  pending_.clear();
  return jobs;
}

}  // namespace fusewright::cpu
