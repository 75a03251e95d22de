if(NOT TARGET fusewright_onnx)
  return()
endif()

fusewright_add_test(onnx builder.cpp operators_test.cpp structure_test.cpp files_test.cpp
  export_test.cpp free_extents_test.cpp script_test.cpp
  PLUGINS fwir onnx operators sizing reference)
target_link_libraries(test_onnx PRIVATE fusewright_onnx_parts)
target_compile_definitions(test_onnx PRIVATE ONNX_TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
set_target_properties(test_onnx PROPERTIES UNITY_BUILD ON)

add_executable(onnx_operator_page operator_page.cpp)
target_link_libraries(onnx_operator_page PRIVATE fusewright_onnx_parts)
set_target_properties(onnx_operator_page PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(page ${PROJECT_SOURCE_DIR}/docs/onnx-operators.md)
add_custom_target(update_onnx_operator_page COMMAND onnx_operator_page > ${page})
add_test(NAME onnx.operator_page
  COMMAND sh -c "\"$0\" | diff -u \"$1\" -" $<TARGET_FILE:onnx_operator_page> ${page})
