# Every folder with a CMakeLists.txt is a plugin, so deleting one is all it takes to leave it out.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
if(FUSEWRIGHT_RUNTIME_ONLY)
  list(FILTER lists INCLUDE REGEX "/(common|cpu|lowering|onnx|sizing)/CMakeLists.txt$")
endif()
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
