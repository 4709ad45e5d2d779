/* for_programs.h has poll. */
