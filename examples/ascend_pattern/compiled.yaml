# A pattern as a pass of its own, on the simulated Ascend.
extends: ascend-reference
plugins: [build/libfusewright_gate_pattern.so]
insert:
  - {pass: gate_pattern, after: operator_kernels}
