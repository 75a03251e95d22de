find_package(Boost 1.74 REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(Threads REQUIRED)

# What the library and the command both need, and neither exports.
add_library(fusewright_common STATIC common/cgroups.cpp common/files.cpp common/spelling.cpp)
target_include_directories(fusewright_common PUBLIC . include)

file(GLOB ir_sources CONFIGURE_DEPENDS extents/*.cpp ir/*.cpp primitives/*.cpp)
file(GLOB host_sources CONFIGURE_DEPENDS loader/*.cpp pipeline/*.cpp rewrite/*.cpp runtime/*.cpp)
add_library(fusewright SHARED ${ir_sources} ${host_sources})
add_library(Fusewright::fusewright ALIAS fusewright)
target_include_directories(fusewright
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(fusewright PUBLIC cxx_std_20)
target_compile_definitions(fusewright PRIVATE
  BOOST_DLL_USE_STD_FS FUSEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusewright
  PRIVATE fusewright_common Boost::headers yaml-cpp Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(fusewright PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic-functions)
set_target_properties(fusewright PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(part extents loader pipeline rewrite runtime)
  file(GLOB sources ${part}/*.cpp)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${part})
endforeach()
# yaml-cpp has a Node of its own.
set_source_files_properties(pipeline/yaml.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The C API only grows, so this number is never meant to change.
set_target_properties(fusewright PROPERTIES SOVERSION 1)

file(GLOB pipelines CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.yaml)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/fusewright)
foreach(pipeline ${pipelines})
  configure_file(${pipeline} ${PROJECT_BINARY_DIR}/share/fusewright COPYONLY)
endforeach()

add_executable(fusewright_manifest manifest/main.cpp)
add_executable(Fusewright::manifest ALIAS fusewright_manifest)
target_link_libraries(fusewright_manifest PRIVATE fusewright_common fusewright)
set_target_properties(fusewright_manifest PROPERTIES OUTPUT_NAME fusewright-manifest)

add_subdirectory(cli)
