# What a wheel holds beside the package's Python files. pyproject.toml drives this.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
add_library(clferry_python MODULE ${sources})
target_include_directories(clferry_python PRIVATE ../include)
# NumPy's first: Debian links its own, older headers into Python's folder.
target_include_directories(clferry_python SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS} ${Python_INCLUDE_DIRS}
                                                         ${OpenCL_INCLUDE_DIRS})
set_source_files_properties(extension/loader.c PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src
                                                          COMPILE_DEFINITIONS CL_USE_DEPRECATED_OPENCL_1_2_APIS)
# It names the static library by its file, since the target would bring an OpenCL library of its own.
target_link_libraries(clferry_python PRIVATE $<TARGET_FILE:clferry_static> Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(clferry_python PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
add_dependencies(clferry_python clferry_static clferry_command)
# A build without the GIL has no stable ABI.
set(abi abi3)
if(Python_SOABI MATCHES "^cpython-[0-9]+t")
    set(abi ${Python_SOABI})
else()
    target_compile_definitions(clferry_python PRIVATE Py_LIMITED_API=0x030A0000)
endif()
set_target_properties(clferry_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .${abi}.so)

install(TARGETS clferry_python DESTINATION clferry)
install(FILES _clferry_command.py DESTINATION .)
# The command finds its layers beside itself.
install(TARGETS clferry_command clferry-preload clferry-run clferry-record clferry-attach
        DESTINATION clferry/libexec)
install(PROGRAMS python-block DESTINATION clferry/libexec)
if(CLFERRY_CONDA_ENV)
    include(../cmake/glibc-2.17/bundle.cmake)
    install_bundled_libraries(clferry/libexec clferry/libexec/bundled clferry/libexec/licences)
endif()
get_target_property(platforms clferry-preload PLATFORMS)
foreach(platform ${platforms})
    # A wheel cannot hold links.
    file(REAL_PATH ${PROJECT_BINARY_DIR} built)
    if(platform MATCHES ^i.86$)
        string(APPEND built /${platform})
    endif()
    install(PROGRAMS ${built}/libclferry-preload.so DESTINATION clferry/libexec/${platform})
endforeach()
