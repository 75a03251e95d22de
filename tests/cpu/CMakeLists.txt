if(TARGET fusewright_cpu)
  fusewright_add_test(cpu extents_test.cpp narrow_test.cpp runtime_test.cpp schedules_test.cpp
    PLUGINS cpu cluster splitter reference)
endif()
