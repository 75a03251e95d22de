# Shared by the code-generating backends. It is not installed, so that it stays free to change.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
if(FUSEWRIGHT_RUNTIME_ONLY)
  set(sources ir/extents.cpp memory/memory_plan.cpp memory/stored.cpp)
endif()
add_library(fusewright_lowering STATIC ${sources})
target_include_directories(fusewright_lowering PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(fusewright_lowering PUBLIC Fusewright::fusewright fusewright_attention_form)
