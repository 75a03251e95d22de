# Every way to edit a pipeline.
extends: ./base_1.yaml
fallback: null
insert:
  - {pass: dead_code, after: expander}
  - {pass: axis_normalizer, before: cluster}
remove: [parallel_fusion]
replace: {complex_expander: dead_code}
