# fusewright_add_plugin(NAME SOURCE...) builds libfusewright_NAME.so as the target fusewright_NAME.
function(fusewright_add_plugin name)
  set(target fusewright_${name})
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE Fusewright::fusewright)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${FUSEWRIGHT_PLUGIN_DIR})
endfunction()
