/* Everything that clferry asks of the operating system. Each system has a folder that implements it.
 * A function that returns int gives 0 or an errno value, unless it says otherwise. */
#pragma once

#ifdef _WIN32
#include "os/windows/types.h"
#else
#include "os/linux/types.h"
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Threads ---- */

/* Starts a joinable thread that takes none of the program's asynchronous signals, and may run on every CPU of the
 * process, wherever the caller is pinned. */
int fy_thread_start(fy_thread *thread, const char *name, void *(*run)(void *), void *argument);
void fy_thread_join(fy_thread thread);
void fy_yield(void);

/* As fy_thread_start, for a thread that nobody joins. False if it could not start. */
bool fy_thread_start_detached(const char *name, void *(*run)(void *), void *argument);

/* For the start of a thread that first frees memory much later. Its arena could then land where the program has just
 * unmapped and is about to map again. */
static inline void fy_thread_reserve_arena(void) {
    void *volatile first = malloc(1);
    free(first);
}

/* Never 0. An id may be used again once its thread has ended. */
uint64_t fy_thread_id(void);
bool fy_thread_is_alive(uint64_t id);

/* One pointer for each thread, at first NULL. Unlike mingw's thread-local variables, it outlives all destructors. */
void fy_thread_set_owner(const void *owner);
const void *fy_thread_owner(void);

void fy_mutex_init(fy_mutex *mutex);
void fy_mutex_destroy(fy_mutex *mutex);
void fy_mutex_lock(fy_mutex *mutex);
bool fy_mutex_lock_for(fy_mutex *mutex, double seconds); /* false after that time, which may be 0 */
void fy_mutex_unlock(fy_mutex *mutex);

void fy_cond_init(fy_cond *cond);
void fy_cond_destroy(fy_cond *cond);
void fy_cond_wait(fy_cond *cond, fy_mutex *mutex);
/* False after that time. Not for a condition that was made by FY_COND_INIT. */
bool fy_cond_wait_for(fy_cond *cond, fy_mutex *mutex, double seconds);
void fy_cond_signal(fy_cond *cond);
void fy_cond_broadcast(fy_cond *cond);

/* Posting takes no lock, so any thread may do it at any time. A signal does not end a wait. */
void fy_semaphore_init(fy_semaphore *semaphore);
void fy_semaphore_destroy(fy_semaphore *semaphore);
void fy_semaphore_post(fy_semaphore *semaphore);
void fy_semaphore_wait(fy_semaphore *semaphore);
bool fy_semaphore_wait_for(fy_semaphore *semaphore, double seconds); /* false after that time, which may be 0 */

void fy_once(fy_once_flag *flag, void (*run)(void));

/* Handlers as pthread_atfork takes them. Any may be NULL. Add them during set-up: with musl, and glibc 2.28 to 2.35,
 * this waits for the handlers of a fork on another thread, which may be waiting for the caller. */
int fy_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* Bracket a short section that holds a lock which the child of a fork may need. They nest. A fork waits a second at
 * most for such sections, and a section a quarter of that for a fork. */
void fy_fork_block(void);
void fy_fork_unblock(void);

/* Before an outermost section of a kind that threads may keep open without a gap: lets a waiting fork go first. */
void fy_fork_give_way(void);

/* As atexit, but also from a shared library `run` comes while the other threads are alive. It may come again later. */
int fy_at_exit(void (*run)(void));

/* ---- Calling the program's code, which may throw, longjmp, end its thread or be cancelled ---- */

/* Calls body(argument). If that does not return, cleanup(argument) runs while the caller's frames are still intact. The
 * thread cannot be cancelled meanwhile, except between the body's calls of fy_cancel_allow and fy_cancel_forbid. */
void fy_with_cleanup(void (*body)(void *), void (*cleanup)(void *), void *argument);
void fy_cancel_allow(void);
void fy_cancel_forbid(void);

/* Calls `body`, and returns false if it threw. The exception is destroyed. */
bool fy_catch(void (*body)(void *), void *argument);

/* Puts off the calling thread's asynchronous signals. Faults still reach their handlers. */
void fy_signals_block(fy_signal_mask *previous);
void fy_signals_restore(const fy_signal_mask *previous);
bool fy_may_be_in_signal_handler(void);

/* Puts off the cancellation of the calling thread. Returns what to restore. */
int fy_cancellation_disable(void);
void fy_cancellation_restore(int previous);

/* ---- Clocks ---- */

/* Both are monotonic, and the same in every process. */
uint64_t fy_nanoseconds(void);
double fy_seconds(void);

double fy_process_cpu_seconds(void);

