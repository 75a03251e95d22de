backend: pointwise
fallback: cpu
plugins: [build/libfusewright_pointwise.so]
passes: [expander, simplify, cse, cluster, splitter]
