if(TARGET fusewright_cache)
  fusewright_add_test(cache disk_cache_test.cpp)
  target_link_libraries(test_cache PRIVATE fusewright_cache)
endif()
