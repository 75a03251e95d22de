if(TARGET fusewright_cpu)
  fusewright_add_test(cpu convolutions_test.cpp indexing_test.cpp
    extents_test.cpp narrow_test.cpp runtime_test.cpp schedules_test.cpp
    PLUGINS cpu cluster splitter reference)
  fusewright_add_test(cpu_attention attention_test.cpp
    PLUGINS cpu cluster splitter expander simplify operators atomic_clean quantise reference)
endif()
