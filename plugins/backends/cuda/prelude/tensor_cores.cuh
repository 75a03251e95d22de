// Tiles of products on tensor cores, for blocks of eight warps.

// Blocks that share a tile each store their part, and then call this. True in the last to come, which
// may then read all parts. It leaves the counter at zero.
FW_INLINE bool is_last_part(uint32* counter, int parts) {
  __threadfence();
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    is_last = atomicAdd(counter, 1U) == parts - 1;
    if (is_last) atomicAdd(counter, 0U - parts);
    __threadfence();
  }
  return __syncthreads_or(is_last);
}

#if defined(FW_HAS_SM80_INSTRUCTIONS) || defined(FW_EMULATED)
#define FW_HAS_TENSOR_CORES

// A tile of one operand in shared memory: `Size` rows or columns of the result, by `Depth`. Its lines
// run in depth, or across if that is how the operand lies in global memory.
template <class T, int Size, int Depth, bool IsAcross>
struct OperandTile {
  static constexpr int line_bytes = (IsAcross ? Size : Depth) * sizeof(T);
  static constexpr int bytes = Size * Depth * sizeof(T);

  // ldmatrix reads the same 16 bytes of eight lines. So that those lie in different banks, each line
  // has its pieces of 16 bytes in another order.
  FW_INLINE int offset(unsigned line, unsigned byte) {
    constexpr int pieces = line_bytes < 128 ? line_bytes / 16 : 8;
    const unsigned swizzle = line / (8 / pieces) % pieces * 16;
    return line * line_bytes + (byte ^ swizzle);
  }

  FW_INLINE T* at(char* tile, int along, int deep) {
    return (T*)(tile + (IsAcross ? offset(deep, along * sizeof(T)) : offset(along, deep * sizeof(T))));
  }

  // A warp reads 16 values of `along` by 32 bytes of depth: one left operand of mma, or two right ones.
  template <bool IsLeft>
  FW_INLINE void read(uint32 (&to)[4], const char* tile, int along, int deep) {
    const unsigned lane = threadIdx.x % 32;
    const unsigned half_along = IsLeft ? lane / 8 % 2 : lane / 16;
    const unsigned half_deep = IsLeft ? lane / 16 : lane / 8 % 2;
    // Whole groups of eight lines are added last, where they become offsets in the instruction.
    if constexpr (IsAcross) {
      const int own = offset(half_deep * 8 + lane % 8, along * sizeof(T) + half_along * 16);
      load_transposed_matrices(to, tile + own + deep * line_bytes);
    } else {
      const int own = offset(half_along * 8 + lane % 8, deep * sizeof(T) + half_deep * 16);
      load_matrices(to, tile + own + along * line_bytes);
    }
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) to[i] = tf32_of_float(to[i]);
    }
  }
};

FW_INLINE void multiply_add(float16, float (&c)[4], const uint32* a, const uint32* b) { mma_f16(c, a, b); }
FW_INLINE void multiply_add(bfloat16, float (&c)[4], const uint32* a, const uint32* b) { mma_bf16(c, a, b); }
FW_INLINE void multiply_add(float, float (&c)[4], const uint32* a, const uint32* b) { mma_tf32(c, a, b); }

#ifdef FW_EMULATED
FW_INLINE uint32 pair_of_halves(float low, float high) { return half_of_float(low) | half_of_float(high) << 16; }
FW_INLINE uint32 pair_of_bfloats(float low, float high) { return bfloat_of_float(low) | bfloat_of_float(high) << 16; }
#endif
FW_INLINE uint32 pair_of(float16, float low, float high) { return pair_of_halves(low, high); }
FW_INLINE uint32 pair_of(bfloat16, float low, float high) { return pair_of_bfloats(low, high); }

// A block's `Rows` by `Columns` results. Warps that the rows and columns leave over share the depth.
template <class T, int Rows, int Columns, int Depth, int WarpRows, int WarpColumns, int Stages,
          bool SlowIsAcross, bool FastIsAcross>
struct TensorTile {
  typedef OperandTile<T, Rows, Depth, SlowIsAcross> Slow;
  typedef OperandTile<T, Columns, Depth, FastIsAcross> Fast;
  typedef float Sums[WarpRows / 16][WarpColumns / 8][4];
  static constexpr int stage_bytes = Slow::bytes + Fast::bytes;
  static constexpr int slice_depth = 32 / sizeof(T);
  static constexpr int warps_down = Rows / WarpRows, warps_across = Columns / WarpColumns;
  static constexpr int planes = 8 / (warps_down * warps_across);
  static constexpr int pitch = Columns + 8;

