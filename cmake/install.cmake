# Nothing that is installed holds the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(clferry-config-version.cmake COMPATIBILITY SameMajorVersion)

# Installs the files that depend on the library's folder. Further arguments go to each install().
function(install_library component libdir)
    set(options COMPONENT ${component} ${ARGN})
    set(package_dir ${libdir}/cmake/clferry)
    install(TARGETS clferry clferry_static clferry_cpp EXPORT ${component}
            RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} ${options}
            LIBRARY DESTINATION ${libdir} ${options} ARCHIVE DESTINATION ${libdir} ${options})
    if(CLFERRY_COMMAND)
        install(TARGETS clferry_command EXPORT ${component} DESTINATION ${CMAKE_INSTALL_BINDIR} ${options})
    endif()
    install(EXPORT ${component} NAMESPACE clferry:: FILE clferry-targets.cmake DESTINATION ${package_dir} ${options})
    install(FILES cmake/clferry-config.cmake ${PROJECT_BINARY_DIR}/clferry-config-version.cmake
            DESTINATION ${package_dir} ${options})

    cmake_path(ABSOLUTE_PATH libdir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE full_libdir)
    file(RELATIVE_PATH pkgconfig_to_include ${full_libdir}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
    configure_file(cmake/clferry.pc.in pkgconfig/${component}/clferry.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/pkgconfig/${component}/clferry.pc DESTINATION ${libdir}/pkgconfig ${options})
endfunction()

install_library(library ${CMAKE_INSTALL_LIBDIR})

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME common)
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h PATTERN *.hpp)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/clferry)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/clferry)
if(WIN32)
    # Microsoft's tools make their own import library of it.
    install(FILES ${PROJECT_BINARY_DIR}/clferry.def DESTINATION ${CMAKE_INSTALL_LIBDIR})
    if(CLFERRY_COMMAND)
        install(TARGETS clferry-run clferry-record DESTINATION ${CMAKE_INSTALL_BINDIR})
        # Of the libraries that are compiled in, from scripts/windows-dependencies.
        install(DIRECTORY ${JANSSON_INCLUDE_DIR}/../licences DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/clferry OPTIONAL)
    endif()
elseif(CLFERRY_COMMAND)
    install(TARGETS clferry-preload clferry-run clferry-record clferry-attach DESTINATION ${CMAKE_INSTALL_LIBDIR}/clferry)
    get_target_property(platforms clferry-preload PLATFORMS)
    foreach(platform ${platforms})
        install(FILES ${PROJECT_BINARY_DIR}/${platform}/libclferry-preload.so
                DESTINATION ${CMAKE_INSTALL_LIBDIR}/clferry/${platform})
    endforeach()
    configure_file(share/clferry.1.in clferry.1 @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/clferry.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    install(FILES share/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME clferry)
endif()
