find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

# The parts that tests and fuzzers use too.
add_library(fusewright_tensor_tools STATIC checking.cpp npy.cpp npz.cpp)
target_link_libraries(fusewright_tensor_tools
  PUBLIC fusewright_common fusewright PRIVATE ZLIB::ZLIB)

add_executable(fusewright_cli
  bench.cpp blame.cpp cases.cpp inputs.cpp job.cpp main.cpp outputs.cpp plugins.cpp run.cpp
  signals.cpp summary.cpp timing.cpp watcher.cpp)
add_executable(Fusewright::cli ALIAS fusewright_cli)
target_link_libraries(fusewright_cli PRIVATE fusewright_tensor_tools CLI11::CLI11 fmt::fmt)
set_target_properties(fusewright_cli PROPERTIES OUTPUT_NAME fusewright)
# The command spends its time in the library, so optimising it would only slow the build.
target_compile_options(fusewright_cli PRIVATE -O0)
