# With no fusion pass, each primitive is a kernel of its own.
backend: cpu
passes: [expander, simplify, cse]
