if(NOT TARGET fusewright_python)
  # Shown as "not run", beside the notice that says why there is no module.
  add_test(NAME python COMMAND false)
  set_tests_properties(python PROPERTIES DISABLED ON)
  return()
endif()

get_target_property(python fusewright_python INTERPRETER)

function(add_pytest name)
  add_test(NAME ${name} COMMAND ${python} -m pytest -q ${ARGN}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endfunction()

add_pytest(python tests/python --ignore tests/python/torch_backend)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/torch_backend)
  add_pytest(python.torch tests/python/torch_backend)
  set_tests_properties(python.torch PROPERTIES
    SKIP_REGULAR_EXPRESSION "\nSKIPPED [^\n]*PyTorch is not installed")
endif()

# CTest hides the output of a test that it skips, so the reason is repeated at its end.
set(note ${CMAKE_CURRENT_SOURCE_DIR}/conftest.py)
file(WRITE ${PROJECT_BINARY_DIR}/CTestCustom.cmake
  "set(CTEST_CUSTOM_POST_TEST \"\\\"${python}\\\" \\\"${note}\\\"\")\n")
