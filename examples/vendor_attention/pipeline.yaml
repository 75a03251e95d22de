extends: cpu
plugins: [attention.rules]
insert:
  - before: expander
    pass: {rewrite: {files: [attention.rules], allow: [attention]}}
