file(GLOB sources CONFIGURE_DEPENDS *.cpp)
fusewright_add_plugin(simplify ${sources})
set_target_properties(fusewright_simplify PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(fusewright_simplify PRIVATE .. ${CMAKE_CURRENT_BINARY_DIR})

# The rules that are written as text are compiled in, as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS identities.rules)
file(READ identities.rules identities)
file(CONFIGURE OUTPUT identities.inc CONTENT "R\"rules(@identities@)rules\"\n" @ONLY)
