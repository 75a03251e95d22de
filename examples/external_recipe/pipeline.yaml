extends: cpu
insert:
  - {pass: {expander: {external: ./recipes.py}}, before: expander}
