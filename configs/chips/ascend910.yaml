# Ascend 910, as the simulator sees it. Sizes are for one core.
cores: 32
ub_bytes: 262144
l1_bytes: 1048576
alignment: 32
vector_bytes: 256
cube_multiply_adds: 4096      # Of float16, in one cycle.
float16_only: [cube, max_min_reduction]
clock_hz: 1.0e+9              # Derived from the published peak of 256 TFLOPS.
bytes_per_second: 1.2e+12     # UNCONFIRMED: a placeholder.
launch_seconds: 2.0e-6        # UNCONFIRMED: a placeholder.