  FW_INLINE int first_column() { return threadIdx.x / 32 % warps_across * WarpColumns; }
  FW_INLINE int first_row() { return threadIdx.x / 32 / warps_across % warps_down * WarpRows; }
  FW_INLINE int plane() { return planes == 1 ? 0 : threadIdx.x / 32 / (warps_down * warps_across); }

  FW_INLINE void multiply_stage(Sums& sums, const char* tiles) {
#pragma unroll
    for (int slice = 0; slice < Depth / slice_depth; slice += planes) {
      const int deep = (slice + plane()) * slice_depth;
      uint32 right[WarpColumns / 16][4];
#pragma unroll
      for (int j = 0; j < WarpColumns / 16; ++j) {
        Fast::template read<false>(right[j], tiles + Slow::bytes, first_column() + j * 16, deep);
      }
#pragma unroll
      for (int i = 0; i < WarpRows / 16; ++i) {
        uint32 left[4];
        Slow::template read<true>(left, tiles, first_row() + i * 16, deep);
#pragma unroll
        for (int j = 0; j < WarpColumns / 8; ++j) multiply_add(T(), sums[i][j], left, right[j / 2] + j % 2 * 2);
      }
    }
  }

  // The sums take the place of the operands. Both the pitch and the exchange spread them over the banks.
  FW_INLINE float* parked(int plane, unsigned row, unsigned column) {
    return (float*)shared_memory() + (plane * Rows + row) * pitch + (column ^ (column >> 3 & 4));
  }

  // fill(step, slow_tile, fast_tile) stores the operands of one step, or starts to copy them. It runs
  // `Stages - 1` steps ahead of the multiplications.
  template <class Index, class Fill>
  FW_INLINE void multiply(Index first, Index end, Fill fill) {
    Sums sums = {};
    int filled = 0;
#pragma unroll 1
    for (Index step = first - (Stages - 1); step < end; ++step) {
      if (step >= first) {
        // The barrier says both that this step has arrived, and that the last one has been read.
        wait_for_copies<Stages - 2>();
        __syncthreads();  // Between steps.
      }
      char* tiles = shared_memory() + filled * stage_bytes;
      if (step + (Stages - 1) < end) fill(step + (Stages - 1), tiles, tiles + Slow::bytes);
      commit_copies();  // Even of nothing, so that the waits can count.
      filled = filled == Stages - 1 ? 0 : filled + 1;
      if (step >= first) multiply_stage(sums, shared_memory() + filled * stage_bytes);
    }
    __syncthreads();  // Before parking.
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < WarpRows / 8; ++i) {
#pragma unroll
      for (int j = 0; j < WarpColumns / 8; ++j) {
        const float* pair = sums[i / 2][j] + i % 2 * 2;
        store_lanes(parked(plane(), first_row() + i * 8 + lane / 4, first_column() + j * 8 + lane % 4 * 2),
                    Lanes<float, 2>{pair[0], pair[1]});
      }
    }
    __syncthreads();  // After parking.
  }

  // `N` neighbouring results, after `multiply`.
  template <int N>
  FW_INLINE Lanes<float, N> results(int row, int column) {
    constexpr int piece = N < 4 ? N : 4;
    Lanes<float, N> all;
#pragma unroll
    for (int first = 0; first < N; first += piece) {
#pragma unroll
      for (int from = 0; from < planes; ++from) {
        const auto some = load_lanes<piece>(parked(from, row, column + first));
#pragma unroll
        for (int i = 0; i < piece; ++i) all.at[first + i] = from == 0 ? some.at[i] : all.at[first + i] + some.at[i];
      }
    }
    return all;
  }

  // Where blocks share the depth. True in the one that then has the whole results, which it adds up in
  // a fixed order.
  FW_INLINE bool join_parts(float* partials, uint32* counters, int tile, int parts, int part) {
    if (parts == 1) return true;
    constexpr int cells = Rows * Columns;
    partials += tile * parts * cells;
    for (int cell = threadIdx.x * 4; cell < cells; cell += 1024) {
      store_lanes(partials + part * cells + cell, results<4>(cell / Columns, cell % Columns));
    }
    if (!is_last_part(counters + tile, parts)) return false;
    for (int cell = threadIdx.x * 4; cell < cells; cell += 1024) {
      Lanes<float, 4> total = {};
#pragma unroll
      for (int to = 1; to < planes; ++to) store_lanes(parked(to, cell / Columns, cell % Columns), total);
#pragma unroll 4
      for (int from = 0; from < parts; ++from) {
        const auto some = load_lanes<4>(partials + from * cells + cell);
#pragma unroll
        for (int i = 0; i < 4; ++i) total.at[i] += some.at[i];
      }
      store_lanes(parked(0, cell / Columns, cell % Columns), total);
    }
    __syncthreads();  // After joining.
    return true;
  }
};
#endif
