add_executable(test_property
  graphs.cpp main.cpp oracle.cpp pipelines.cpp pool.cpp random.cpp shrink.cpp sizes.cpp trial.cpp)
target_link_libraries(test_property PRIVATE Fusewright::fusewright)
target_compile_options(test_property PRIVATE -O2)
set_target_properties(test_property PROPERTIES
  UNITY_BUILD ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
foreach(plugin fwir reference cpu expander simplify cluster splitter atomic_clean)
  if(TARGET fusewright_${plugin})
    add_dependencies(test_property fusewright_${plugin})
  endif()
endforeach()

add_test(NAME property.reference COMMAND test_property --backend reference --count 300)
if(TARGET fusewright_cpu)
  add_test(NAME property.cpu COMMAND test_property --backend cpu --seed 1000 --count 150)
  add_test(NAME property.free_extents COMMAND test_property --backend cpu --extents free --count 100)
endif()

# The test must find a planted fault, and shrink it to that one node.
add_test(NAME property.finds_a_fault COMMAND test_property --backend reference --plant-fault Sub)
set_tests_properties(property.finds_a_fault PROPERTIES PASS_REGULAR_EXPRESSION
  "passes: .planted_fault: {op: Sub}.\nfwir 1\nlabels [^\n]*\n(input [^\n]*\n)+[^\n]* = Sub[^\n]*\noutput [^\n]*\n\n")
