if(NOT TARGET fusewright_cuda)
  return()
endif()
find_package(CUDAToolkit QUIET)

set(plugins cuda reference fwir operators expander quantise simplify cluster splitter atomic_clean)
fusewright_add_test(cuda attention_test.cpp cases.cpp device_test.cpp emulator_test.cpp
  extents_test.cpp products_test.cpp ragged_rows_test.cpp PLUGINS ${plugins})
set_target_properties(test_cuda PROPERTIES UNITY_BUILD ON)
target_compile_definitions(test_cuda PRIVATE CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases")

# Stand-ins with the names of the real libraries. Once they are linked, the backend opens them.
add_library(mock_cuda SHARED mock_driver.cpp)
add_library(mock_cublas SHARED mock_cublas.cpp)
target_link_libraries(mock_cublas PUBLIC mock_cuda)
# Its functions are in the library that it depends on.
add_library(mock_cublas_lt SHARED mock_cublas_lt.cpp)
target_link_libraries(mock_cublas_lt PUBLIC mock_cublas)
target_link_options(mock_cublas_lt PRIVATE LINKER:--no-as-needed)
set_target_properties(mock_cublas_lt PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_target_properties(mock_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION 13)
foreach(mock mock_cuda mock_cublas mock_cublas_lt)
  target_include_directories(${mock} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(${mock} PRIVATE -O1)
  set_target_properties(${mock} PROPERTIES CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)
endforeach()
fusewright_add_test(cuda_driver driver_test.cpp PLUGINS ${plugins})
target_link_libraries(test_cuda_driver PRIVATE mock_cublas_lt)
target_include_directories(test_cuda_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_options(test_cuda_driver PRIVATE LINKER:--no-as-needed)

add_executable(compile_for_cuda compile_for_cuda.cpp)
target_link_libraries(compile_for_cuda PRIVATE Fusewright::fusewright)
target_compile_options(compile_for_cuda PRIVATE -O0)
set_target_properties(compile_for_cuda PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_test(NAME property.cuda COMMAND test_property --backend cuda --seed 2000 --count 30)
add_test(NAME property.cuda.extents
  COMMAND test_property --backend cuda --seed 2100 --count 10 --extents free)
