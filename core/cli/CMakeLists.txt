find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

# The parts that tests and fuzzers use too.
add_library(fusewright_tensor_tools STATIC
  check/checking.cpp tensor_files/npy.cpp tensor_files/npz.cpp)
target_link_libraries(fusewright_tensor_tools
  PUBLIC fusewright_common fusewright PRIVATE ZLIB::ZLIB)

# The report's page is compiled in, as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS explain/page.html)
file(READ explain/page.html page)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"html(@page@)html\"\n" @ONLY)

# A library, since the Python module runs the commands too, with its own passes.
add_library(fusewright_commands STATIC
  command_line.cpp job.cpp signals.cpp summary.cpp watcher.cpp
  check/blame.cpp check/conformance.cpp check/conformance_cases.cpp
  commands/bench.cpp commands/cases.cpp commands/plugins.cpp commands/run.cpp commands/schema.cpp
  commands/check_rules.cpp commands/compile.cpp commands/script_job.cpp commands/timing.cpp
  explain/drawing.cpp explain/explain.cpp explain/page.cpp
  tensor_files/inputs.cpp tensor_files/outputs.cpp)
target_include_directories(fusewright_commands PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fusewright_commands
  PUBLIC fusewright_tensor_tools PRIVATE CLI11::CLI11 fmt::fmt)
# The commands spend their time in the library, so optimising them would only slow the build.
target_compile_options(fusewright_commands PRIVATE -O0)

set_target_properties(fusewright_commands fusewright_tensor_tools PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
set_source_files_properties(command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(fusewright_cli main.cpp)
add_executable(Fusewright::cli ALIAS fusewright_cli)
target_link_libraries(fusewright_cli PRIVATE fusewright_commands)
set_target_properties(fusewright_cli PROPERTIES OUTPUT_NAME fusewright)
