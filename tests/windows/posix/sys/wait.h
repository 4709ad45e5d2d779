/* for_cpp.h has waitpid. */
