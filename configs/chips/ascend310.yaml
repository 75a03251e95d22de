# Ascend 310, as the simulator sees it. Sizes are for one core.
cores: 2
ub_bytes: 253952
l1_bytes: 1048576
alignment: 32
vector_bytes: 256
cube_multiply_adds: 4096      # Of float16, in one cycle.
float16_only: [cube, max_min_reduction, exp_log_compare]
clock_hz: 0.5e+9              # Derived from the published peak of 8 TFLOPS.
bytes_per_second: 51.2e+9     # UNCONFIRMED: a placeholder.
launch_seconds: 2.0e-6        # UNCONFIRMED: a placeholder.
