// The numbers that steer the CPU's schedules. They change speed and rounding, and no more.
//
// They are estimates, each with its reason. What has been measured is the set as a whole, on the
// machines and the workloads of docs/benchmarks.md.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fusewright::cpu {

constexpr int64_t cache_line = 64;

// Speeds, for prices. Only their proportions matter: they rank plans, and promise no time.
constexpr double cycles_per_second = 3e9;
constexpr double bytes_per_second = 30e9;
constexpr double launch_seconds = 1e-6;
constexpr double barrier_seconds = 0.5e-6;
constexpr double instructions_per_cycle = 2.5;
// To pass a value from one phase to the next, in operations on elements.
constexpr double passing_cost_per_byte = 8;
constexpr double passing_cost_per_buffer = 50000;

// Tasks and threads.
// Less work than this, in vector instructions, is done sooner than other cores can be told of it.
constexpr double min_parallel_work = 16000;
// Elements in a task of one stage, and in one of several stages, which must stay in the L1 cache.
constexpr int64_t lone_task_elements = 4096;
constexpr int64_t stitched_task_elements = 1024;
constexpr int64_t transposed_tile = 128;
constexpr int64_t chunks_per_core = 16;
constexpr size_t max_joined_stages = 16;
constexpr int64_t min_split_elements = 32 << 10;
// A symbolic reduction with too few results for the cores stays on one of them up to this size.
constexpr int64_t max_unsplit_elements = 1 << 20;
// Symbolic rows with more work than this in each are stitched only if there are enough of them now.
constexpr double max_light_row_work = 16 * min_parallel_work;

// Up to this stride, one wide load and a shuffle beat a load for each lane.
constexpr int64_t max_shuffled_stride = 4;

// Accuracy. Rounding errors grow with the terms that one accumulator takes.
constexpr int64_t max_partial_terms = 1024;
// A float32 sum of more terms than this in one lane runs in float64.
constexpr int64_t max_float32_terms = 4096;
// A symbolic one that is typically half that or less stays in float32 up to this length.
constexpr int64_t max_symbolic_float32_terms = 16384;

// Products.
constexpr int64_t max_block_n = 128;
constexpr int64_t max_block_m = 256;
// Two units, each with a multiply-add of four cycles.
constexpr int64_t sums_in_flight = 8;
// A narrower tile for the last panel is more code, so it must spare this share of the columns.
constexpr int64_t max_columns_for_each_spared = 20;
constexpr int64_t max_vectors_in_threes = 16;
// Packing pays only if several register tiles read each panel.
constexpr int64_t max_rows_without_packing = 12;
// A matrix with rows this long that is not packed is read in a few long streams at once.
constexpr int64_t min_streamed_row_bytes = 2048;
constexpr int64_t streamed_rows = 8;
constexpr int64_t max_streamed_block_n = 2048;
constexpr int64_t max_streamed_row = 8192;  // If that is the whole result.
// From this many elements, a transposed result is left to a stage of its own.
constexpr int64_t min_transposed_epilogue = 16 << 10;
// Copying the left operand pays only if several panels read the copy.
constexpr int64_t min_columns_for_copying = 72;
constexpr int64_t min_far_step_bytes = 256;
// Each block of a product with narrow weights copies its rows, so blocks are wider.
constexpr int64_t max_narrow_block_n = 512;
constexpr int64_t max_narrow_block_m = 96;
// Up to this many rows widen their weights in registers. More share so many rows of a panel.
constexpr int64_t max_rows_unpacked_in_registers = 4;
constexpr int64_t max_unpacked_rows = 128;
// With fewer rows, it does not pay to pack an input in pairs of bfloat16.
constexpr int64_t min_rows_for_pairs = 8;
// Float32 weights are kept in 16 bits, if that loses nothing, from this size up and for these rows.
constexpr int64_t min_halved_elements = 1 << 16;
constexpr int64_t max_rows_for_halving = 128;
// With fewer channels, a padded copy of an image costs less than testing each window.
constexpr int64_t min_channels_read_in_place = 16;
// With fewer channels, bytes are padded beforehand, so that a window's row is one run.
constexpr int64_t min_padded_channels = 64;
// How far ahead of itself a lone tile fetches its weights, in bytes.
constexpr int64_t weights_distance = 2048;
// A matrix of up to this size that one tile reads is likely in the L2 cache, as in a recurrence.
constexpr int64_t max_unfetched_matrix_bytes = 512 << 10;
// A lower tile waits for its loads, and a prefetch takes as much of its time as one of them.
constexpr int64_t min_rows_for_fetching_all = 4;
// Fetching a product's right operand takes about as long as multiplying it by so many rows.
constexpr int64_t rows_for_fetching = 3;
// With fewer channels Winograd's transforms cost more than they save.
constexpr int64_t min_winograd_channels = 16;
constexpr int64_t min_integer_winograd_channels = 32;
// A shorter band of tiles, or one with larger weights, would wait for them.
constexpr int64_t min_band_tiles = 12;
constexpr int64_t max_band_weight_bytes = 5 << 20;
// To store an element in one phase and load it in the next, with the barrier between them.
constexpr double cycles_to_pass_an_element = 1.5;
// For one core, which shares the memory with others.
constexpr double weights_per_cycle = 1;
constexpr double cycles_per_transformed_vector = 5;
constexpr double cycles_per_transformed_integers = 7;
// Multiply-adds of integers without VNNI, for each of float32. Intel's do fewer, and AMD's more.
constexpr double speed_of_shorts = 1.3;
constexpr double speed_of_small_bytes = 1.6;

