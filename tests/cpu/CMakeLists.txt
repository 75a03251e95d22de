if(TARGET fusewright_cpu)
  fusewright_add_test(cpu lowering_test.cpp runtime_test.cpp schedules_test.cpp
    PLUGINS cpu cluster reference)
  target_link_libraries(test_cpu PRIVATE fusewright_lowering)
endif()
