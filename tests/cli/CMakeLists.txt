find_package(ZLIB REQUIRED)

fusewright_add_test(cli command_test.cpp npy_test.cpp PLUGINS cli reference fwir)
set_target_properties(test_cli PROPERTIES UNITY_BUILD ON)
target_link_libraries(test_cli PRIVATE ZLIB::ZLIB)
target_compile_definitions(test_cli PRIVATE
  COMMAND_PATH="$<TARGET_FILE:fusewright_cli>" PROBE_DIR="${FUSEWRIGHT_TEST_PLUGIN_DIR}")

# tests/host, which defines it, is read after this folder.
add_dependencies(test_cli fusewright_probe)
