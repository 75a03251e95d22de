// Attention whose scores never leave the chip. Keys come a tile at a time, and what has been summed is
// scaled down whenever a row's largest score grows.

FW_INLINE float minus_infinity() { return bit_cast<float>(0xFF800000U); }
// What is taken from a row's scores. With no key so far, the largest would give NaN.
FW_INLINE float base_of(float peak) { return peak == minus_infinity() ? 0 : peak; }
FW_INLINE float weight_of(float score, float base) { return quick_exp2((score - base) * 1.44269504f); }

enum EmptyRows { GiveNaN, GiveZero, GiveZeroIfNaN };

// Unfinished rows in shared memory: `Width` sums, then the largest score and the total of the weights.
template <int Rows, int Width, int Threads>
struct ParkedRows {
  static constexpr int pitch = Width + 8;
  FW_INLINE float* parked(int row) { return (float*)shared_memory() + row * pitch; }

  template <int N, EmptyRows Empty>
  FW_INLINE Lanes<float, N> results(int row, int column) {
    const float total = load(parked(row) + Width + 1);
    const bool is_zero = (Empty != GiveNaN && total == 0) || (Empty == GiveZeroIfNaN && total != total);
    const float share = 1 / total;
    Lanes<float, N> all = load_lanes<N>(parked(row) + column);
#pragma unroll
    for (int i = 0; i < N; ++i) all.at[i] = is_zero ? 0 : all.at[i] * share;
    return all;
  }

  // Where blocks share the keys. True in the one that then has the first `rows` rows whole.
  FW_INLINE bool join_parts(float* partials, uint32* counters, int tile, int parts, int part, int rows) {
    if (parts == 1) return true;
    constexpr int cells = Rows * pitch;
    partials += tile * parts * cells;
    for (int cell = threadIdx.x; cell < rows * pitch; cell += Threads) {
      if (cell % pitch < Width + 2) store(partials + part * cells + cell, load(parked(0) + cell));
    }
    if (!is_last_part(counters + tile, parts)) return false;
    for (int cell = threadIdx.x; cell < rows * pitch; cell += Threads) {
      if (cell % pitch >= Width + 2) continue;
      const float* peaks = partials + cell / pitch * pitch + Width;
      float peak = minus_infinity();
      for (int from = 0; from < parts; ++from) peak = maximum(peak, load(peaks + from * cells));
      float sum = 0;
      for (int from = 0; from < parts; ++from) {
        sum += weight_of(load(peaks + from * cells), base_of(peak)) * load(partials + from * cells + cell);
      }
      store(parked(0) + cell, cell % pitch == Width ? peak : sum);
    }
    __syncthreads();  // After joining.
    return true;
  }
};

#ifdef FW_HAS_TENSOR_CORES
// Each warp takes 16 queries. `Depth` and `Width` are the sizes of tiles, of which the first
// `UsedDepth` and `UsedWidth`, multiples of 16, hold anything but zeros.
template <class T, int Threads, int Depth, int UsedDepth, int Width, int UsedWidth, bool QueriesAreAcross>
struct AttentionTile : ParkedRows<Threads / 2, Width, Threads> {
  static constexpr int keys = 64;
  typedef OperandTile<T, Threads / 2, Depth, QueriesAreAcross> Queries;
  typedef OperandTile<T, keys, Depth, false> Keys;
  typedef OperandTile<T, Width, keys, true> Values;
  typedef float Scores[keys / 8][4];
  typedef float Sums[UsedWidth / 8][4];

  FW_INLINE char* stage(int which) { return shared_memory() + Queries::bytes + which * (Keys::bytes + Values::bytes); }

  // Four neighbouring lanes share a row of the result of an mma.
  template <class Op>
  FW_INLINE float over_row(float x) {
    x = Op::of(x, shuffle(x, threadIdx.x ^ 1));
    return Op::of(x, shuffle(x, threadIdx.x ^ 2));
  }

  FW_INLINE void find_dots(Scores& dots, const char* key_tile) {
#pragma unroll
    for (int deep = 0; deep < UsedDepth; deep += 16) {
      uint32 left[4];
      Queries::template read<true>(left, shared_memory(), threadIdx.x / 32 * 16, deep);
#pragma unroll
      for (int j = 0; j < keys / 8; j += 2) {
        uint32 right[4];
        Keys::template read<false>(right, key_tile, j * 8, deep);
        multiply_add(T(), dots[j], left, right);
        multiply_add(T(), dots[j + 1], left, right + 2);
      }
    }
  }

