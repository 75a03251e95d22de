add_test(NAME abi COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:fusewright>
  -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
add_test(NAME abi.run_paths COMMAND ${CMAKE_COMMAND} -DREADELF=${CMAKE_READELF}
  -DBUILD=${PROJECT_BINARY_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_run_paths.cmake)

# released/ has the headers of release 0.1.0, and is never edited. What is built against them is
# what its users have built.
function(use_released_headers target)
  target_include_directories(${target} BEFORE PRIVATE released)
  target_compile_options(${target} PRIVATE -O0)
endfunction()

set(FUSEWRIGHT_PLUGIN_DIR ${CMAKE_CURRENT_BINARY_DIR}/plugins)
set(examples ${PROJECT_SOURCE_DIR}/examples)
set(released_plugins)
foreach(source baking.cpp ${examples}/pass/hoist_scale.cpp ${examples}/pass_c/doubling.c
    ${examples}/backend/pointwise.cpp ${examples}/operator/operators.cpp
    ${examples}/ascend_pattern/gate_pattern.cpp)
  get_filename_component(name ${source} NAME_WE)
  fusewright_add_plugin(released_${name} ${source})
  use_released_headers(fusewright_released_${name})
  list(APPEND released_plugins released_${name})
endforeach()
foreach(example pass pass_c backend ascend_pattern)
  fusewright_add_cases(abi.${example} ${examples}/${example}/tests
    PLUGIN_PATH ${FUSEWRIGHT_PLUGIN_DIR})
endforeach()

add_executable(released_embed ${examples}/embed/embed.cpp)
target_link_libraries(released_embed PRIVATE Fusewright::fusewright)
set_target_properties(released_embed PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
use_released_headers(released_embed)
add_test(NAME abi.embed COMMAND released_embed ${examples}/transformer_block.fwir)
set_tests_properties(abi.embed PROPERTIES PASS_REGULAR_EXPRESSION "starts with 328963")

fusewright_add_test(released changing_shapes_test.cpp
  PLUGINS ${released_plugins} cpu reference fwir expander simplify cluster splitter)
target_compile_definitions(test_released PRIVATE RELEASED_PLUGIN_DIR="${FUSEWRIGHT_PLUGIN_DIR}")
