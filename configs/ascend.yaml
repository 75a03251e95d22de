# The least global-memory traffic on the simulated Ascend. No device is used.
backend: {name: ascend, chip: ascend910}
passes:
  - expander
  - complex_expander
  - repeat: {passes: [simplify, cse], max: 4}
  - cluster: {level: 1}     # The splitter seeks time, so contractions are left to ub_grow.
  - shape_ops_splitter
  - splitter
  - ub_pattern_fusion       # Fuses what patterns inserted before it have labelled.
  - ub_grow
  - atomic_clean
