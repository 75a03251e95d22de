// The numbers that steer the CUDA schedules. They change speed and rounding, and never what is
// computed. One that names no measurement is reasoned from NVIDIA's published figures. The
// measurements are the H200's kernel times in docs/devices.md, over its 132 multiprocessors.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fusewright::cuda {

// Speeds, for prices. Only their proportions matter: they rank plans. They are near an H100's.
constexpr double bytes_per_second = 3e12;
constexpr double launch_seconds = 2.5e-6;
constexpr double barrier_seconds = 1.5e-6;
constexpr double instructions_per_multiprocessor_second = 2e11;
// One step of a thread's loop, with a few loads in flight.
constexpr double step_seconds = 0.1e-6;
// Measured: float16 ResNet-50 at batch 32, then all `tiled matmul`, did 262 GFLOP in 11,930 us.
constexpr double plain_flops_per_multiprocessor_second = 1.7e11;
// Measured, in float32: BERT-base has the launches of two MiniLMs, and did 16.6 GFLOP more than
// those in 461 us more.
constexpr double library_flops_per_multiprocessor_second = 2.7e11;
// By mma, in a half type.
constexpr double tensor_flops_per_multiprocessor_second = 2.7e12;
// To pass a value from one phase to the next, in operations on elements.
constexpr double passing_cost_per_byte = 8;
constexpr double passing_cost_per_buffer = 50000;

// Stitching and rows.
// One block gets through this many elements in about the time of a launch.
constexpr int64_t small_work = 32 << 10;
// Loads in flight for each thread, when there is work to spare.
constexpr int64_t steps_a_thread = 4;
// Fewer neighbours than this waste part of each cache line.
constexpr int64_t min_neighbours = 8;
constexpr int64_t min_split_elements = 32 << 10;
constexpr int64_t blocks_a_multiprocessor = 4;
constexpr int64_t max_unrolled_steps = 8;
// In a shorter row that is not aligned, the head and the tail cost what the vectors save.
constexpr int64_t min_ragged_row = 512;
// Stitched rows up to this length stay in registers or shared memory, and give up vectors for that.
constexpr int64_t max_row_on_chip = 12 << 10;
// Longer bodies hide the latency of their loads without being repeated.
constexpr size_t max_exprs_to_unroll = 24;
// Four copies of a dearer body spill registers.
constexpr int max_cost_to_unroll_fully = 40;

// Tiles.
constexpr int64_t min_transposed_extent = 16;
constexpr int max_thread_tile = 4;
// Below this many multiply-adds, a fused epilogue saves more than the library's speed.
constexpr double min_library_work = 1 << 24;

constexpr int max_tensor_tile = 128;
constexpr int64_t min_planned_symbolic_size = 256;
constexpr int64_t min_depth_to_split = 2048;
constexpr int64_t min_depth_a_part = 512;
constexpr int64_t min_keys_a_part = 256;
constexpr int64_t max_depth_parts = 16;
// With tensor cores, a quarter of this.
constexpr int64_t max_few_rows = 8;

// Accuracy.
// A float32 sum of more terms than this in one thread runs in float64.
constexpr int64_t max_float32_terms = 2048;
// A longer sum of products is added up in blocks of this many.
constexpr int64_t max_product_terms = 2048;

}  // namespace fusewright::cuda
