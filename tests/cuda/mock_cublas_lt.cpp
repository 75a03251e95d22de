// Only lends its name: the functions of cuBLASLt are in mock_cublas.cpp.
