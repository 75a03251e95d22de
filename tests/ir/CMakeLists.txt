fusewright_add_test(ir
  graph_test.cpp groups_test.cpp primitives_test.cpp tensor_test.cpp text_test.cpp
  PLUGINS fwir reference)
set_target_properties(test_ir PROPERTIES UNITY_BUILD ON)
target_compile_definitions(test_ir PRIVATE
  PRIMITIVE_CASES="${CMAKE_CURRENT_SOURCE_DIR}/primitives.txt")
