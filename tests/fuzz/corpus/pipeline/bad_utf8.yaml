backend: {name: reference}
fallback: reference
fast_math: false
deterministic: true
passes:
  - expander: {disable_ops: [Softmax, "ÿÿÿÿ"]}
  - repeat: {passes: [simplify, cse], max: 4}  # bfloat16'}
