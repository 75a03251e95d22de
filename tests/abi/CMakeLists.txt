add_test(NAME abi COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:fusewright>
  -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
