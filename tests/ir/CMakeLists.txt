fusewright_add_test(ir
  extents_test.cpp graph_test.cpp groups_test.cpp primitives_test.cpp tensor_test.cpp text_test.cpp
  PLUGINS fwir reference)
set_target_properties(test_ir PROPERTIES UNITY_BUILD ON)
set_source_files_properties(extents_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(test_ir PRIVATE
  PRIMITIVE_CASES="${CMAKE_CURRENT_SOURCE_DIR}/primitives.txt")
target_link_libraries(test_ir PRIVATE GTest::gmock)
