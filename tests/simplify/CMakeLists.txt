fusewright_add_test(simplify rules_test.cpp passes_test.cpp formula.cpp PLUGINS simplify reference)
set_target_properties(test_simplify PROPERTIES UNITY_BUILD ON)
