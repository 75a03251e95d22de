# LLVM's own CMake package is slow to load and wants packages that its shared library does not.
find_path(FUSEWRIGHT_LLVM_INCLUDE_DIR llvm-c/LLJIT.h REQUIRED
  HINTS ${LLVM_ROOT}/include /usr/lib/llvm-19/include)
find_library(FUSEWRIGHT_LLVM_LIBRARY LLVM-19 REQUIRED HINTS ${LLVM_ROOT}/lib /usr/lib/llvm-19/lib)
find_library(FUSEWRIGHT_SLEEF_LIBRARY sleef REQUIRED)
find_package(Threads REQUIRED)

file(GLOB jit_sources CONFIGURE_DEPENDS jit/*.cpp ops/*.cpp)
add_library(fusewright_cpu_jit STATIC ${jit_sources})
target_include_directories(fusewright_cpu_jit PUBLIC . ..)
target_include_directories(fusewright_cpu_jit SYSTEM PUBLIC ${FUSEWRIGHT_LLVM_INCLUDE_DIR})
target_link_libraries(fusewright_cpu_jit PUBLIC Fusewright::fusewright fusewright_cache
  ${FUSEWRIGHT_LLVM_LIBRARY} ${FUSEWRIGHT_SLEEF_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
# The kernel cache tells one build from another by this id.
target_link_options(fusewright_cpu_jit INTERFACE LINKER:--build-id)

file(GLOB schedule_sources CONFIGURE_DEPENDS schedule/*.cpp)
add_library(fusewright_cpu_schedule STATIC ${schedule_sources})
target_include_directories(fusewright_cpu_schedule PUBLIC .)
target_link_libraries(fusewright_cpu_schedule PUBLIC fusewright_lowering)

find_package(OpenMP REQUIRED COMPONENTS CXX)
file(GLOB thread_sources CONFIGURE_DEPENDS threads/*.cpp)
add_library(fusewright_cpu_threads STATIC ${thread_sources})
target_include_directories(fusewright_cpu_threads PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fusewright_cpu_threads
  PUBLIC Fusewright::fusewright PRIVATE OpenMP::OpenMP_CXX Threads::Threads)

file(GLOB backend_sources CONFIGURE_DEPENDS *.cpp emit/*.cpp runtime/*.cpp)
fusewright_add_plugin(cpu ${backend_sources})
target_link_libraries(fusewright_cpu PRIVATE fusewright_cpu_jit fusewright_cpu_threads
  fusewright_cpu_schedule)
