#include "memory/experiment.h"

#include "memory/lent_memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MARK_BYTES = 64 };

struct lab {
    ferry_device *dev;
    cl_command_queue queue;
    cl_mem witness;
    cl_int failure;
};

static bool succeeded(struct lab *lab, cl_int code) {
    if (lab->failure == CL_SUCCESS)
        lab->failure = code;
    return code == CL_SUCCESS;
}

/* An Arm GPU may share pages with the CPU and not its caches, and would miss a store that stays in those. */
static void write_back(const char *memory, size_t bytes) {
#ifdef __aarch64__
    for (size_t at = 0; at < bytes; at++)
        __asm__ volatile("dc cvac, %0" : : "r"(memory + at) : "memory");
    __asm__ volatile("dsb sy" : : : "memory");
#else
    (void)memory, (void)bytes;
#endif
}

bool fy_scribble(void *memory, size_t bytes) {
    /* The kernel does the store. The C library's getrandom may do it in this process. */
    if (syscall(SYS_getrandom, memory, bytes, GRND_NONBLOCK) != (long)bytes)
        return false;
    write_back(memory, bytes);
    return true;
}

/* What the device finds at the start of `mem`. */
static bool look(struct lab *lab, cl_mem mem, char seen[MARK_BYTES]) {
    const cl_icd_dispatch *cl = lab->dev->cl;
    return succeeded(lab, cl->clEnqueueCopyBuffer(lab->queue, mem, lab->witness, 0, 0, MARK_BYTES, 0, NULL, NULL)) &&
           succeeded(lab,
                     cl->clEnqueueReadBuffer(lab->queue, lab->witness, CL_TRUE, 0, MARK_BYTES, seen, 0, NULL, NULL));
}

/* Does the device see a store that the driver was never told of? A read map gives it no cause to copy. */
static bool aliases(struct lab *lab, cl_mem mem, size_t bytes) {
    const cl_icd_dispatch *cl = lab->dev->cl;
    char seen[MARK_BYTES] = {0};
    /* The first use lets a lazy driver make its device copy. */
    if (!succeeded(lab, cl->clEnqueueWriteBuffer(lab->queue, mem, CL_TRUE, 0, MARK_BYTES, seen, 0, NULL, NULL)) ||
        !look(lab, mem, seen))
        return false;
    cl_int code;
    void *mapped = cl->clEnqueueMapBuffer(lab->queue, mem, CL_TRUE, CL_MAP_READ, 0, bytes, 0, NULL, NULL, &code);
    if (!succeeded(lab, code))
        return false;
    bool shared = fy_scribble(mapped, MARK_BYTES) && look(lab, mem, seen) && !memcmp(seen, mapped, MARK_BYTES);
    succeeded(lab, cl->clEnqueueUnmapMemObject(lab->queue, mem, mapped, 0, NULL, NULL));
    succeeded(lab, cl->clFinish(lab->queue));
    return shared;
}

static bool allocation_aliases(struct lab *lab, cl_mem_flags flags) {
    cl_int code;
    cl_mem mem = lab->dev->cl->clCreateBuffer(lab->dev->context, flags, fy_page_bytes(), NULL, &code);
    if (!succeeded(lab, code))
        return false;
    bool shared = aliases(lab, mem, fy_page_bytes());
    lab->dev->cl->clReleaseMemObject(mem);
    return shared;
}

/* Leaves a mark in the pages through a write map, as the end of an adoption does. */
static bool leave_mark(struct lab *lab, cl_mem mem, size_t bytes, char mark) {
    const cl_icd_dispatch *cl = lab->dev->cl;
    cl_int code;
    void *mapped =
        cl->clEnqueueMapBuffer(lab->queue, mem, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &code);
    if (!succeeded(lab, code))
        return false;
    memset(mapped, mark, bytes);
    return succeeded(lab, cl->clEnqueueUnmapMemObject(lab->queue, mem, mapped, 0, NULL, NULL)) &&
           succeeded(lab, cl->clFinish(lab->queue));
}

