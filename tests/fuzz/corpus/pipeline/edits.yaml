---
extends: cpu
backend: reference
insert: [{pass: dead_code, after: cluster}]
remove: [cse]
replace: {simplify: axis_normalizer}
