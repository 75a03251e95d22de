find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

# The parts that tests and fuzzers use too.
add_library(fusewright_tensor_tools STATIC checking.cpp npy.cpp npz.cpp)
target_link_libraries(fusewright_tensor_tools
  PUBLIC fusewright_common fusewright PRIVATE ZLIB::ZLIB)

# The report's page is compiled in, as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"html(@page@)html\"\n" @ONLY)

add_executable(fusewright_cli
  main.cpp bench.cpp blame.cpp cases.cpp inputs.cpp job.cpp outputs.cpp plugins.cpp run.cpp
  signals.cpp summary.cpp timing.cpp watcher.cpp
  conformance.cpp conformance_cases.cpp drawing.cpp explain.cpp page.cpp schema.cpp)
add_executable(Fusewright::cli ALIAS fusewright_cli)
target_include_directories(fusewright_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fusewright_cli PRIVATE fusewright_tensor_tools CLI11::CLI11 fmt::fmt)
set_target_properties(fusewright_cli PROPERTIES OUTPUT_NAME fusewright)
# The command spends its time in the library, so optimising it would only slow the build.
target_compile_options(fusewright_cli PRIVATE -O0)

set_target_properties(fusewright_cli fusewright_tensor_tools PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
