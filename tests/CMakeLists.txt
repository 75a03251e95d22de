find_package(GTest REQUIRED)

set(FUSEWRIGHT_TEST_PLUGIN_DIR ${CMAKE_CURRENT_BINARY_DIR}/plugins)
file(MAKE_DIRECTORY ${FUSEWRIGHT_TEST_PLUGIN_DIR})

# fusewright_add_test(NAME SOURCE... [PLUGINS PLUGIN...]) builds the GoogleTest program test_NAME.
function(fusewright_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" PLUGINS)
  set(target test_${name})
  add_executable(${target} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${target} PRIVATE fusewright_test_support GTest::gtest_main)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  # A test takes longer to optimise than to run.
  target_compile_options(${target} PRIVATE -O0)
  foreach(plugin ${arg_PLUGINS})
    if(TARGET fusewright_${plugin})
      add_dependencies(${target} fusewright_${plugin})
    endif()
  endforeach()
  add_test(NAME ${name} COMMAND ${target})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT FUSEWRIGHT_CACHE_DIR=)
endfunction()

# fusewright_add_test_plugin(NAME SOURCE...) builds a plugin that only tests can see.
function(fusewright_add_test_plugin name)
  fusewright_add_plugin(${name} ${ARGN})
  set_target_properties(fusewright_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${FUSEWRIGHT_TEST_PLUGIN_DIR})
endfunction()

# Each folder holds the tests of one part, and builds one program.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

# Each folder of cases/ holds the .fwir tests of one plugin.
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cases
  cases/*)
foreach(folder ${folders})
  fusewright_add_cases(cases.${folder} cases/${folder} PLUGIN_PATH ${FUSEWRIGHT_TEST_PLUGIN_DIR})
endforeach()