  // Two results of mma, side by side, are laid out as one left operand.
  FW_INLINE void add_values(Sums& sums, const Scores& weights, const char* value_tile) {
#pragma unroll
    for (int key = 0; key < keys; key += 16) {
      uint32 left[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = weights[key / 8 + i / 2] + i % 2 * 2;
        left[i] = pair_of(T(), pair[0], pair[1]);
      }
#pragma unroll
      for (int j = 0; j < UsedWidth / 8; j += 2) {
        uint32 right[4];
        Values::template read<false>(right, value_tile, j * 8, key);
        multiply_add(T(), sums[j], left, right);
        multiply_add(T(), sums[j + 1], left, right + 2);
      }
    }
  }

  // The queries are in their tile, or on their way. fill(step, key_tile, value_tile) runs a step ahead.
  // score(row, key, dots) is -infinity past the last key.
  template <class Index, class Fill, class Score>
  FW_INLINE void attend(Index first, Index end, Fill fill, Score score) {
    const int own_row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, own_column = threadIdx.x % 4 * 2;
    Sums sums = {};
    float peaks[2] = {minus_infinity(), minus_infinity()}, totals[2] = {};
#pragma unroll 1
    for (Index step = first - 1; step < end; ++step) {
      if (step >= first) {
        wait_for_copies<0>();
        __syncthreads();  // Between steps.
      }
      if (step + 1 < end) fill(step + 1, stage((step + 1) & 1), stage((step + 1) & 1) + Keys::bytes);
      commit_copies();
      if (step < first) continue;
      Scores scores = {};
      find_dots(scores, stage(step & 1));
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        float peak = peaks[r];
#pragma unroll
        for (int i = 0; i < keys / 4; ++i) {
          float& x = scores[i / 2][r * 2 + i % 2];
          x = score(own_row + r * 8, step * keys + own_column + i / 2 * 8 + i % 2, x);
          peak = maximum(peak, x);
        }
        peak = over_row<Max>(peak);
        const float shrink = weight_of(peaks[r], base_of(peak));
        peaks[r] = peak;
        totals[r] *= shrink;
#pragma unroll
        for (int i = 0; i < UsedWidth / 4; ++i) sums[i / 2][r * 2 + i % 2] *= shrink;
#pragma unroll
        for (int i = 0; i < keys / 4; ++i) {
          float& x = scores[i / 2][r * 2 + i % 2];
          x = weight_of(x, base_of(peak));
          totals[r] += x;
        }
      }
      add_values(sums, scores, stage(step & 1) + Keys::bytes);
    }
    commit_copies();  // A part may have no key, and its queries must still land.
    wait_for_copies<0>();
    __syncthreads();  // Before parking.
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float* row = AttentionTile::parked(own_row + r * 8);
      const float total = over_row<Add>(totals[r]);
      if (own_column == 0) store_lanes(row + Width, Lanes<float, 2>{peaks[r], total});
#pragma unroll
      for (int j = 0; j < UsedWidth / 8; ++j) {
        store_lanes(row + j * 8 + own_column, Lanes<float, 2>{sums[j][r * 2], sums[j][r * 2 + 1]});
      }
    }
    __syncthreads();  // After parking.
  }
};
#endif

// A block takes one query, in float32. Each thread scores one key of a step, and then sums one column
// of the values over some of those keys.
template <int Threads, int Width>
struct AttentionRow : ParkedRows<1, Width, Threads> {
  static constexpr int keys = Threads;
  // Reductions use the start of shared memory.
  FW_INLINE float* weights() { return (float*)shared_memory() + 2 * Threads; }
  FW_INLINE float* query() { return weights() + Threads; }

  // The query is in its place. score(key) and value(key, column) are -infinity and 0 past the end.
  template <class Index, class Score, class Value>
  FW_INLINE void attend(Index first, Index end, Score score, Value value) {
    const int thread = threadIdx.x;
    float peak = minus_infinity(), total = 0, sum = 0;
    __syncthreads();  // After the query.
    for (Index step = first; step < end; ++step) {
      const float own = score(step * keys + thread);
      const float higher = maximum(peak, reduce_team<Max, Threads, 1>(own));
      const float shrink = expf(peak - base_of(higher)), weight = expf(own - base_of(higher));
      peak = higher;
      total = total * shrink + weight;
      sum *= shrink;
      store(weights() + thread, weight);
      __syncthreads();  // After the weights.
#pragma unroll 8
      for (int key = thread / Width; key < keys; key += Threads / Width) {
        sum = fmaf(load(weights() + key), value(step * keys + key, thread % Width), sum);
      }
    }
    total = reduce_team<Add, Threads, 1>(total);
    sum = reduce_team<Add, Threads / Width, Width>(sum);
    if (thread < Width) store(AttentionRow::parked(0) + thread, sum);
    if (thread == 0) store_lanes(AttentionRow::parked(0) + Width, Lanes<float, 2>{peak, total});
    __syncthreads();  // After parking.
  }
};
