# An empty entry in a run path makes the loader take libraries from the current directory.
file(GLOB binaries ${BUILD}/bin/fusewright* ${BUILD}/lib/*.so ${BUILD}/lib/fusewright/*.so
  ${BUILD}/lib/fusewright/cpu/*.so)
if(NOT binaries)
  message(FATAL_ERROR "nothing is built in ${BUILD}")
endif()
foreach(binary ${binaries})
  execute_process(COMMAND ${READELF} --dynamic ${binary}
    OUTPUT_VARIABLE entries COMMAND_ERROR_IS_FATAL ANY)
  if(entries MATCHES "\\[:|::|:\\]")
    message(SEND_ERROR "${binary} looks for libraries in the current directory")
  endif()
endforeach()
