if(TARGET fusewright_cpu)
  fusewright_add_test(cpu extents_test.cpp runtime_test.cpp schedules_test.cpp
    PLUGINS cpu cluster reference)
endif()
