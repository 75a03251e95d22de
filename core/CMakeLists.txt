find_package(Boost 1.74 REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS
  ir/*.cpp primitives/*.cpp loader/*.cpp pipeline/*.cpp runtime/*.cpp)
add_library(fusewright SHARED ${sources})
add_library(Fusewright::fusewright ALIAS fusewright)
target_include_directories(fusewright
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(fusewright PRIVATE
  BOOST_DLL_USE_STD_FS FUSEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(fusewright PRIVATE Boost::headers yaml-cpp Threads::Threads ${CMAKE_DL_LIBS})
