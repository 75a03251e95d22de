file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp)
fusewright_add_plugin(onnx_host ${host_sources})
target_include_directories(fusewright_onnx_host PRIVATE .)
# GCC vectorises loops of unknown length only at this level.
set_source_files_properties(host/recurrences.cpp PROPERTIES COMPILE_OPTIONS -O3)
if(FUSEWRIGHT_RUNTIME_ONLY)
  return()
endif()

find_package(Protobuf REQUIRED)

protobuf_generate_cpp(schema_source schema_header schema.proto)
add_library(fusewright_onnx_schema STATIC ${schema_source})
target_include_directories(fusewright_onnx_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fusewright_onnx_schema PUBLIC protobuf::libprotobuf-lite)

# A library of its own, since the tests write models with it and make a page from its table.
file(GLOB sources CONFIGURE_DEPENDS import/*.cpp known/*.cpp ops/*.cpp read/*.cpp script/*.cpp
  write/*.cpp)
file(GLOB vendor_sources CONFIGURE_DEPENDS microsoft/*.cpp)
add_library(fusewright_onnx_parts STATIC codes.cpp values.cpp ${sources} narrow.cpp
  ${vendor_sources})
target_include_directories(fusewright_onnx_parts PUBLIC . PRIVATE ../..)
target_link_libraries(fusewright_onnx_parts PUBLIC Fusewright::fusewright fusewright_onnx_schema)
set_target_properties(fusewright_onnx_parts PROPERTIES UNITY_BUILD ON)

fusewright_add_plugin(onnx plugin.cpp)
add_dependencies(fusewright_onnx fusewright_onnx_host)
target_link_libraries(fusewright_onnx PRIVATE fusewright_onnx_parts)
