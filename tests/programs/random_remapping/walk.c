#include "walk.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define REGION_BYTES MiB
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

enum { REGIONS = 3, HABITS = 2, STEPS = 200, ROW_BYTES = 1024 };

struct range {
    size_t offset, bytes;
};

struct region {
    char *host, *model;
    struct range habits[HABITS]; /* most transfers repeat one of these, so that a cache pins them */
};

static struct region regions[REGIONS];
static cl_mem buffer;
static char *buffer_model, *witness;
static uint64_t state;

static size_t below(size_t limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}

static struct range any_rows(void) {
    size_t bytes = (1 + below(below(4) ? REGION_BYTES / ROW_BYTES : 64)) * ROW_BYTES;
    return (struct range){4 * below((REGION_BYTES - bytes) / 4 + 1), bytes};
}

static struct range any_pages(void) {
    size_t count = REGION_BYTES / PAGE;
    size_t pages = below(2) ? 1 : 1 + below(count);
    return (struct range){below(count - pages + 1) * PAGE, pages * PAGE};
}

/* ---- Plain OpenCL ---- */

static const size_t corner[3];

static void write_blocking(cl_mem to, const char *from, size_t bytes) {
    upload(queue, to, from, bytes);
}

static void read_blocking(cl_mem from, char *to, size_t bytes) {
    download(queue, from, to, bytes);
}

