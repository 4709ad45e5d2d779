/* for_programs.h has getrusage. */
