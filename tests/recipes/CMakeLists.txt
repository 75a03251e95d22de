fusewright_add_test(recipes
  external_test.cpp formula_test.cpp gradient_test.cpp kernel_json_test.cpp numerics_test.cpp
  PLUGINS expander fwir kernel_json operators reference)
target_compile_definitions(test_recipes PRIVATE
  EXAMPLE_FOLDER="${PROJECT_SOURCE_DIR}/examples/external_recipe")
set_target_properties(test_recipes PROPERTIES UNITY_BUILD ON)

add_test(NAME recipes.reference_page
  COMMAND sh -c "scripts/operator_reference \"$0\" | diff -u docs/operator-reference.md -"
    $<TARGET_FILE:fusewright_cli>
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
