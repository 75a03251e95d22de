fusewright_add_plugin(reference interpreter.cpp plugin.cpp price.cpp)
set_target_properties(fusewright_reference PROPERTIES UNITY_BUILD ON)
