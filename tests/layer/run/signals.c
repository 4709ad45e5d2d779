/* Signals and cancellation at chosen moments of the accelerator's work. This program's pthread_mutex_lock sees each
 * lock that the layer takes. */
#include "semantics.h"

#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_t exiting_thread;
static void (*after_watched_lock)(void);
static _Thread_local bool is_watched;
static const char *watched_library = "libclferry-run";
static unsigned long locks;

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    static _Atomic(int (*)(pthread_mutex_t *)) real;
    if (!real)
        real = (int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, "pthread_mutex_lock");
    int code = real(mutex);
    Dl_info caller;
    if (is_watched && dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, watched_library)) {
        locks++;
        after_watched_lock();
    }
    return code;
}

static void *source;
static cl_mem data, mappable;

static void use_every_path(void) {
    for (enum shape shape = LINEAR; shape <= IMAGE; shape++) {
        cl_event done;
        cl_mem mem = new_filled(shape, 0, 1);
        QUERY(clGetMemObjectInfo, mem, CL_MEM_FLAGS, cl_mem_flags, flags);
        OK(WRITE(.shape = shape, .mem = mem, .host = source, .event = &done));
        wait_and_release(done);
        OK(READ(.shape = shape, .mem = mem, .host = source, .blocks = true));
        /* Not `data`, which the clean-up would release while it is mapped. */
        unmap(mappable, map(mappable, CL_MAP_READ, case_bytes));
        open_and_release(new_gate());
        OK(clReleaseCommandQueue(new_queue(0)));
        release(mem, NULL);
    }
    QUERY(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT, cl_uint, references);
}

static void watch(void (*after_lock)(void)) {
    source = fill(fresh_pages(case_bytes), case_bytes, 1);
    mappable = new_buffer(0, case_bytes, NULL);
    data = new_buffer(0, case_bytes, NULL);
    after_watched_lock = after_lock;
    is_watched = true;
}

static void expect_unstoppable(void) {
    sigset_t blocked;
    int cancel_state;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    EXPECT(sigismember(&blocked, SIGINT) && cancel_state == PTHREAD_CANCEL_DISABLE);
}

static void no_lock_is_held_where_the_thread_can_stop(void) {
    sigset_t blocked;
    int cancel_state;
    watch(expect_unstoppable);
    use_every_path();
    EXPECT(locks > 100);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &cancel_state);
    EXPECT(!sigismember(&blocked, SIGINT) && cancel_state == PTHREAD_CANCEL_ENABLE);
    release(data, NULL);
}

static bool has_line(const char *task, const char *start, char *line, int capacity) {
    char path[320];
    snprintf(path, sizeof path, "/proc/self/task/%s/status", task);
    FILE *file = fopen(path, "r");
    bool is_found = false;
    while (file && !is_found && fgets(line, capacity, file))
        is_found = !strncmp(line, start, strlen(start));
    if (file)
        fclose(file);
    return is_found;
}

static void the_layers_threads_take_no_signal(void) {
    size_t threads = 0;
    char line[256];
    for (int round = 0; round < 3; round++)
        release(new_filled(LINEAR, 0, 1), NULL);
    DIR *tasks = opendir("/proc/self/task");
    EXPECT(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        if (!has_line(task->d_name, "Name:\tclferry-", line, sizeof line) ||
            !has_line(task->d_name, "SigBlk:", line, sizeof line))
            continue;
        unsigned long long blocked = strtoull(line + strlen("SigBlk:"), NULL, 16);
        EXPECT(blocked >> (SIGINT - 1) & blocked >> (SIGALRM - 1) & blocked >> (SIGTERM - 1) & 1);
        threads++;
    }
    closedir(tasks);
    EXPECT(threads >= 2);
}

/* ---- exit from a handler ---- */

static void *use_opencl(void *unused) {
    cl_command_queue own = new_queue(0);
    cl_mem mem = new_buffer(0, case_bytes, NULL);
    upload(own, mem, fresh_pages(case_bytes), case_bytes);
    OK(clFinish(queue));
    OK(clReleaseMemObject(mem));
    OK(clReleaseCommandQueue(own));
    return unused;
}

/* The other thread comes first, so that no call on this one tells the layer what has happened. */
static void clean_up(void) {
    is_watched = false;
    join_thread(start_thread(use_opencl, NULL));
    release(data, NULL);
    close_device();
    puts("cleaned up");
}

static void exit_now(int number) {
    (void)number;
    exit(0); /* NOLINT(bugprone-signal-handler,cert-sig30-c): what is being tested */
}

static void exit_on_signal(void (*handler)(void)) {
    exiting_thread = pthread_self();
    EXPECT(atexit(handler) == 0 && signal(SIGUSR1, exit_now) != SIG_ERR);
}

static void signal_at_chosen_lock(void) {
    const char *chosen = getenv("CASE_LOCK");
    EXPECT(chosen);
    if (locks == strtoul(chosen, NULL, 10))
        raise(SIGUSR1);
}

