# A pattern that needs no compiler, on the simulated Ascend. It comes first, so it has priority.
extends: ascend-reference
insert:
  - pass: {ub_pattern: {chain: "MatMul -> E2 -> E1*0..2 -> Tanh|Sigmoid"}}
    after: operator_kernels
