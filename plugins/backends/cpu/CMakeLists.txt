find_library(FUSEWRIGHT_SLEEF_LIBRARY sleef REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

file(GLOB thread_sources CONFIGURE_DEPENDS threads/*.cpp)
add_library(fusewright_cpu_threads STATIC ${thread_sources})
target_include_directories(fusewright_cpu_threads PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fusewright_cpu_threads
  PUBLIC Fusewright::fusewright PRIVATE OpenMP::OpenMP_CXX Threads::Threads)

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(fusewright_cpu_runtime STATIC ${runtime_sources})
target_link_libraries(fusewright_cpu_runtime PUBLIC fusewright_cpu_threads fusewright_lowering
  PRIVATE ${FUSEWRIGHT_SLEEF_LIBRARY} ${CMAKE_DL_LIBS})

fusewright_add_plugin(cpu plugin.cpp)
target_link_libraries(fusewright_cpu PRIVATE fusewright_cpu_runtime)
if(FUSEWRIGHT_RUNTIME_ONLY)
  return()
endif()

# LLVM's own CMake package is slow to load and wants packages that its shared library does not.
find_path(FUSEWRIGHT_LLVM_INCLUDE_DIR llvm-c/LLJIT.h REQUIRED
  HINTS ${LLVM_ROOT}/include /usr/lib/llvm-19/include)
find_library(FUSEWRIGHT_LLVM_LIBRARY LLVM-19 REQUIRED HINTS ${LLVM_ROOT}/lib /usr/lib/llvm-19/lib)
if(FUSEWRIGHT_STATIC_LLVM)
  execute_process(COMMAND ${FUSEWRIGHT_LLVM_INCLUDE_DIR}/../bin/llvm-config --link-static --libfiles
    x86codegen x86asmparser aarch64codegen aarch64asmparser passes
    OUTPUT_VARIABLE archives COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(archives UNIX_COMMAND ${archives})
  set(FUSEWRIGHT_LLVM_LIBRARY ${archives} z zstd -Wl,--gc-sections -Wl,--no-undefined)
endif()

file(GLOB jit_sources CONFIGURE_DEPENDS jit/*.cpp ops/*.cpp)
add_library(fusewright_cpu_jit STATIC ${jit_sources})
target_include_directories(fusewright_cpu_jit PUBLIC . ..)
target_include_directories(fusewright_cpu_jit SYSTEM PUBLIC ${FUSEWRIGHT_LLVM_INCLUDE_DIR})
target_link_libraries(fusewright_cpu_jit PUBLIC fusewright_cpu_runtime fusewright_cache
  ${FUSEWRIGHT_LLVM_LIBRARY})
# The kernel cache tells one build from another by this id.
target_link_options(fusewright_cpu_jit INTERFACE LINKER:--build-id)

file(GLOB schedule_sources CONFIGURE_DEPENDS schedule/*.cpp)
add_library(fusewright_cpu_schedule STATIC ${schedule_sources})
target_include_directories(fusewright_cpu_schedule PUBLIC .)
target_link_libraries(fusewright_cpu_schedule PUBLIC fusewright_lowering)

file(GLOB emit_sources CONFIGURE_DEPENDS emit/*.cpp tune/*.cpp)
add_library(fusewright_cpu_compiler MODULE backend.cpp ${emit_sources})
target_link_libraries(fusewright_cpu_compiler PRIVATE fusewright_cpu_jit fusewright_cpu_schedule
  fusewright_cpu_runtime)
target_link_options(fusewright_cpu_compiler PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/compiler.map)
set_target_properties(fusewright_cpu_compiler PROPERTIES
  PREFIX "" OUTPUT_NAME compiler LIBRARY_OUTPUT_DIRECTORY ${FUSEWRIGHT_PLUGIN_DIR}/cpu
  INSTALL_RPATH $ORIGIN/../.. INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS fusewright_cpu_compiler LIBRARY DESTINATION lib/fusewright/cpu)
add_dependencies(fusewright_cpu fusewright_cpu_compiler)

set_target_properties(fusewright_cpu_runtime fusewright_cpu_jit fusewright_cpu_schedule
  fusewright_cpu_compiler PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
# The compiler links the rest of the runtime, but should get no threads of its own.
set_source_files_properties(runtime/program.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# At -O2, GCC vectorises no loop of unknown length.
set_source_files_properties(runtime/sort_words.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
