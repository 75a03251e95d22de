# Only headers are needed here: the driver, NVRTC and cuBLAS are opened at run time.
find_package(CUDAToolkit 12.3 QUIET)
find_package(boost_context CONFIG QUIET)
if(NOT CUDAToolkit_FOUND OR NOT boost_context_FOUND)
  message(STATUS "The CUDA backend is left out: it needs the CUDA Toolkit and Boost.Context")
  return()
endif()
find_package(Threads REQUIRED)

# Each part of the prelude becomes a string.
set(parts "#pragma once\n\nnamespace fusewright::cuda::prelude {\n")
file(GLOB part_files CONFIGURE_DEPENDS prelude/*.cuh emulator/hooks.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part_files})
foreach(part_file ${part_files})
  get_filename_component(name ${part_file} NAME_WE)
  file(READ ${part_file} contents)
  string(APPEND parts "constexpr const char* ${name} = R\"part(${contents})part\";\n")
endforeach()
file(CONFIGURE OUTPUT prelude_text.hpp CONTENT "@parts@}\n" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
fusewright_add_plugin(cuda ${sources})
set_target_properties(fusewright_cuda PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(part driver emulator print runtime schedule)
  file(GLOB sources ${part}/*.cpp)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${part})
endforeach()
# AddressSanitizer cannot follow a switch of stacks.
set_source_files_properties(emulator/grid.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
target_include_directories(fusewright_cuda PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(fusewright_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(fusewright_cuda PRIVATE
  FUSEWRIGHT_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
target_link_libraries(fusewright_cuda PRIVATE
  fusewright_cache fusewright_lowering Boost::context Threads::Threads ${CMAKE_DL_LIBS})
