fusewright_add_test(rewrite checker_test.cpp matcher_test.cpp parser_test.cpp pass_test.cpp
  PLUGINS rewrite reference operators expander cluster splitter)
set_target_properties(test_rewrite PROPERTIES UNITY_BUILD ON)

add_test(NAME rules.simplify
  COMMAND fusewright_cli check-rules ${PROJECT_SOURCE_DIR}/plugins/simplify/identities.rules)
add_test(NAME rules.example
  COMMAND fusewright_cli check-rules ${PROJECT_SOURCE_DIR}/examples/rewrite/pipeline.yaml)
