fusewright_add_test(lowering algebra_test.cpp steps_test.cpp PLUGINS fwir)
target_link_libraries(test_lowering PRIVATE fusewright_lowering)
target_compile_definitions(test_lowering PRIVATE
  LOWERING_DIR="${PROJECT_SOURCE_DIR}/plugins/backends/lowering")
