if(TARGET fusewright_cpu)
  fusewright_add_test(cpu convolutions_test.cpp indexing_test.cpp
    extents_test.cpp narrow_test.cpp runtime_test.cpp schedules_test.cpp tuning_test.cpp
    PLUGINS cpu cluster splitter reference)
  set_target_properties(test_cpu PROPERTIES UNITY_BUILD ON)
  fusewright_add_test(cpu_attention attention_test.cpp
    PLUGINS cpu cluster splitter expander simplify operators atomic_clean quantise reference)
endif()
