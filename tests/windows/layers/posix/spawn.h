/* for_programs.h has posix_spawn. */