// Direct convolutions.
// Narrower products waste most of a tile.
constexpr int64_t min_product_columns = 4;
// A product's tiles leave their registers after each run of neighbouring terms.
constexpr int64_t min_product_run = 32;
constexpr int64_t max_direct_group_inputs = 16;
// The weights of so many stay in the L1 cache.
constexpr int64_t max_guarded_inputs = 64;
constexpr int64_t crowding_stride = 512;  // In bytes.

// Unroll and jam.
constexpr int64_t min_jammed_iterations = 1024;
constexpr int max_copies = 14;
constexpr int64_t max_interleaved = 8;
constexpr int gather_copies = 8;
constexpr int64_t max_unrolled_steps = 13;
// In multiply-adds of one vector. The time to compile grows with it.
constexpr int64_t max_jammed_size = 64;
constexpr double multiply_add_latency = 4;
constexpr double outer_handicap = 0.1;     // For each loop inside the jammed one.
constexpr double unjammed_handicap = 1.5;  // For a loop that is shorter than its jam.
constexpr int64_t min_channels_to_go_by = 512;
constexpr int64_t min_taps_by_channels = 25;
// The lines of so many rows and pixels stay in the L1 cache.
constexpr int64_t max_rows_by_channels = 12;
constexpr int64_t max_pixels_by_channels = 32;
// A row of results that a task passes on should stay in the L2 cache.
constexpr int64_t max_whole_elements = 32 << 10;

// Attention. A task's queries, a block's scores and the sums stay in the L1 cache.
constexpr int64_t attention_row_vectors = 3;
constexpr int64_t attention_keys = 64;
constexpr int64_t attention_keys_for_few_rows = 128;
constexpr int64_t max_shared_attention_rows = 16;
constexpr int64_t attention_work_for_each_score = 24;  // In multiply-adds.

// Epilogues in registers. Each is more code, which a small result would not repay.
constexpr int max_cost_in_registers = 16;
constexpr int64_t min_results_for_finishing = 16 << 10;

// A lookup takes 48 instructions for 16 or 32 bytes.
constexpr int min_tabulated_cost = 36;
constexpr int64_t min_tabulated_elements = 4096;

// Loop fission. What the loops pass on stays in the L1 cache.
constexpr int64_t strip_elements = 256;
// In instructions for one vector. A loop has room for one maths function and little else.
constexpr int function_cost = 18;
constexpr int max_fissioned_cost = 20;
constexpr int min_fissioned_cost = 3;
constexpr size_t max_kept_values = 16;
constexpr int64_t min_fissioned_iterations = 4096;

// Memory hints.
// Fewer cores than this are limited by their own buffers, and not by the memory's bandwidth.
constexpr int min_cores_to_fill_memory = 8;
constexpr int max_streams = 2;  // In one loop. More of them wait for write-combining buffers.
constexpr size_t max_fetched_streams = 3;           // Of one epilogue.
constexpr int64_t max_fetched_for_each_result = 4;  // In elements, as at a stride of 2.
constexpr int64_t prefetch_distance = 2048;         // In bytes.

}  // namespace fusewright::cpu
