# The Python package, laid out in build/python so that it imports from there.

# Unless another is named, the interpreter is the one that scripts/setup made.
if(NOT Python_EXECUTABLE)
  set(cache_home $ENV{XDG_CACHE_HOME})
  if(NOT cache_home)
    set(cache_home $ENV{HOME}/.cache)
  endif()
  if(EXISTS ${cache_home}/fusewright/venv/bin/python)
    set(Python_EXECUTABLE ${cache_home}/fusewright/venv/bin/python)
  endif()
endif()

find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module NumPy)
if(Python_FOUND AND Python_NumPy_VERSION VERSION_GREATER_EQUAL 2)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 3.1 CONFIG QUIET HINTS ${nanobind_folder})
endif()
if(NOT nanobind_FOUND)
  set(needs "Python 3.11 or later with its headers, NumPy 2 and nanobind 3.1")
  if(SKBUILD)
    message(FATAL_ERROR "The Python module needs ${needs}")
  endif()
  message(NOTICE "The Python module is left out: it needs ${needs}, which scripts/setup installs")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/fusewright)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(fusewright_python NB_DOMAIN fusewright NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(fusewright_python PRIVATE fusewright_commands Python::NumPy)
set_target_properties(fusewright_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  INSTALL_RPATH $ORIGIN/lib INTERPRETER ${Python_EXECUTABLE})
target_link_options(fusewright_python PRIVATE LINKER:--exclude-libs,ALL)

# In a wheel, the package's folder is the prefix of the whole installation.
if(SKBUILD)
  install(TARGETS fusewright_python LIBRARY DESTINATION .)
  return()
endif()

# Links, so that an edit of a Python file needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS LIST_DIRECTORIES true fusewright/*)
list(FILTER entries EXCLUDE REGEX "__pycache__$")
foreach(entry ${entries})
  get_filename_component(name ${entry} NAME)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

# So that torch.compile finds the backend by name in the build tree too.
set(metadata ${PROJECT_BINARY_DIR}/python/fusewright.dist-info)
file(WRITE ${metadata}/METADATA
  "Metadata-Version: 2.1\nName: fusewright\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
  "[torch_dynamo_backends]\nfusewright = fusewright.torch:backend\n")
