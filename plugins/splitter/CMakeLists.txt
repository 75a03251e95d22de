fusewright_add_plugin(splitter
  attention.cpp coarsening.cpp copies.cpp merging.cpp operands.cpp parallel_fusion.cpp partition.cpp
  plugin.cpp price_memo.cpp recompute.cpp splitter.cpp)
set_target_properties(fusewright_splitter PROPERTIES UNITY_BUILD ON)
target_link_libraries(fusewright_splitter PRIVATE fusewright_attention_form)
