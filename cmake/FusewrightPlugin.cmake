# fusewright_add_plugin(NAME SOURCE... [NO_MANIFEST]) builds libfusewright_NAME.so as the target
# fusewright_NAME, in FUSEWRIGHT_PLUGIN_DIR if that is set. The manifest beside it lists its names,
# so that it is loaded only when needed; without one, a host loads it to ask.
function(fusewright_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg NO_MANIFEST "" "")
  set(target fusewright_${name})
  add_library(${target} MODULE ${arg_UNPARSED_ARGUMENTS})
  set_property(GLOBAL APPEND PROPERTY FUSEWRIGHT_PLUGINS ${target})
  target_link_libraries(${target} PRIVATE Fusewright::fusewright)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(FUSEWRIGHT_PLUGIN_DIR)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${FUSEWRIGHT_PLUGIN_DIR})
  endif()
  if(NOT arg_NO_MANIFEST AND NOT CMAKE_CROSSCOMPILING)
    add_custom_command(TARGET ${target} POST_BUILD
      COMMAND Fusewright::manifest $<TARGET_FILE:${target}> VERBATIM)
  endif()
endfunction()

# fusewright_add_cases(NAME PATH... [PLUGIN_PATH DIR...]) adds a CTest entry that runs .fwir test
# cases, or folders of them. PLUGIN_PATH is the current build folder unless it is given.
function(fusewright_add_cases name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" PLUGIN_PATH)
  if(NOT arg_PLUGIN_PATH)
    set(arg_PLUGIN_PATH ${CMAKE_CURRENT_BINARY_DIR})
  endif()
  list(TRANSFORM arg_PLUGIN_PATH PREPEND --plugin-path=)
  add_test(NAME ${name}
    COMMAND Fusewright::cli test ${arg_UNPARSED_ARGUMENTS} ${arg_PLUGIN_PATH} --no-cache
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()
