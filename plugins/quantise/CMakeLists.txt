fusewright_add_plugin(quantise plugin.cpp integer_products.cpp quantise_weights.cpp blocks.cpp)
target_include_directories(fusewright_quantise PRIVATE ..)
# It reads every weight of a model, so its sums must be vectorised.
set_source_files_properties(blocks.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd")
