# Installs the layout of the build tree, which can be moved anywhere, and packages it.
include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/Fusewright)
get_property(plugins GLOBAL PROPERTY FUSEWRIGHT_PLUGINS)

set_target_properties(fusewright PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(fusewright_cli PROPERTIES EXPORT_NAME cli INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(fusewright_manifest PROPERTIES
  EXPORT_NAME manifest INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS fusewright fusewright_cli fusewright_manifest EXPORT FusewrightTargets
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib)

foreach(plugin ${plugins})
  set_target_properties(${plugin} PROPERTIES
    INSTALL_RPATH $ORIGIN/.. INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${plugin} LIBRARY DESTINATION lib/fusewright)
  install(FILES $<TARGET_FILE:${plugin}>.manifest DESTINATION lib/fusewright OPTIONAL)
endforeach()

# Otherwise CMake pads their paths with empty entries, which stand for the current directory.
set_target_properties(fusewright fusewright_cli fusewright_manifest ${plugins} PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON)

install(DIRECTORY core/include/ DESTINATION include)
if(NOT FUSEWRIGHT_RUNTIME_ONLY)
  install(DIRECTORY configs/ DESTINATION share/fusewright)
  install(DIRECTORY docs/ DESTINATION share/doc/fusewright)

  # The runtime takes the library's place, so it is installed only when asked for by name.
  set(runtime COMPONENT runtime EXCLUDE_FROM_ALL)
  install(TARGETS fusewright_runtime LIBRARY DESTINATION lib ${runtime})
  install(DIRECTORY core/include/ DESTINATION include ${runtime})
  foreach(plugin fusewright_cpu fusewright_onnx_host fusewright_sizing)
    if(TARGET ${plugin})
      install(TARGETS ${plugin} LIBRARY DESTINATION lib/fusewright ${runtime})
      install(FILES $<TARGET_FILE:${plugin}>.manifest DESTINATION lib/fusewright ${runtime})
    endif()
  endforeach()
endif()

# The API only grows, so any later release serves.
write_basic_package_version_file(FusewrightConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT FusewrightTargets NAMESPACE Fusewright:: DESTINATION ${package_folder})
install(FILES cmake/FusewrightConfig.cmake cmake/FusewrightPlugin.cmake cmake/plugin.map
  ${PROJECT_BINARY_DIR}/FusewrightConfigVersion.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_NAME fusewright)
  set(CPACK_PACKAGE_CONTACT "The Fusewright project")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Graph-kernel fusion compiler")
  set(CPACK_PACKAGE_DESCRIPTION "Compiles tensor graphs into fused kernels, through plugin passes.")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS graphviz)
  include(CPack)
endif()