/* A signal may cut it short. */
void fy_sleep(double seconds);

/* ---- CPUs ---- */

/* How many the calling thread may run on, and how many at least one thread of the process may. */
size_t fy_thread_cpus(void);
size_t fy_process_cpus(void);

/* fy_process_cpus, or the control group's quota if that is less. */
size_t fy_usable_cpus(void);

/* The machine's CPUs less its threads that want one right now, so negative if some wait. All where that is unknown. */
long fy_idle_cpus(void);

/* Lets a running thread use all CPUs of the process. */
void fy_unpin_thread(fy_thread thread);

/* ---- Pages ---- */

/* Whether two ranges of memory have a byte in common. NULL stands for no range. */
static inline bool fy_overlaps(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return a && b && (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

size_t fy_page_bytes(void);
uint64_t fy_physical_memory_bytes(void);

/* How much memory the process can expect to get: what is available, or its control group's limit. */
uint64_t fy_memory_limit(void);

/* Page-aligned memory, in huge pages if it is large enough. NULL if there is none. */
void *fy_pages_alloc(size_t bytes);

/* As aligned_alloc. What it or fy_pages_alloc gives goes to fy_aligned_free. */
void *fy_aligned_alloc(size_t alignment, size_t bytes);
void fy_aligned_free(void *memory);

/* False also where the system cannot tell. */
bool fy_page_is_read_only(const void *address);

/* Stores random bytes through a pointer that may be read-only, where it returns false instead of crashing. */
bool fy_store_random(void *memory, size_t bytes);

/* ---- Mapping events ---- */

struct fy_memory_area {
    uintptr_t start, end;
    bool is_writable;
    bool is_anonymous; /* and private: only this process can change which pages it has */
};

/* Describes the run of mappings that holds the range; a property is true if all have it. False if there is a hole. */
bool fy_mapping_of(const void *memory, size_t bytes, struct fy_memory_area *mapping);

/* Hooks the C library's calls that change pages without an event; false if it cannot. Call it early, since an address
 * of such a function that the program has stored passes the hook by. Only the first call does anything. */
bool fy_monitor_hook_libc(void);

/* The monitor reports when watched addresses come to mean other pages. Start it once, holding no lock. Both give NULL
 * while it works, and else a sentence on why not. Once it has stopped it has reported a change of everything. */
const char *fy_monitor_start(void);
const char *fy_monitor_failure(void);

/* Watches a range that fy_mapping_of has found anonymous. Call it with signals blocked. */
bool fy_monitor_watch(const struct fy_memory_area *mapping);

/* On return, every change whose call has returned has been reported. `is_thorough` adds, for one system call, those
 * whose effect another thread could have seen already. No lock. */
void fy_monitor_sync(bool is_thorough);

/* Whether there are reports that no finished drain has seen. No lock and no system call. */
bool fy_monitor_has_changes(void);

/* Passes the reports to `mark`, with those of every call that has returned. One thread at a time. */
void fy_monitor_drain(void (*mark)(uintptr_t start, uintptr_t end));

/* Sleeps until there may be a report. For one thread. */
void fy_monitor_wait(void);

/* ---- Environment and dynamic loading ---- */

/* NULL in a setuid program. */
const char *fy_getenv(const char *name);

/* The user's folder for caches is the result followed by `*rest`. NULL if FY_NO_CACHE_FOLDER holds. */
const char *fy_cache_folder(const char **rest);

/* The function of this name in the program's global scope, or NULL. */
void *fy_global_function(const char *name);

/* Keeps the library that holds `address` loaded for good. It keeps errno and leaves no dlerror. */
bool fy_library_keep_loaded(const void *address);

/* ---- Files ---- */

/* Reads up to `capacity` bytes. A device or a pipe reads as empty: it might block, or lose what is read. */
int fy_file_read(const char *path, void *data, size_t capacity, size_t *bytes);

/* A file that is written whole or not at all. The new contents go to a temporary file, which takes the old one's place
 * and mode on commit. Symbolic links are followed. A device, a pipe or /dev/fd/N is written to directly. */
struct fy_file {
    FILE *stream; /* NULL once committed or discarded */
    bool is_direct;
    char path[FY_PATH_BYTES]; /* absolute, with the links followed */
};

/* Fails if `path` cannot be written, and leaves it as it is. Waits for a named pipe's reader. */
int fy_file_open(const char *path, struct fy_file *file);

/* Both close the stream. A commit makes the folder again if it has been removed, and fails if any write has. */
int fy_file_commit(struct fy_file *file);
void fy_file_discard(struct fy_file *file);

/* Open, write and commit, for use inside other people's programs: it raises no signal, and fails on a named pipe that
 * has no reader. The folder must exist. */
int fy_file_write(const char *path, const void *data, size_t bytes);

struct fy_folder_lock {
    fy_descriptor descriptor;
    char folder[FY_PATH_BYTES];
};

/* Creates the folder of `path` and locks it against other processes, for reading that file and replacing it. Links are
 * followed. False only if it stays locked for `seconds`: a folder that cannot be opened or locked goes without. */
bool fy_folder_lock(const char *path, double seconds, struct fy_folder_lock *lock);
void fy_folder_unlock(const struct fy_folder_lock *lock);

/* The copy is closed on exec. */
int fy_descriptor_duplicate(fy_descriptor descriptor, fy_descriptor *copy);
void fy_descriptor_close(fy_descriptor descriptor);

/* ---- dma-bufs. A memfd serves as one without fences. ENOSYS on a system that has none. ---- */

int fy_dma_buf_query(fy_descriptor descriptor, uint64_t *bytes, bool *is_writable);
int fy_dma_buf_map(fy_descriptor descriptor, size_t bytes, bool is_writable, void **pages);
void fy_dma_buf_unmap(void *pages, size_t bytes);

/* A reader waits for the fences of writers, and a writer for all. ETIMEDOUT after that time; EIO if a fence failed. */
int fy_dma_buf_wait(fy_descriptor descriptor, bool writes, int seconds);

/* Keeps the CPU's caches coherent. Call before and after each access to the mapping, with the same `writes`. */
int fy_dma_buf_sync(fy_descriptor descriptor, bool begins, bool writes);

/* ---- Inside other programs ---- */

/* Sends all calls of a library's function, such as libc's madvise, to `replacement`: those of loaded modules, the
 * caller's included, and of modules loaded later. `*original` is set first. Not covered: aliases, calls within that
 * library, addresses that a program has stored, and a call that another thread binds at that very moment.
 * False if the program defines the name itself or the system forbids the change; a part may then be done. There is no
 * way back, so the caller must stay loaded. It waits while another thread relocates a library, and fails once the
 * process has spent 10 s so. Before glibc 2.35, and after a fork, it waits for that thread's constructors too, from a
 * quarter of a second on. */
bool fy_hook_function(const char *name, void *replacement, void **original);

/* A program or shared library in memory. The pointer is good only during a visit. */
struct fy_module;

/* Visits the modules in the order of loading, and returns true as soon as `visit` does. Visits may nest. */
bool fy_modules_each(bool (*visit)(const struct fy_module *module, void *argument), void *argument);

/* The function that it exports under this name. NULL if there is none, or if it is data or an IFUNC. */
void *fy_module_function(const struct fy_module *module, const char *name);

/* Only the layers and the command link the rest of this section. */

/* The segment that holds the address. Empty if there is none, or if the module is the program. */
struct fy_address_range {
    uintptr_t start, bytes;
} fy_library_segment(const struct fy_module *module, const void *address);

/* Whether the text is among its constants. Segments of more than `most_bytes` are not searched. */
bool fy_module_has_string(const struct fy_module *module, const char *text, size_t most_bytes);

/* Like fy_hook_function, for one module's exports. Its own references that are bound already stay as they are. */
struct fy_redirection {
    const char *name;
    void *from, *to;
};
bool fy_module_redirect(const struct fy_module *module, const struct fy_redirection *list, size_t count);

/* A preloaded library learns of new modules in a function that it defines as `FY_LOAD_HOOK(name) { ... }`, and that
 * calls fy_visit_new_modules. The callbacks run under the dynamic linker's lock, perhaps before any allocator works. */
struct fy_load_watch {
    void (*hook)(void);  /* that function */
    void (*start)(void); /* once, before the first visit */
    void (*visit)(const struct fy_module *module);
};
void fy_visit_new_modules(const struct fy_load_watch *watch);

/* During such a visit: false if no other module can have called this one yet. Slow. */
bool fy_module_may_have_run(const struct fy_module *module);

/* Loads a library and gives its function, or NULL. It keeps errno and leaves no dlerror. */
void *fy_load_function(const char *path, const char *name);

/* For a preloaded library's `start`. From then on an observer, once set, sees each range just before the program frees
 * or unmaps it. It does not see its own. */
typedef void fy_free_observer(const void *start, size_t bytes);
void fy_hook_frees(void);
void fy_observe_frees(fy_free_observer *function);

/* After fy_hook_frees: the bytes from `pointer` to the end of its heap block, or 0 if unknown. It takes no lock. */
size_t fy_heap_room(const void *pointer);

/* False if the allocator cannot be hooked, or is a sanitizer's. It waits as fy_hook_function does. */
bool fy_watch_allocations(void);

/* A large heap block that was allocated after fy_watch_allocations, and holds the start of a transfer given to
 * fy_keep_block_at, is not freed, but goes to the next allocation that it fits. One whose mapping has changed, as by
 * mprotect, is freed. At most `limit_bytes` are kept, for a few seconds; a block that has been passed on counts too,
 * until a transfer covers most of it. None of these three takes a lock. */
void fy_keep_freed_blocks(size_t limit_bytes);
void fy_keep_block_at(const void *start, size_t bytes);
size_t fy_kept_bytes(void);

static inline bool fy_kept_block_fits(uint64_t block_bytes, uint64_t bytes) {
    return block_bytes >= bytes && block_bytes / 2 <= bytes;
}

/* A NULL value removes the variable. The second joins two lists, of which either may be empty or NULL. */
bool fy_setenv(const char *name, const char *value);
bool fy_setenv_list(const char *name, const char *head, const char *tail);

uint64_t fy_process_id(void);
const char *fy_process_name(void);
bool fy_is_main_thread(void);

/* Has `run` called, perhaps several times, when this thread calls exit or, unless it is the main one, ends. It comes
 * before all exit handlers. If fy_hook_function misses the exit, it comes only before those that were there at a recent
 * call of this, so call it each time that it matters, holding no lock. The caller must stay loaded. */
void fy_on_thread_exit(void (*run)(void *unused));

/* The same for a library's constructor, where one call serves every exit. False if the system has no such way. */
bool fy_on_loading_thread_exit(void (*run)(void *unused));

/* 0 on a stack of unknown size, such as a coroutine's. */
size_t fy_stack_bytes_left(void);

/* Without stdio, so a signal handler may call it. */
void fy_write_stderr(const char *text, size_t bytes);

/* For memory that may be gone. These three keep errno and are no cancellation points. Gathering gives EFAULT for
 * pages that cannot be read. An absent page is mapped, but has no physical memory. */
struct fy_piece {
    const void *start;
    size_t bytes;
};
enum { FY_MOST_PIECES = 1024 };
int fy_process_gather(void *to, const struct fy_piece *pieces, size_t count);
bool fy_has_unmapped_pages(const void *start, size_t bytes);
bool fy_page_is_absent(const void *address);
uint64_t fy_page_faults(void); /* of the whole process, without those that read a file */

struct fy_stack_frame {
    uintptr_t return_address, stack_pointer; /* the function goes on with these */
    bool is_interrupted;                     /* by a signal, not by a call */
};

/* Visits the calling thread's frames from the innermost, which is its own, while `visit` returns true. */
void fy_backtrace(bool (*visit)(const struct fy_stack_frame *frame, void *argument), void *argument);

/* The name by which the module that holds `address` was loaded: empty for the program, NULL if there is none. */
const char *fy_module_at(uintptr_t address, uintptr_t *offset);

/* The absolute path, without links, for such a name. NULL on failure; pass it to free. */
char *fy_module_file(const char *name);

/* Maps the start of the memory that the command has shared by fy_channel_open. NULL if there is none or it is out of
 * reach. The program may afterwards close any file, change its user or enter a sandbox. */
void *fy_channel_map(const char *variable, size_t bytes);

/* Replaces whole pages of that mapping by `new_bytes` that begin `distance` bytes further on. Returns their address,
 * or NULL and leaves the old ones mapped. */
void *fy_channel_advance(void *window, size_t bytes, size_t distance, size_t new_bytes);

/* Gives mapped pages their memory now. After false, a store to them may kill the process. */
bool fy_channel_commit(void *window, size_t bytes);

/* Replaces pages of that mapping by private zeros, so that the shared memory can be freed. Other threads may use them.
 */
void fy_channel_detach(void *window, size_t bytes);

/* Stores into a table of functions that other threads call through, even if that is read-only. One thread at a time. */
bool fy_patch_pointer(void **slot, void *value);

/* ---- Measuring and reporting. Only the command links the functions from here on. ---- */

/* Pages that nothing has touched or pinned before, or NULL. Discarding makes them so again, at the same address. */
void *fy_pages_map(size_t bytes);
void fy_pages_discard(void *pages, size_t bytes);
void fy_pages_unmap(void *pages, size_t bytes);

/* Loads the system's OpenCL library for good, or returns NULL and the cause. A function that it lacks is NULL. */
void *fy_opencl_library_open(const char **failure);
void *fy_library_function(void *library, const char *name);

/* All zero for anything but a regular file. Links are followed. */
struct fy_file_status {
    bool is_regular, has_data, is_executable, is_standard_input;
    const char *stream_path; /* if standard output or error goes to the file, that stream's path for fy_file_open */
};

struct fy_file_status fy_file_status(const char *path);

/* As fopen with "rb", for a path in the form that the other functions take. Sets errno. */
FILE *fy_stream_open(const char *path);

/* The size of the file behind a stream. 0 if it has none, as for a pipe. */
uint64_t fy_stream_bytes(FILE *stream);

/* False if either is NULL or does not exist. */
bool fy_is_same_file(const char *path, const char *other);

/* A write past the limit on a file's size then fails instead of ending the process. Children inherit this. */
void fy_ignore_file_size_signal(void);

bool fy_is_terminal(FILE *stream);
int fy_terminal_columns(FILE *stream); /* 0 if unknown */

/* ---- Starting programs ---- */

/* Call before opening any file, which would otherwise take the place of a closed standard stream. A program that is
 * started still finds that closed. */
void fy_reserve_standard_files(void);

/* The exit codes of a shell that cannot start a program. */
enum { FY_EXIT_CANNOT_RUN = 126, FY_EXIT_NOT_FOUND = 127 };

struct fy_child {
    int start_error;       /* an errno value, if it never began */
    int exit_code, signal; /* both are set only on Windows, for an exception and the nearest of Linux's signals */
};

/* Runs a program to its end, and forwards signals to it. `words` are the last of the command's own arguments.
 * Afterwards the command has no standard input or output. */
struct fy_child fy_run_program(char **words);

/* Ends the command as the signal ended the program. Returns an exit code if that fails. */
int fy_die_of_signal(int number);

/* Calls `run` in a process of its own, with a zeroed result. That may be a new one, so the argument holds no pointer.
 * False, with `result` untouched, if that process fails. */
bool fy_run_isolated(void (*run)(const void *argument, void *result), const void *argument, size_t argument_bytes,
                     void *result, size_t result_bytes);

/* The file that fy_run_program would start. */
bool fy_find_program(const char *name, char path[FY_PATH_BYTES]);

/* A sentence on why that program cannot load our libraries, or NULL if its file shows no reason. */
const char *fy_preload_obstacle(const char *name);

/* Whether a folder, given relative to the command's own, has both libraries. `folder` gets the path that was tried. */
bool fy_find_libraries(const char *relative, char folder[FY_PATH_BYTES], const char *preload, const char *layer);

/* If not every child could load the two libraries from `folder`, replaces it by a path where they can. Sets errno. */
bool fy_make_loadable(char folder[FY_PATH_BYTES], const char *preload, const char *layer);

/* Has every program that starts from now on load the library before its own. Sets errno. */
bool fy_preload_in_children(const char *folder, const char *name);

/* Memory in which the layers in a program and its children leave their results. Only written pages take up room. */
struct fy_channel {
    uint64_t bytes;
    void *start; /* a mapping of `mapped_bytes`, whose first 8 are reserved; NULL unless the channel is open */
    size_t mapped_bytes;
    char failure[128]; /* why it could not be opened */
    struct fy_channel_handles handles;
};

struct fy_channel_params {
    const char *variable;             /* of the environment, by which children find the channel */
    uint64_t least_bytes, most_bytes; /* it gets as many as the system's limits allow */
    size_t mapped_bytes;
};

bool fy_channel_open(struct fy_channel_params params, struct fy_channel *channel);

/* Copies bytes from any part of the memory. False unless it got them all. */
bool fy_channel_read(const struct fy_channel *channel, uint64_t offset, void *to, size_t bytes);

/* No further process gets the memory. */
void fy_channel_stop(struct fy_channel *channel);

/* Frees the pages past `mapped_bytes`, also if a process that outlives the command still has the memory. */
void fy_channel_close(struct fy_channel *channel);

/* ---- Only on Windows, where the OpenCL loader alone starts a layer, and there is no libdw ---- */

/* The command's own folder, by a name that the loader can read in OPENCL_LAYERS. EILSEQ if it has none. */
int fy_layer_folder(char folder[FY_PATH_BYTES]);

/* Whether this process, and so a program that it starts, has more than medium integrity. */
bool fy_is_elevated(void);

/* What the debug information of the module at `path` says of an offset in it. The unknown is empty or 0. */
struct fy_source_place {
    char function[1024], file[FY_PATH_BYTES];
    uint64_t line;
};
void fy_source_place_find(const char *path, uint64_t offset, struct fy_source_place *place);
void fy_source_places_close(void);
