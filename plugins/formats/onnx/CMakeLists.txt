find_package(Protobuf REQUIRED)

protobuf_generate_cpp(schema_source schema_header schema.proto)
add_library(fusewright_onnx_schema STATIC ${schema_source})
target_include_directories(fusewright_onnx_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fusewright_onnx_schema PUBLIC protobuf::libprotobuf-lite)

# The table of operators is a library of its own, since its page of the manual is made from it.
file(GLOB import_sources CONFIGURE_DEPENDS import/*.cpp ops/*.cpp)
add_library(fusewright_onnx_import STATIC codes.cpp values.cpp ${import_sources})
target_include_directories(fusewright_onnx_import PUBLIC .)
target_link_libraries(fusewright_onnx_import PUBLIC Fusewright::fusewright)

file(GLOB file_sources CONFIGURE_DEPENDS read/*.cpp write/*.cpp)
fusewright_add_plugin(onnx plugin.cpp ${file_sources})
target_link_libraries(fusewright_onnx PRIVATE fusewright_onnx_import fusewright_onnx_schema)

set_target_properties(fusewright_onnx fusewright_onnx_import PROPERTIES UNITY_BUILD ON)
