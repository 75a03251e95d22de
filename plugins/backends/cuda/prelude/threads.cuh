// Memory, and what threads do together. Every thread of a block must reach each collective call.

// Neighbouring elements, which move in accesses of up to 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Lanes { T at[N]; };

template <int Bytes> struct alignas(16) Raw { uint32 words[Bytes / 4]; };
template <> struct alignas(8) Raw<8> { uint32 words[2]; };
template <> struct Raw<4> { uint32 word; };
template <> struct Raw<2> { uint16 word; };

template <class T>
FW_INLINE T load(const T* address) {
  check_access(address, sizeof(T), sizeof(T));
  return *address;
}

template <class T>
FW_INLINE void store(T* address, T value) {
  check_access(address, sizeof(T), sizeof(T));
  *address = value;
}

template <int N, class T>
FW_INLINE Lanes<T, N> load_lanes(const T* address) {
  check_access(address, sizeof(T) * N, alignof(Lanes<T, N>));
  return bit_cast<Lanes<T, N>>(*(const Raw<sizeof(T) * N>*)address);
}

template <int N, class T>
FW_INLINE void store_lanes(T* address, Lanes<T, N> lanes) {
  check_access(address, sizeof(T) * N, alignof(Lanes<T, N>));
  *(Raw<sizeof(T) * N>*)address = bit_cast<Raw<sizeof(T) * N>>(lanes);
}

// One for each stream. It starts as zeros.
struct Status {
  uint64 bad_extent;  // One more than the extent that the first bad index missed.
  int64 bad_index;
  uint32 arrived;
  uint32 barriers_passed;
  uint32 counters[1024];  // Of the blocks that have stored their part of a tile.
};

template <class T>
FW_INLINE int64 checked(T given, int64 extent, bool is_used, Status* status) {
  const int64 position = given < 0 ? (int64)given + extent : (int64)given;
  if ((uint64)position < (uint64)extent) return position;
  if (is_used && atomicCAS(&status->bad_extent, 0ULL, (uint64)extent + 1) == 0) {
    status->bad_index = given;
  }
  return 0;
}

template <class Op, class T>
FW_INLINE void atomic_by_exchange(T* address, T value) {
  Word<T> seen = bit_cast<Word<T>>(load(address));
  for (Word<T> expected = ~seen; seen != expected;) {
    expected = seen;
    const Word<T> next = bit_cast<Word<T>>(Op::of(bit_cast<T>(expected), value));
    seen = atomicCAS((Word<T>*)address, expected, next);
  }
}

template <class T>
FW_INLINE void atomic_add(T* address, T value) {
  atomicAdd((Word<T>*)address, (Word<T>)value);
}

FW_INLINE void atomic_add(double* address, double value) { atomicAdd(address, value); }

// The hardware's addition flushes subnormals, which only a tiny term can notice or produce.
FW_INLINE void atomic_add(float* address, float value) {
  if (fabsf(value) >= 0x1p-100f) {
    atomicAdd(address, value);
  } else if (value != 0 || bit_cast<uint32>(load(address)) == 0x80000000) {
    atomic_by_exchange<Add>(address, value);
  }
}

// It needs a cooperative launch, in which all blocks are resident.
FW_INLINE void grid_barrier(Status* status) {
  __syncthreads();
  if (threadIdx.x == 0) {
    const uint32 passed = load_acquire(&status->barriers_passed);
    __threadfence();
    if (atomicAdd(&status->arrived, 1U) == gridDim.x - 1) {
      atomicAdd(&status->arrived, 0U - gridDim.x);
      __threadfence();
      atomicAdd(&status->barriers_passed, 1U);
    }
    while (load_acquire(&status->barriers_passed) == passed) {}
    __threadfence();
  }
  __syncthreads();
}

template <class T>
FW_INLINE T shuffle(T value, int lane) {
  return (T)__shfl_sync(0xFFFFFFFF, +value, lane & 31);
}

// A team is `Size` threads whose numbers are `Stride` apart. All of them get the result.
// A team that spans warps passes values through the start of shared memory, one for each thread.
template <class Op, int Size, int Stride, class T>
FW_INLINE T reduce_team(T value) {
  constexpr int span = Size * Stride;
  const int thread = threadIdx.x;
#pragma unroll
  for (int distance = Stride; distance < span && distance < 32; distance *= 2) {
    value = Op::of(value, shuffle(value, thread ^ distance));
  }
  if (span <= 32) return value;
  T* slots = (T*)shared_memory();
  store(slots + thread, value);
  __syncthreads();
  constexpr int step = Stride > 32 ? Stride : 32;
  const T* first = slots + thread / span * span + thread % Stride;
  value = load(first);
#pragma unroll 8
  for (int other = step; other < span; other += step) value = Op::of(value, load(first + other));
  __syncthreads();
  return value;
}

// The running result of `carry` and the terms of a team of neighbours. `carry` takes in all terms.
template <class Op, int Size, bool Exclusive, class T>
FW_INLINE T scan_team(T term, T& carry) {
  constexpr int width = Size < 32 ? Size : 32;
  const int thread = threadIdx.x;
  const int lane = thread % width;
#pragma unroll
  for (int distance = 1; distance < width; distance *= 2) {
    const T earlier = shuffle(term, thread - distance);
    if (lane >= distance) term = Op::of(earlier, term);
  }
  T before = carry;
  if (Size <= 32) {
    carry = Op::of(carry, shuffle(term, thread - lane + width - 1));
  } else {
    T* totals = (T*)shared_memory() + thread / Size * (Size / width);
    const int warp = thread % Size / 32;
    if (lane == 31) store(totals + warp, term);
    __syncthreads();
    for (int other = 0; other < Size / 32; ++other) {
      if (other == warp) before = carry;
      carry = Op::of(carry, load(totals + other));
    }
    __syncthreads();
  }
  if (!Exclusive) return Op::of(before, term);
  const T previous = shuffle(term, thread - 1);
  return lane == 0 ? before : Op::of(before, previous);
}

// NaN is the largest key.
template <class T>
FW_INLINE bool is_below(T a, T b) {
  return a < b || (a == a && b != b);
}

// One block sorts one line by a bitonic network. Each exchange moves the earlier entry forward, so
// a length that is no power of two needs no padding; positions break ties, so it is stable.
template <bool Descending, int Threads, class T, class Index>
FW_INLINE void sort_line(const T* keys, T* values, int64* positions, Index length, Index stride) {
  for (Index i = threadIdx.x; i < length; i += Threads) {
    store(values + i * stride, load(keys + i * stride));
    store(positions + i * stride, (int64)i);
  }
  for (Index run = 2; run / 2 < length; run *= 2) {
    for (Index mask = run - 1; mask > 0; mask = mask == run - 1 ? run / 4 : mask / 2) {
      __syncthreads();
      for (Index i = threadIdx.x; i < length; i += Threads) {
        if ((i ^ mask) < i || (i ^ mask) >= length) continue;
        const Index near = i * stride;
        const Index far = (i ^ mask) * stride;
        const T a = load(values + near);
        const T b = load(values + far);
        const int64 from_a = load(positions + near);
        const int64 from_b = load(positions + far);
        const bool rises = is_below(widen(a), widen(b));
        const bool falls = is_below(widen(b), widen(a));
        if (rises || falls ? rises != Descending : from_a < from_b) continue;
        store(values + near, b);
        store(values + far, a);
        store(positions + near, from_b);
        store(positions + far, from_a);
      }
    }
  }
}
