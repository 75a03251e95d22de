fusewright_add_plugin(expander
  child_process.cpp complex_expander.cpp expander.cpp external.cpp plugin.cpp)
target_link_libraries(fusewright_expander PRIVATE fusewright_kernel_codec)
set_target_properties(fusewright_expander PROPERTIES UNITY_BUILD ON)
