fusewright_add_plugin(splitter
  coarsening.cpp copies.cpp merging.cpp operands.cpp parallel_fusion.cpp partition.cpp plugin.cpp
  price_memo.cpp recompute.cpp splitter.cpp)
set_target_properties(fusewright_splitter PROPERTIES UNITY_BUILD ON)
target_include_directories(fusewright_splitter PRIVATE ..)
