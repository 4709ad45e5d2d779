/* Mappings that are anonymous, or of a file and read-only. */
#pragma once

#include <sys/types.h>

enum { PROT_NONE, PROT_READ, PROT_WRITE };
enum { MAP_SHARED = 1, MAP_PRIVATE = 2, MAP_ANONYMOUS = 4 };
#define MAP_FAILED NULL

void *mmap(void *address, size_t bytes, int protection, int flags, int descriptor, off_t offset);
int munmap(void *pages, size_t bytes);

/* libgcc has another of this name. */
#define mprotect posix_mprotect
int mprotect(void *pages, size_t bytes, int protection);
