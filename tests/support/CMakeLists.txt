add_library(fusewright_test_support STATIC support.cpp)
target_include_directories(fusewright_test_support PUBLIC .)
target_compile_definitions(fusewright_test_support PRIVATE
  TEST_PLUGIN_DIR="${FUSEWRIGHT_TEST_PLUGIN_DIR}")
target_compile_options(fusewright_test_support PRIVATE -O0)
target_link_libraries(fusewright_test_support PUBLIC fusewright_tensor_tools GTest::gtest)
