# Shared by the code-generating backends. It is not installed, so that it stays free to change.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
set(runtime_sources ir/extents.cpp memory/memory_plan.cpp memory/stored.cpp)
if(FUSEWRIGHT_RUNTIME_ONLY)
  set(sources ${runtime_sources})
endif()
add_library(fusewright_lowering STATIC ${sources})
set_target_properties(fusewright_lowering PROPERTIES UNITY_BUILD ON)
# Apart, so that what only runs programs links no more than these.
set_source_files_properties(${runtime_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(fusewright_lowering PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(fusewright_lowering PUBLIC Fusewright::fusewright fusewright_attention_form)
