if(TARGET fusewright_cpu_jit)
  add_executable(ulp_sweep EXCLUDE_FROM_ALL ulp_sweep.cpp)
  target_link_libraries(ulp_sweep PRIVATE fusewright_cpu_jit)
  target_compile_options(ulp_sweep PRIVATE -O3 -fopenmp-simd -fno-trapping-math)
endif()

add_executable(rewrite_growth EXCLUDE_FROM_ALL rewrite_growth.cpp)
target_link_libraries(rewrite_growth PRIVATE Fusewright::fusewright)
