# The plain interpreter: no pass, no fusion, one primitive at a time.
backend: reference
passes: []
