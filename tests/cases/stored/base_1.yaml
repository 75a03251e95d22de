# Every key of a pipeline that stands alone.
backend: {name: cpu, threads: 2, isa: native, winograd: false}
fallback: reference
fast_math: false
deterministic: true
plugins: []
passes:
  - expander
  - complex_expander
  - repeat: {passes: [simplify, cse], max: 4}
  - cluster
  - shape_ops_splitter
  - splitter: {stitch: true}
  - atomic_clean
  - stitch_atomic_clean
  - parallel_fusion
