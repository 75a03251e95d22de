#include "runtime/packed_weights.hpp"

#include <algorithm>
#include <cstring>

namespace fusewright::cpu {

using namespace lowering;

namespace {

std::string key_of(const Packing& packing) {
  std::string key =
      text(packing.source.id(), packing.dtype, packing.panel_width, '/', packing.mixes.size());
  for (const Ints* list : {&packing.batches, &packing.rows, &packing.columns}) {
    key += text(':', list->size(), ':');
    key.append(reinterpret_cast<const char*>(list->data()), list->size() * sizeof(int64_t));
  }
  return key;
}

template <class Element, class Read>
void fill_panels(const Packing& packing, Element* out, const Read& read) {
  const int64_t width = packing.panel_width;
  for (size_t batch = 0; batch < packing.batches.size(); ++batch) {
    const int64_t start = packing.batches[batch];
    for (int64_t first = 0; first < std::ssize(packing.columns); first += width) {
      const int64_t count = std::min(width, std::ssize(packing.columns) - first);
      const int64_t* columns = &packing.columns[first];
      for (const int64_t row : packing.rows) {
        for (int64_t i = 0; i < count; ++i) out[i] = read(batch, start + row + columns[i]);
        std::fill(out + count, out + width, 0);
        out += width;
      }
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
  if (const size_t terms = packing.mixes.size() / packing.batches.size()) {
    fill_panels(packing, static_cast<Element*>(out), [&](size_t batch, int64_t at) {
      double sum = 0;
      for (size_t i = 0; i < terms; ++i) sum += packing.mixes[batch * terms + i] * element(at + i);
      return static_cast<Element>(sum);
    });
  } else if (source.dtype() == packing.dtype) {
    fill_panels(packing, static_cast<Element*>(out),
                [&](size_t, int64_t at) { return element(at); });
  } else {
    fill_panels(packing, static_cast<Element*>(out),
                [&](size_t, int64_t at) { return static_cast<Element>(source.get_float(at)); });
  }
  source.evict();
}

}  // namespace

std::shared_ptr<const PackedMatrix> PackedWeights::request(const Buffer& buffer) {
  std::weak_ptr<PackedMatrix>& entry = known_[key_of(*buffer.packing)];
  std::shared_ptr<PackedMatrix> matrix = entry.lock();
  if (matrix == nullptr) {
    entry = matrix = std::make_shared<PackedMatrix>();
    pending_.emplace_back(buffer, matrix);
  }
  return matrix;
}

std::vector<std::function<void()>> PackedWeights::take_jobs() {
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  // The largest go first, while there is least else in memory.
  std::ranges::stable_sort(pending_, std::greater(),
                           [](const auto& entry) { return entry.first.bytes(); });
  int64_t bytes = 0;
  for (const auto& [buffer, matrix] : pending_) bytes += round_up(buffer.bytes(), 64);
  const Tensor slab(Type{DType::UInt8, {bytes}});
  char* next = slab.data<char>();
  std::vector<std::function<void()>> jobs;
  for (const auto& [buffer, matrix] : pending_) {
    *matrix = {slab, next};
    jobs.emplace_back([packing = buffer.packing, next] {
      (packing->dtype == DType::Float32 ? pack_as<float> : pack_as<double>)(*packing, next);
    });
    next += round_up(buffer.bytes(), 64);
  }
  pending_.clear();
  return jobs;
}

}  // namespace fusewright::cpu
