/* Correct programs in which an address stays while the pages behind it change, or which would notice that their memory
 * is watched. Whatever remembers pinned pages by address fails them on a driver that really pins. */
#pragma once

#include "mover.h"

#include <sys/mman.h>
#include <unistd.h>

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

/* Transfers of one range after which pinning it would pay. */
enum { OFTEN = 8 };

extern const struct test_case mapping_cases[], advice_cases[], heap_cases[], file_cases[], process_cases[],
    thread_cases[], call_cases[], descriptor_cases[], sandbox_cases[];

/* `repeating` serves use_often, and `checking` the transfers that come first after a change of pages. Both are plain
 * blocking OpenCL at first. They need `write` and `read`; a round trip prefers `add_one`. */
extern struct mover repeating, checking;

/* The program's main function. */
int run_remapping_cases(int argc, char **argv);

/* A seccomp filter that makes userfaultfd and its ioctls fail with EPERM, in every thread and child, for good.
 * With USERFAULTFD_KILLS set, they kill the process instead. */
bool forbid_userfaultfd(void);

/* ---- Any thread may call these. Each works on `case_bytes` unless it takes a size ---- */

uint32_t new_seed(void);

/* Fills the memory, has the device add one, and checks what comes back. Returns the seed. */
uint32_t round_trip(char *host, size_t bytes);

/* OFTEN round trips. Returns `host`. */
char *use_often(char *host, size_t bytes);

/* New anonymous memory, after use_often. */
char *used_pages(void);

/* The device object has what `expected` has. It is read into memory that no case remaps. */
void expect_on_device(cl_mem buffer, const void *expected, size_t bytes);

/* An upload moves what the program sees there now. The memory is not touched before it. */
void expect_upload(const char *host, size_t bytes);

/* A download arrives where the program looks. */
void expect_download(char *host, size_t bytes);

/* Both, and then use_often. */
void expect_transfers(char *host, size_t bytes);

/* Ends a case: expect_transfers, and munmap. */
void check_and_unmap(char *host);

/* Replaces mapped memory by new anonymous pages. */
char *map_over(char *host, size_t bytes);

/* Maps where the program has just unmapped, or elsewhere if another thread has taken the place. */
char *map_again(char *host, size_t bytes);

/* For a child that has to exit with 0. */
void expect_success(pid_t child);
