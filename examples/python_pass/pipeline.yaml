extends: cpu
insert:
  - {pass: {hoist_scale: {least_gain: 4}}, before: cluster}
