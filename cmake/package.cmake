# One build gives a tarball that works wherever it is unpacked and, on Debian and its kin, a .deb.
# A build with glibc-2.17/toolchain.cmake gives only the tarball, which then brings the command's libraries along.
set(CPACK_GENERATOR TGZ)
if(CLFERRY_CONDA_ENV)
    include(${CMAKE_CURRENT_LIST_DIR}/glibc-2.17/bundle.cmake)
    install_bundled_libraries(${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR}/clferry/bundled
                              ${CMAKE_INSTALL_DATAROOTDIR}/doc/clferry/bundled)
elseif(EXISTS /etc/debian_version)
    list(APPEND CPACK_GENERATOR DEB)
    install_library(multiarch lib/${CMAKE_LIBRARY_ARCHITECTURE} EXCLUDE_FROM_ALL)
endif()
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/package-layout.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package-finish.cmake)
set(CPACK_BUILD_FOLDER ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_PROGRAM ${CMAKE_STRIP})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_FILE_NAME clferry-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT clferry CACHE STRING "The Maintainer field of the .deb")

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "fast transfers between programs and OpenCL kernels")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "A C library that picks among zero-copy, pinned memory and threaded staging by
measuring the device, and a command that probes a device, tells why an
unmodified program's transfers are slow or wrong, and speeds them up.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# clferry.h includes OpenCL's headers. A driver is only suggested, since many come from outside the archive.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ocl-icd-opencl-dev | opencl-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "pocl-opencl-icd | opencl-icd")
# CPack's own shlibs file comes with a warning for each layer, as those have no soname.
file(WRITE ${PROJECT_BINARY_DIR}/debian/shlibs "libclferry ${PROJECT_VERSION_MAJOR} clferry (>= ${PROJECT_VERSION})\n")
file(WRITE ${PROJECT_BINARY_DIR}/debian/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/debian/shlibs ${PROJECT_BINARY_DIR}/debian/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
