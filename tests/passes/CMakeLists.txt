fusewright_add_test(passes passes_test.cpp PLUGINS cluster splitter atomic_clean reference)
