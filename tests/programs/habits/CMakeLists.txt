# The helpers have no debug information, like a wrapper library, so that a finding's site is a line of its case. The
# cases are not optimised, which would merge their calls.
file(GLOB cases CONFIGURE_DEPENDS *_cases.c)
set(helpers ../harness.c arrays.c commands.c kernels.c main.c)
set_source_files_properties(${cases} PROPERTIES COMPILE_OPTIONS "-g;-O0")
set_source_files_properties(${helpers} PROPERTIES COMPILE_OPTIONS -g0)
add_executable(habits ${cases} ${helpers})
target_link_libraries(habits PRIVATE program_harness)
