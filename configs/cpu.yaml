# The default pipeline: fuse as far as it pays, and generate vectorised kernels for this processor.
backend: cpu
passes:
  - expander
  - complex_expander
  - integer_products
  - repeat: {passes: [simplify, cse], max: 4}
  - sibling_products
  - cluster
  - shape_ops_splitter
  - splitter: {attention: true}
  - atomic_clean
  - stitch_atomic_clean
  - parallel_fusion
