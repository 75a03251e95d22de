# It has the other string ABI of libstdc++ than the host, which the C boundary must not notice.
fusewright_add_test_plugin(probe probe.cpp)
target_compile_definitions(fusewright_probe PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
target_compile_options(fusewright_probe PRIVATE -O0)

fusewright_add_test(host loader_test.cpp pipeline_test.cpp runtime_test.cpp session_test.cpp
  script_test.cpp allocation_test.cpp PLUGINS probe reference)
set_target_properties(test_host PROPERTIES UNITY_BUILD ON)
target_compile_definitions(test_host PRIVATE
  FAULTY_DIR="${CMAKE_CURRENT_BINARY_DIR}" PROBE_LIBRARY="$<TARGET_FILE:fusewright_probe>")

set(FUSEWRIGHT_PLUGIN_DIR ${CMAKE_CURRENT_BINARY_DIR})
foreach(fault no_entry rival too_new twice unresolved)
  fusewright_add_plugin(${fault} faulty.c NO_MANIFEST)
  target_compile_definitions(fusewright_${fault} PRIVATE FAULT_${fault})
  add_dependencies(test_host fusewright_${fault})
endforeach()
