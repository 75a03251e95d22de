# Shared by the code-generating backends, and not installed.
add_library(fusewright_cache STATIC disk_cache.cpp files.cpp)
target_include_directories(fusewright_cache PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
