file(GLOB sources CONFIGURE_DEPENDS *.cpp ascend/*.cpp nn/*.cpp tensor/*.cpp)
fusewright_add_plugin(operators ${sources})
target_include_directories(fusewright_operators PRIVATE .)
set_target_properties(fusewright_operators PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
