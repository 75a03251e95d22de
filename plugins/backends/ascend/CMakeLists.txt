find_package(yaml-cpp REQUIRED)
fusewright_add_plugin(ascend
  box.cpp chip.cpp core.cpp kernel.cpp plugin.cpp program.cpp regions.cpp tiling.cpp units.cpp)
target_link_libraries(fusewright_ascend PRIVATE yaml-cpp ${CMAKE_DL_LIBS})
set_target_properties(fusewright_ascend PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

file(COPY ${PROJECT_SOURCE_DIR}/configs/chips DESTINATION ${PROJECT_BINARY_DIR}/share/fusewright)
file(GLOB chips CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/chips/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${chips})
