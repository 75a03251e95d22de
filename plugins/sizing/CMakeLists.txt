file(GLOB sources CONFIGURE_DEPENDS *.cpp)
fusewright_add_plugin(sizing ${sources})
set_target_properties(fusewright_sizing PROPERTIES UNITY_BUILD ON)
