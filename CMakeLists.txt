cmake_minimum_required(VERSION 3.25)
project(Fusewright VERSION 0.1.0 LANGUAGES C CXX)

option(FUSEWRIGHT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FUSEWRIGHT_PYTHON "Build the Python module, if its tools are there" ${PROJECT_IS_TOP_LEVEL})
option(FUSEWRIGHT_RUNTIME_ONLY "Build only what runs saved programs" OFF)
option(FUSEWRIGHT_STATIC_LLVM "Link the parts of LLVM that are used into the CPU's compiler" OFF)
option(FUSEWRIGHT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

# The build tree has the layout of an installation: bin/, lib/, lib/fusewright/, share/fusewright/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(FUSEWRIGHT_PLUGIN_DIR ${PROJECT_BINARY_DIR}/lib/fusewright)

# The reference semantics round every operation, so the compiler must not contract them.
add_compile_options(-Wall -Wextra -ffp-contract=off $<$<BOOL:${FUSEWRIGHT_WERROR}>:-Werror>)

# Unlike a RUNPATH, an RPATH lets the program's own folders be searched too. So in conda's Python we
# load its libstdc++, rather than an older one from the system that its other packages cannot use.
add_link_options(LINKER:--disable-new-dtags)

include(cmake/FusewrightPlugin.cmake)

add_subdirectory(core)
add_subdirectory(plugins)
include(cmake/Install.cmake)  # Before the tests, whose plugins are not installed.
if(FUSEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()
if(FUSEWRIGHT_RUNTIME_ONLY)
  return()
endif()
add_subdirectory(bench)
if(FUSEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
