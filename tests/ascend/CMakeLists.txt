fusewright_add_test(ascend operators_test.cpp simulator_test.cpp
  PLUGINS ascend ascend_fusion operators reference)
set_target_properties(test_ascend PROPERTIES UNITY_BUILD ON)

set(example ${PROJECT_SOURCE_DIR}/examples/ascend_pattern)
fusewright_add_test_plugin(gate_pattern ${example}/gate_pattern.cpp)
fusewright_add_cases(ascend.example ${example}/tests PLUGIN_PATH ${FUSEWRIGHT_TEST_PLUGIN_DIR})
