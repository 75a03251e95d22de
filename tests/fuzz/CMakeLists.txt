# Every build replays corpus/, which holds the seeds and past findings.
set(plugins fwir onnx kernel_json operators sizing expander quantise simplify cluster splitter atomic_clean
  reference cpu)
fusewright_add_test(fuzz_corpus corpus_test.cpp targets.cpp PLUGINS ${plugins})
target_compile_definitions(test_fuzz_corpus PRIVATE CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzzer fuzzer.cpp targets.cpp)
  target_link_libraries(fuzzer PRIVATE fusewright_test_support)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzer test_fuzz_corpus)
endif()
