# find_package(Fusewright) gives the target Fusewright::fusewright, the command as Fusewright::cli,
# and the functions fusewright_add_plugin and fusewright_add_cases.
include(${CMAKE_CURRENT_LIST_DIR}/FusewrightTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/FusewrightPlugin.cmake)
