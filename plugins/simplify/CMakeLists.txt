file(GLOB sources CONFIGURE_DEPENDS *.cpp)
fusewright_add_plugin(simplify ${sources})
set_target_properties(fusewright_simplify PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(fusewright_simplify PRIVATE ..)