static void exit_at_a_lock(void) {
    watch(signal_at_chosen_lock);
    exit_on_signal(clean_up);
    for (;;)
        use_every_path();
}

static void signal_now(void) {
    is_watched = false;
    raise(SIGUSR1);
}

static void release_data(void) {
    OK(clReleaseMemObject(data));
    puts("cleaned up");
}

/* The layer does not see clFlush. The driver's lock is one that a marker needs, and the release of a buffer does not.
 */
static void exit_inside_the_driver(void) {
    release(new_buffer(0, case_bytes, NULL), NULL);
    data = new_buffer(0, case_bytes, NULL);
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    exit_on_signal(release_data);
    watched_library = "strict_driver";
    after_watched_lock = signal_now;
    is_watched = true;
    clFlush(queue);
}

/* Runs on the thread that copies the page, and keeps the copy unfinished until the caller is exiting. */
static void signal_from_the_copy(int number) {
    static atomic_flag has_signalled = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_signalled)) {
        signal(number, SIG_DFL);
        return;
    }
    mprotect(source, case_bytes, PROT_READ);
    pthread_kill(exiting_thread, SIGUSR1);
    sleep_milliseconds(100);
}

/* After munmap, the clean-up's own pages could take the source's place, and hide a copy that goes on. */
static void free_and_clean_up(void) {
    EXPECT(mmap(source, case_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == source);
    clean_up();
}

static void prepare_exit_in_copy(void (*handler)(void)) {
    watch(expect_unstoppable);
    is_watched = false;
    upload(queue, data, source, case_bytes);
    exit_on_signal(handler);
    EXPECT(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = signal_from_the_copy}, NULL) == 0);
    EXPECT(mprotect((char *)source + case_bytes / 4, 1, PROT_NONE) == 0);
}

static void exit_inside_a_transfer(void) {
    prepare_exit_in_copy(clean_up);
    upload(queue, data, source, case_bytes);
    pause();
}

/* `handler`, unless NULL, ends the process in place of the usual one. */
static void *exit_inside_a_creation(void *handler) {
    prepare_exit_in_copy(free_and_clean_up);
    EXPECT(!handler || signal(SIGUSR1, (void (*)(int))handler) != SIG_ERR);
    new_buffer(CL_MEM_COPY_HOST_PTR, case_bytes, source);
    pause();
    return NULL;
}

static void exit_inside_a_creation_frees_its_source(void) {
    exit_inside_a_creation(NULL);
}

/* Not the one that has loaded the layer. */
static void exit_on_another_thread(void) {
    join_thread(start_thread(exit_inside_a_creation, NULL));
}

static void exit_by_errx(int number) {
    errx(0, "signal %d", number); /* NOLINT(bugprone-signal-handler,cert-sig30-c): what is being tested */
}

/* No hook sees that exit. */
static void errx_on_another_thread(void) {
    join_thread(start_thread(exit_inside_a_creation, (void *)exit_by_errx));
}

static void *upload_after(void *main_thread) {
    join_thread(*(pthread_t *)main_thread);
    upload(queue, data, source, case_bytes);
    EXPECT(object_holds(LINEAR, data, 1, 0));
    exit(0);
}

static void the_main_thread_ends_first(void) {
    static pthread_t main_thread;
    watch(expect_unstoppable);
    is_watched = false;
    upload(queue, data, source, case_bytes);
    main_thread = pthread_self();
    start_thread(upload_after, &main_thread);
    pthread_exit(NULL);
}

/* ---- Cancellation ---- */

static void *work_with_cancellation_pending(void *unused) {
    pthread_cancel(pthread_self());
    upload(queue, data, source, case_bytes);
    new_buffer(CL_MEM_COPY_HOST_PTR, case_bytes, source);
    locks++;
    pthread_testcancel();
    return unused;
}

static void cancellation_waits_for_the_calls_end(void) {
    void *result;
    watch(expect_unstoppable);
    is_watched = false;
    EXPECT(pthread_join(start_thread(work_with_cancellation_pending, NULL), &result) == 0);
    EXPECT(result == PTHREAD_CANCELED && locks == 1 && object_holds(LINEAR, data, 1, 0));
    release(data, NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(no_lock_is_held_where_the_thread_can_stop),
        CASE(the_layers_threads_take_no_signal),
        CASE(exit_at_a_lock),
        CASE(exit_inside_the_driver),
        CASE(exit_inside_a_transfer),
        CASE(exit_inside_a_creation_frees_its_source),
        CASE(exit_on_another_thread),
        CASE(errx_on_another_thread),
        CASE(the_main_thread_ends_first),
        CASE(cancellation_waits_for_the_calls_end),
        {0},
    };
    choose_size(16 * MiB, MiB);
    return run_cases((const struct test_case *[]){cases, NULL}, argc, argv);
}
