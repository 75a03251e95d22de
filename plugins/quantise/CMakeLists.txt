fusewright_add_plugin(quantise plugin.cpp integer_products.cpp quantise_weights.cpp blocks.cpp)
target_include_directories(fusewright_quantise PRIVATE ..)
set_target_properties(fusewright_quantise PROPERTIES UNITY_BUILD ON)
# It reads every weight of a model, so its sums must be vectorised.
set_source_files_properties(blocks.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "-O3;-fopenmp-simd")
