backend: {name: reference}
fallback: reference
fast_math: false
deterministic: true
passes:
  - expander: {disable_ops: [Softmax, "Gelu"]}
  - repeat: {passes: [simplify, cse], max: 4}  # A comment.
  - cluster
  - splitter:
      stitch: true
  - low_precision: {dtype: 'bfloat16'}
