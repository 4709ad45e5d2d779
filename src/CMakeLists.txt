if(NOT WIN32)
    set(threads Threads::Threads)
endif()

# What code needs to see the rooms' own headers.
add_library(clferry_internals INTERFACE)
target_include_directories(clferry_internals INTERFACE . ../include)
target_compile_definitions(clferry_internals INTERFACE _GNU_SOURCE CL_USE_DEPRECATED_OPENCL_1_2_APIS)
target_link_libraries(clferry_internals INTERFACE OpenCL::OpenCL ${threads})

file(GLOB library_sources CONFIGURE_DEPENDS os/${CLFERRY_SYSTEM}/*.c base/*.c driver/*.c device/*.c memory/*.c
     transfer/*.c buffer/*.c flow/*.c open/*.c)
list(FILTER library_sources EXCLUDE REGEX "/driver/loader\\.c$")
add_library(clferry_objects OBJECT ${library_sources})
target_link_libraries(clferry_objects PRIVATE clferry_internals)
# A stage's exception passes through the library, and 32-bit ARM has no unwind tables by default.
target_compile_options(clferry_objects PRIVATE -funwind-tables)

# It reads and writes other modules' memory.
set_source_files_properties(os/linux/elf.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

add_library(clferry SHARED $<TARGET_OBJECTS:clferry_objects>)
add_library(clferry_static STATIC $<TARGET_OBJECTS:clferry_objects>)
foreach(library clferry clferry_static)
    add_library(${library}_loader OBJECT driver/loader.c)
    target_link_libraries(${library}_loader PRIVATE clferry_internals)
    if(library STREQUAL clferry_static OR OpenCL_LIBRARY MATCHES "\\.a$")
        target_compile_definitions(${library}_loader PRIVATE FY_MAY_LINK_STATIC_OPENCL)
    endif()
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${library}_loader>)
    add_library(clferry::${library} ALIAS ${library})
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${library} PUBLIC OpenCL::OpenCL PRIVATE ${threads} ${CMAKE_DL_LIBS})
    set_target_properties(${library} PROPERTIES OUTPUT_NAME clferry LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                                ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

if(WIN32)
    include(os/windows/library.cmake)
    if(CLFERRY_COMMAND)
        find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
        include(layer/windows/layers.cmake)
        include(cli/windows/command.cmake)
    endif()
    return()
endif()

# nodelete: a driver may call a destructor callback of ours after the program has closed the library.
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/clferry.map)
target_link_options(clferry PRIVATE LINKER:--version-script=${version_script} LINKER:-z,nodelete)
set_target_properties(clferry PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                         LINK_DEPENDS ${version_script})

if(CLFERRY_COMMAND)
    find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

    # The parts of src/os that the library does without: guest for the layers, tool for the command. They name the
    # static library by its file, since its target would bring the OpenCL library into a layer.
    foreach(part guest tool)
        file(GLOB part_sources CONFIGURE_DEPENDS os/linux/${part}/*.c)
        add_library(clferry_os_${part} STATIC ${part_sources})
        target_include_directories(clferry_os_${part} PRIVATE .)
        target_compile_definitions(clferry_os_${part} PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
    endforeach()
    target_sources(clferry_os_tool PRIVATE os/setenv_list.c)
    target_compile_options(clferry_os_guest PRIVATE -funwind-tables)
    target_link_libraries(clferry_os_guest INTERFACE $<TARGET_FILE:clferry_static> Threads::Threads ${CMAKE_DL_LIBS})
    add_dependencies(clferry_os_guest clferry_static)
    target_include_directories(clferry_os_tool SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
    target_link_libraries(clferry_os_tool INTERFACE clferry_os_guest)

    add_subdirectory(layer)

    find_package(PkgConfig REQUIRED)
    pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson>=2.13)

    file(GLOB measuring_sources CONFIGURE_DEPENDS measure/*.c probe/*.c bench/*.c)
    add_library(clferry_measuring STATIC ${measuring_sources})
    target_link_libraries(clferry_measuring PUBLIC clferry_internals clferry_os_tool clferry_static m)

    pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)
    file(GLOB_RECURSE doctor_sources CONFIGURE_DEPENDS trace/*.c doctor/*.c)
    list(FILTER doctor_sources EXCLUDE REGEX "/doctor/windows/[^/]*$")
    add_library(clferry_doctor STATIC ${doctor_sources})
    target_compile_definitions(clferry_doctor PUBLIC _FILE_OFFSET_BITS=64)
    target_include_directories(clferry_doctor SYSTEM PUBLIC ${XXHASH_INCLUDE_DIR})
    target_link_libraries(clferry_doctor PUBLIC clferry_os_tool clferry_measuring PRIVATE PkgConfig::libdw)

    file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.c)
    list(FILTER command_sources EXCLUDE REGEX "/cli/windows/[^/]*$")
    add_executable(clferry_command ${command_sources} layer/common/stats.c)
    add_executable(clferry::command ALIAS clferry_command)
    include(cli/report/page/embed.cmake)
    target_link_libraries(clferry_command PRIVATE clferry_doctor PkgConfig::jansson)
    # It opens the OpenCL library itself, when a command needs one.
    target_link_options(clferry_command PRIVATE LINKER:--as-needed)
    file(RELATIVE_PATH command_to_layers ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/clferry)
    target_compile_definitions(clferry_command PRIVATE INSTALLED_LAYERS="${command_to_layers}")
    add_dependencies(clferry_command clferry-preload clferry-run clferry-record clferry-attach)
    set_target_properties(clferry_command PROPERTIES OUTPUT_NAME clferry EXPORT_NAME command
                                                     RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
