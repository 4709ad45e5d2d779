# Nothing that is installed holds the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/clferry)

install(TARGETS clferry clferry_static EXPORT clferry)
install(FILES include/clferry.h TYPE INCLUDE)
if(CLFERRY_COMMAND)
    install(TARGETS clferry_command)
    install(TARGETS clferry-preload clferry-run clferry-record DESTINATION ${CMAKE_INSTALL_LIBDIR}/clferry)
endif()

install(EXPORT clferry NAMESPACE clferry:: FILE clferry-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(clferry-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/clferry-config.cmake ${PROJECT_BINARY_DIR}/clferry-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/clferry.pc.in clferry.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/clferry.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