static void write_and_finish(cl_mem to, const char *from, size_t bytes) {
    OK(clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, bytes, from, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void read_and_wait(cl_mem from, char *to, size_t bytes) {
    cl_event done;
    OK(clEnqueueReadBuffer(queue, from, CL_FALSE, 0, bytes, to, 0, NULL, &done));
    OK(clWaitForEvents(1, &done));
    OK(clReleaseEvent(done));
}

static void write_rectangle(cl_mem to, const char *from, size_t bytes) {
    const size_t region[3] = {ROW_BYTES, bytes / ROW_BYTES, 1};
    OK(clEnqueueWriteBufferRect(queue, to, CL_TRUE, corner, corner, region, 0, 0, 0, 0, from, 0, NULL, NULL));
}

static void read_rectangle(cl_mem from, char *to, size_t bytes) {
    const size_t region[3] = {ROW_BYTES, bytes / ROW_BYTES, 1};
    OK(clEnqueueReadBufferRect(queue, from, CL_TRUE, corner, corner, region, 0, 0, 0, 0, to, 0, NULL, NULL));
}

static void write_by_creating(cl_mem to, const char *from, size_t bytes) {
    cl_mem copy = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, (void *)from);
    OK(clEnqueueCopyBuffer(queue, copy, to, 0, 0, bytes, 0, NULL, NULL));
    release(copy, NULL);
}

static void add_one_in_place(char *host, size_t bytes) {
    cl_mem lent = new_buffer(CL_MEM_USE_HOST_PTR, bytes, host);
    launch(queue, lent, lent, bytes);
    unmap(lent, map(lent, CL_MAP_READ, bytes));
    release(lent, NULL);
}

static const struct mover plain_movers[] = {
    {"blocking", write_blocking, read_blocking, NULL},
    {"non-blocking", write_and_finish, read_and_wait, NULL},
    {"rectangle", write_rectangle, read_rectangle, NULL},
    {"host pointer", write_by_creating, NULL, add_one_in_place},
};

/* ---- Transfers ---- */

static void transfer(struct region *region, const struct mover *mover) {
    struct range range = below(4) ? region->habits[below(HABITS)] : any_rows();
    char *host = region->host + range.offset;
    char *model = region->model + range.offset;
    size_t choice = below(3);
    if (mover->add_one && (choice == 0 || !mover->write)) {
        mover->add_one(host, range.bytes);
        for (size_t i = 0; i < range.bytes / 4; i++)
            ((uint32_t *)model)[i]++;
    } else if (mover->read && choice == 1) {
        fill(buffer_model, range.bytes, (uint32_t)below(INT32_MAX));
        upload(queue, buffer, buffer_model, range.bytes);
        mover->read(buffer, host, range.bytes);
        memcpy(model, buffer_model, range.bytes);
    } else {
        /* Otherwise the driver may be the first to touch the pages. */
        if (below(2))
            memcpy(host, fill(model, range.bytes, (uint32_t)below(INT32_MAX)), range.bytes);
        mover->write(buffer, host, range.bytes);
        memcpy(buffer_model, model, range.bytes);
        download(queue, buffer, witness, REGION_BYTES);
        EXPECT(!memcmp(witness, buffer_model, REGION_BYTES));
    }
    EXPECT(!memcmp(region->host, region->model, REGION_BYTES));
}

/* ---- Changes of the pages ---- */

static void map_over(struct region *region) {
    struct range range = any_pages();
    EXPECT(mmap(region->host + range.offset, range.bytes, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    memset(region->model + range.offset, 0, range.bytes);
}

/* The address is a hint, since another thread may take it. */
static void unmap_and_map(struct region *region) {
    EXPECT(munmap(region->host, REGION_BYTES) == 0);
    region->host = mmap(region->host, REGION_BYTES, READ_WRITE, ANONYMOUS, -1, 0);
    EXPECT(region->host != MAP_FAILED);
    memset(region->model, 0, REGION_BYTES);
}

static void discard(struct region *region) {
    struct range range = any_pages();
    EXPECT(madvise(region->host + range.offset, range.bytes, MADV_DONTNEED) == 0);
    memset(region->model + range.offset, 0, range.bytes);
}

static void free_lazily(struct region *region) {
    struct range range = any_pages();
    char *host = region->host + range.offset;
    EXPECT(madvise(host, range.bytes, MADV_FREE) == 0 && madvise(host, range.bytes, MADV_PAGEOUT) == 0);
    memcpy(host, region->model + range.offset, range.bytes);
}

/* Page by page, since a region may be several mappings by now. */
static void move_pages(struct region *region) {
    struct region *target = &regions[((size_t)(region - regions) + 1) % REGIONS];
    struct range range = any_pages();
    for (size_t at = range.offset; at < range.offset + range.bytes; at += PAGE)
        EXPECT(mremap(region->host + at, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
                      target->host + at) != MAP_FAILED);
    memcpy(target->model + range.offset, region->model + range.offset, range.bytes);
    memset(region->model + range.offset, 0, range.bytes);
}

static void move_a_copy_here(struct region *region) {
    char *copy = memcpy(fresh_pages(REGION_BYTES), region->model, REGION_BYTES);
    EXPECT(mremap(copy, REGION_BYTES, REGION_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, region->host) != MAP_FAILED);
}

static void protect_for_a_while(struct region *region) {
    struct range range = any_pages();
    EXPECT(mprotect(region->host + range.offset, range.bytes, PROT_READ) == 0);
    upload(queue, buffer, region->host, REGION_BYTES);
    download(queue, buffer, buffer_model, REGION_BYTES);
    EXPECT(!memcmp(buffer_model, region->model, REGION_BYTES));
    EXPECT(mprotect(region->host + range.offset, range.bytes, READ_WRITE) == 0);
}

static pid_t child;
static int child_pipe;

static void end_child(void) {
    int status;
    if (child)
        EXPECT(close(child_pipe) == 0 && waitpid(child, &status, 0) == child && status == 0);
    child = 0;
}

/* The child lives until the next one starts, and then checks that the parent's transfers have not reached it. */
static void fork_child(struct region *region) {
    int ends[2];
    char byte;
    end_child();
    EXPECT(pipe(ends) == 0 && (child = fork()) >= 0);
    if (!child)
        _exit(close(ends[1]) != 0 || read(ends[0], &byte, 1) != 0 ||
              memcmp(region->host, region->model, REGION_BYTES) != 0 ||
              munmap(memset(region->host, 1, REGION_BYTES), REGION_BYTES) != 0);
    close(ends[0]);
    child_pipe = ends[1];
}

static const struct change {
    const char *name;
    void (*apply)(struct region *);
} changes[] = {CASE(map_over),         CASE(unmap_and_map),       CASE(discard),   CASE(free_lazily), CASE(move_pages),
               CASE(move_a_copy_here), CASE(protect_for_a_while), CASE(fork_child)};

/* ---- The walk ---- */

static void announce(unsigned long seed, int step, const char *action) {
    static char name[96];
    snprintf(name, sizeof name, "seed %lu, step %d, %s", seed, step, action);
    case_name = name;
    if (getenv("CASE_VERBOSE"))
        fprintf(stderr, "%s\n", name);
}

static void walk_once(unsigned long seed, const struct mover *more, size_t more_count) {
    state = seed;
    for (struct region *region = regions; region < regions + REGIONS; region++)
        *region =
            (struct region){fresh_pages(REGION_BYTES), fresh_pages(REGION_BYTES), {any_rows(), {0, REGION_BYTES}}};
    for (int step = 0; step < STEPS; step++) {
        struct region *region = &regions[below(REGIONS)];
        if (below(5)) {
            const struct mover *mover =
                more && below(2) ? &more[below(more_count)] : &plain_movers[below(COUNT(plain_movers))];
            announce(seed, step, mover->name);
            transfer(region, mover);
        } else {
            const struct change *change = &changes[below(COUNT(changes))];
            announce(seed, step, change->name);
            change->apply(region);
        }
    }
    end_child();
    uint32_t sum = 0;
    for (struct region *region = regions; region < regions + REGIONS; region++) {
        EXPECT(!memcmp(region->host, region->model, REGION_BYTES));
        for (size_t i = 0; i < REGION_BYTES / 4; i++)
            sum = sum * 31 + ((uint32_t *)region->host)[i];
        EXPECT(munmap(region->host, REGION_BYTES) == 0 && munmap(region->model, REGION_BYTES) == 0);
    }
    printf("seed %lu: %08x\n", seed, sum);
    fflush(stdout);
}

int walk(int argc, char **argv, const struct mover *more, size_t more_count) {
    unsigned long first = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    unsigned long last = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (!first || last < first) {
        fprintf(stderr, "usage: %s FIRST-SEED LAST-SEED, from 1\n", *argv);
        return 2;
    }
    witness = fresh_pages(REGION_BYTES);
    buffer_model = fresh_pages(REGION_BYTES);
    buffer = new_buffer(CL_MEM_COPY_HOST_PTR, REGION_BYTES, buffer_model);
    for (unsigned long seed = first; seed <= last; seed++)
        walk_once(seed, more, more_count);
    release(buffer, NULL);
    return 0;
}
