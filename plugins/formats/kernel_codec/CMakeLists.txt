# Not a plugin: composite-kernel JSON is both a file format and the language of external recipes,
# so two plugins link this. It stands on the public API alone, and is not installed.
find_package(nlohmann_json 3.11 REQUIRED)

add_library(fusewright_kernel_codec STATIC import.cpp json.cpp rules.cpp)
target_include_directories(fusewright_kernel_codec PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(fusewright_kernel_codec
  PUBLIC Fusewright::fusewright PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(fusewright_kernel_codec PROPERTIES UNITY_BUILD ON)
