extends: cpu
plugins: [build/libfusewright_hoist_scale.so]
insert:
  - {pass: hoist_scale, before: cluster}