struct lend_result {
    bool shared, kept;
};

/* Lends the driver pages whose address and size are multiples of `alignment` and of nothing larger. */
static struct lend_result lend_pages(struct lab *lab, size_t alignment) {
    const char mark = 0x5C;
    size_t page = fy_page_bytes();
    size_t bytes = page + alignment % page;
    struct lend_result result = {false, false};
    char *pages = aligned_alloc(page, 2 * page);
    if (!pages) {
        succeeded(lab, CL_OUT_OF_HOST_MEMORY);
        return result;
    }
    char *start = memset(pages + alignment % page, 0, bytes);

    /* A refusal is an answer here. Only a lack of memory is a failure. */
    struct fy_lent_memory *lent;
    ferry_status status = fy_lend(lab->dev, FY_LEND_USE, start, bytes, &lent, NULL);
    if (status == FERRY_NO_MEMORY && alignment == page)
        succeeded(lab, CL_OUT_OF_HOST_MEMORY);
    if (status == FERRY_OK) {
        result.shared = aliases(lab, lent->mem, bytes);
        /* After a failure the buffer may still be mapped, and waiting for its end would be in vain. */
        if (lab->failure != CL_SUCCESS || !leave_mark(lab, lent->mem, bytes, mark)) {
            fy_lent_release_async(lab->dev, lent, pages);
            return result;
        }
        if (!fy_lent_release(lab->dev, lent, pages))
            return result;
        result.kept = start[0] == mark && !memcmp(start, start + 1, bytes - 1);
    }
    free(pages);
    return result;
}

static void record_release(ferry_device *dev, bool is_kept) {
    atomic_store_explicit(&dev->release_proof, is_kept ? FY_PROVED : FY_DISPROVED, memory_order_relaxed);
}

/* Looks no further than `least`. */
static void find_alignment(struct lab *lab, size_t least, struct fy_profile *profile) {
    const size_t alignments[] = {fy_page_bytes(), 256, 128, 64, 16, 1};
    profile->shares_use_alignment = FY_NEVER;
    for (size_t i = 0; i < FY_COUNT(alignments) && (i == 0 || alignments[i] >= least); i++) {
        struct lend_result result = lend_pages(lab, alignments[i]);
        if (i == 0)
            record_release(lab->dev, result.kept);
        if (!result.shared)
            break;
        profile->shares_use_alignment = alignments[i];
    }
}

