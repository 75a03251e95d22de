fusewright_add_plugin(atomic_clean accumulators.cpp atomic_clean.cpp plugin.cpp stitch.cpp)
set_target_properties(fusewright_atomic_clean PROPERTIES UNITY_BUILD ON)
target_include_directories(fusewright_atomic_clean PRIVATE ..)
