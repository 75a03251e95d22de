# The library exports exactly the names in symbols.txt. A name may be added to it, never removed.
execute_process(COMMAND ${NM} --dynamic --defined-only ${LIBRARY}
  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^ \n]+\n" exported "${table}")
list(TRANSFORM exported REPLACE "(@.*)?\n" "")
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/symbols.txt promised)

set(missing ${promised})
list(REMOVE_ITEM missing ${exported})
list(REMOVE_ITEM exported ${promised})
if(missing)
  message(SEND_ERROR "Existing plugins need these names, which are no longer exported: ${missing}")
endif()
if(exported)
  message(SEND_ERROR "If these new exports are to be kept for good, list them: ${exported}")
endif()
