find_package(Boost 1.74 REQUIRED)
find_package(Threads REQUIRED)
find_path(FUSEWRIGHT_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# What the library and the command both need, and neither exports.
add_library(fusewright_common STATIC common/cgroups.cpp common/files.cpp common/spelling.cpp)
target_include_directories(fusewright_common PUBLIC . include)

# All that the library and the runtime have in common.
file(GLOB sources CONFIGURE_DEPENDS extents/*.cpp ir/*.cpp primitives/*.cpp loader/*.cpp
  pipeline/*.cpp rewrite/*.cpp runtime/*.cpp saved/*.cpp saving/*.cpp)
list(FILTER sources EXCLUDE REGEX "pipeline/(reader|yaml_parser|without_yaml).cpp$")
add_library(fusewright_host OBJECT ${sources})
target_compile_definitions(fusewright_host PRIVATE
  BOOST_DLL_USE_STD_FS FUSEWRIGHT_VERSION="${PROJECT_VERSION}")
target_include_directories(fusewright_host SYSTEM PRIVATE ${FUSEWRIGHT_XXHASH_INCLUDE_DIR})
target_link_libraries(fusewright_host PRIVATE fusewright_common Boost::headers)
set_target_properties(fusewright_host PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(part extents ir loader pipeline primitives rewrite runtime saved saving)
  file(GLOB sources ${part}/*.cpp)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${part})
endforeach()
# A start from a file spends most of its time here, and this level unrolls the hash's loops.
set_source_files_properties(saved/digest.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O3)

function(add_host_library name)
  add_library(${name} SHARED $<TARGET_OBJECTS:fusewright_host> ${ARGN})
  target_include_directories(${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_link_libraries(${name} PRIVATE fusewright_common Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic-functions)
  # The C API only grows, so this number is never meant to change.
  set_target_properties(${name} PROPERTIES OUTPUT_NAME fusewright SOVERSION 1)
endfunction()

if(FUSEWRIGHT_RUNTIME_ONLY)
  add_host_library(fusewright pipeline/without_yaml.cpp)
else()
  find_package(yaml-cpp REQUIRED)
  add_host_library(fusewright pipeline/reader.cpp pipeline/yaml_parser.cpp)
  target_link_libraries(fusewright PRIVATE yaml-cpp)
  # It has the library's name, so that the same programs and plugins load either.
  add_host_library(fusewright_runtime pipeline/without_yaml.cpp)
  set_target_properties(fusewright_runtime PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/runtime/lib)

  file(GLOB pipelines CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.yaml)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/fusewright)
  foreach(pipeline ${pipelines})
    configure_file(${pipeline} ${PROJECT_BINARY_DIR}/share/fusewright COPYONLY)
  endforeach()
endif()
add_library(Fusewright::fusewright ALIAS fusewright)

add_executable(fusewright_manifest manifest/main.cpp)
add_executable(Fusewright::manifest ALIAS fusewright_manifest)
target_link_libraries(fusewright_manifest PRIVATE fusewright_common fusewright)
set_target_properties(fusewright_manifest PROPERTIES OUTPUT_NAME fusewright-manifest)

add_subdirectory(cli)
