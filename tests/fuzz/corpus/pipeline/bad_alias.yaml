backend: &a [*a]
passes: |
  text
