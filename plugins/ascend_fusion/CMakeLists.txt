fusewright_add_plugin(ascend_fusion
  base.cpp grow.cpp matcher.cpp operator_kernels.cpp pattern.cpp plugin.cpp scopes.cpp)
set_target_properties(fusewright_ascend_fusion PROPERTIES UNITY_BUILD ON)
target_include_directories(fusewright_ascend_fusion PRIVATE ..)
