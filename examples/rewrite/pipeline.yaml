extends: cpu
insert:
  - before: cluster
    pass:
      rewrite:
        rules: "rule sigmoid: 1 / (1 + Exp(-x)) -> Sigmoid(x) inexact"
        allow: [sigmoid]