/* Tests the kinds of allocation that the profile says are shared. */
static void check_allocations(struct lab *lab, struct fy_profile *profile) {
    profile->shares_alloc = profile->shares_alloc && allocation_aliases(lab, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
    profile->shares_plain =
        profile->shares_plain && profile->shares_alloc && allocation_aliases(lab, CL_MEM_READ_WRITE);
}

static void find_everything(struct lab *lab, struct fy_profile *profile) {
    find_alignment(lab, 1, profile);
    profile->keeps_released_pages = atomic_load_explicit(&lab->dev->release_proof, memory_order_relaxed) == FY_PROVED;
    profile->shares_alloc = profile->shares_plain = true;
    check_allocations(lab, profile);
}

/* Plain buffers first: where they are not shared, which is usual, that one experiment settles the route. */
static void find_route(struct lab *lab, struct fy_profile *profile) {
    profile->shares_plain = allocation_aliases(lab, CL_MEM_READ_WRITE);
    profile->shares_alloc = profile->shares_plain && allocation_aliases(lab, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
}

static void check_sharing(struct lab *lab, struct fy_profile *profile) {
    if (fy_shares_lent_pages(profile)) {
        struct lend_result result = lend_pages(lab, fy_min(profile->shares_use_alignment, fy_page_bytes()));
        if (result.shared)
            record_release(lab->dev, result.kept);
        else
            find_alignment(lab, fy_min(profile->shares_use_alignment, fy_page_bytes()) * 2, profile);
        profile->keeps_released_pages &=
            atomic_load_explicit(&lab->dev->release_proof, memory_order_relaxed) == FY_PROVED;
    }
    check_allocations(lab, profile);
}

static void check_release(struct lab *lab, struct fy_profile *unused) {
    (void)unused;
    struct lend_result result = lend_pages(lab, fy_page_bytes());
    if (lab->failure == CL_SUCCESS)
        record_release(lab->dev, result.kept);
}

static ferry_status run(ferry_device *dev, void (*experiments)(struct lab *, struct fy_profile *),
                        struct fy_profile *profile, ferry_error *err) {
    struct lab lab = {.dev = dev};
    FY_TRY(fy_private_queue(dev, FY_QUEUE_SERVICE, &lab.queue, err));
    lab.witness = dev->cl->clCreateBuffer(dev->context, CL_MEM_READ_WRITE, MARK_BYTES, NULL, &lab.failure);
    if (lab.failure == CL_SUCCESS) {
        experiments(&lab, profile);
        dev->cl->clReleaseMemObject(lab.witness);
    }
    return fy_cl(lab.failure, "complete an experiment on shared memory", err);
}

ferry_status fy_quick_profile(ferry_device *dev, enum fy_purpose purpose, struct fy_profile *profile,
                              ferry_error *err) {
    memset(profile, 0, sizeof *profile);
    profile->shares_use_alignment = FY_NEVER;
    /* The other answers bear on the route only if the device claims unified memory. */
    bool needs_route_only = purpose == FY_FOR_TRANSFERS && !dev->caps.claims_unified_memory;
    ferry_status status = run(dev, needs_route_only ? find_route : find_everything, profile, err);
    /* Shared pages may lie across a bus. Until kernels have been timed, the device's own claim settles that. */
    profile->zero_copy = profile->shares_plain || (fy_shares_pages(profile) && dev->caps.claims_unified_memory);
    fy_profile_set_defaults(&dev->caps, profile);
    return status;
}

static void report_disproved(ferry_device *dev, const char *key) {
    fy_fallback(dev, "the profile's %s does not hold on this driver; `clferry probe` corrects it", key);
}

ferry_status fy_check_profile(ferry_device *dev, ferry_error *err) {
    struct fy_profile *profile = &dev->profile;
    if (!fy_shares_pages(profile))
        return FERRY_OK;
    size_t alignment = profile->shares_use_alignment;
    bool alloc = profile->shares_alloc;
    bool plain = profile->shares_plain;
    bool keeps = profile->keeps_released_pages;
    ferry_status status = run(dev, check_sharing, profile, err);
    if (status != FERRY_OK) {
        profile->shares_use_alignment = FY_NEVER;
        profile->shares_alloc = false;
    } else {
        if (profile->shares_use_alignment != alignment)
            report_disproved(dev, "shares_use_alignment");
        if (profile->shares_alloc != alloc)
            report_disproved(dev, "shares_alloc");
        if (profile->shares_plain != plain)
            report_disproved(dev, "shares_plain");
        if (profile->keeps_released_pages != keeps)
            report_disproved(dev, "keeps_released_pages");
    }
    fy_profile_reconcile(&dev->caps, profile);
    return status;
}

bool fy_keeps_released_pages(ferry_device *dev) {
    if (!dev->profile.keeps_released_pages)
        return false;
    enum fy_proof proof = atomic_load_explicit(&dev->release_proof, memory_order_relaxed);
    if (proof != FY_UNTESTED)
        return proof == FY_PROVED;
    ferry_error cause;
    if (run(dev, check_release, NULL, &cause) != FERRY_OK) {
        fy_fallback(dev, "adopted memory is copied, since lending it could not be tested: %s", cause.text);
        return false;
    }
    proof = atomic_load_explicit(&dev->release_proof, memory_order_relaxed);
    if (proof != FY_PROVED)
        report_disproved(dev, "keeps_released_pages");
    return proof == FY_PROVED;
}
