fusewright_add_plugin(splitter
  copies.cpp merging.cpp parallel_fusion.cpp partition.cpp plugin.cpp price_memo.cpp
  recompute.cpp seeds.cpp splitter.cpp)
set_target_properties(fusewright_splitter PROPERTIES UNITY_BUILD ON)
