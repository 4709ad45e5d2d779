# The command on Windows.
find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_library(JANSSON_LIBRARY jansson REQUIRED)

file(GLOB measuring_sources CONFIGURE_DEPENDS measure/*.c probe/*.c bench/*.c os/setenv_list.c os/windows/tool/*.c)
list(FILTER measuring_sources EXCLUDE REGEX "/entry\\.c$")
add_library(clferry_measuring STATIC ${measuring_sources})
target_link_libraries(clferry_measuring PUBLIC clferry_internals clferry_os_guest clferry_static dbghelp)

# Without what needs libdw or a preloaded library.
file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.c trace/*.c doctor/*.c)
list(FILTER command_sources EXCLUDE REGEX "/(collect/symbols|collect/helpers|launch/preload)\\.c$")
add_executable(clferry_command ${command_sources} layer/common/stats.c os/windows/tool/entry.c)
add_executable(clferry::command ALIAS clferry_command)
include(cli/report/page/embed.cmake)
target_include_directories(clferry_command SYSTEM PRIVATE ${JANSSON_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(clferry_command PRIVATE clferry_measuring ${JANSSON_LIBRARY})
target_link_options(clferry_command PRIVATE -municode -static-libgcc)
add_dependencies(clferry_command clferry-run clferry-record)
set_target_properties(clferry_command PROPERTIES OUTPUT_NAME clferry EXPORT_NAME command
                                                 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
