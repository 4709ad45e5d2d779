#include "memory/experiment.h"

#include "memory/block.h"
#include "memory/lent_memory.h"

#include <stdlib.h>
#include <string.h>

enum { SAMPLE_BYTES = 64, ALIAS_ROUNDS = 8 };

struct experiment {
    ferry_device *dev;
    cl_command_queue queue;
    cl_mem scratch;
    cl_int failure;
};

static bool succeeded(struct experiment *test, cl_int code) {
    if (test->failure == CL_SUCCESS)
        test->failure = code;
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

bool fy_store_random_for_device(void *memory, size_t bytes) {
    if (!fy_store_random(memory, bytes))
        return false;
    write_back(memory, bytes);
    return true;
}

/* What the device finds at the start of `mem`. */
static bool read_on_device(struct experiment *test, cl_mem mem, char seen[SAMPLE_BYTES]) {
    const cl_icd_dispatch *cl = test->dev->cl;
    return succeeded(test,
                     cl->clEnqueueCopyBuffer(test->queue, mem, test->scratch, 0, 0, SAMPLE_BYTES, 0, NULL, NULL)) &&
           succeeded(test, cl->clEnqueueReadBuffer(test->queue, test->scratch, CL_TRUE, 0, SAMPLE_BYTES, seen, 0, NULL,
                                                   NULL));
}

/* Does the device see a store that the driver was never told of? A read map gives it no cause to copy. */
static bool aliases(struct experiment *test, cl_mem mem, size_t bytes) {
    const cl_icd_dispatch *cl = test->dev->cl;
    char seen[SAMPLE_BYTES] = {0};
    /* The first use lets a lazy driver make its device copy. */
    if (!succeeded(test, cl->clEnqueueWriteBuffer(test->queue, mem, CL_TRUE, 0, SAMPLE_BYTES, seen, 0, NULL, NULL)) ||
        !read_on_device(test, mem, seen))
        return false;
    cl_int code;
    void *mapped = cl->clEnqueueMapBuffer(test->queue, mem, CL_TRUE, CL_MAP_READ, 0, bytes, 0, NULL, NULL, &code);
    if (!succeeded(test, code))
        return false;
    bool shared = fy_store_random_for_device(mapped, SAMPLE_BYTES) && read_on_device(test, mem, seen) &&
                  !memcmp(seen, mapped, SAMPLE_BYTES);
    succeeded(test, cl->clEnqueueUnmapMemObject(test->queue, mem, mapped, 0, NULL, NULL));
    succeeded(test, cl->clFinish(test->queue));
    return shared;
}

static bool allocation_aliases(struct experiment *test, cl_mem_flags flags) {
    cl_int code;
    cl_mem mem = test->dev->cl->clCreateBuffer(test->dev->context, flags, fy_page_bytes(), NULL, &code);
    if (!succeeded(test, code))
        return false;
    bool shared = aliases(test, mem, fy_page_bytes());
    test->dev->cl->clReleaseMemObject(mem);
    return shared;
}

/* Fills the pages through a write map, as the end of an adoption does. */
static bool fill_through_map(struct experiment *test, cl_mem mem, size_t bytes, char pattern) {
    const cl_icd_dispatch *cl = test->dev->cl;
    cl_int code;
    void *mapped =
        cl->clEnqueueMapBuffer(test->queue, mem, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &code);
    if (!succeeded(test, code))
        return false;
    memset(mapped, pattern, bytes);
    return succeeded(test, cl->clEnqueueUnmapMemObject(test->queue, mem, mapped, 0, NULL, NULL)) &&
           succeeded(test, cl->clFinish(test->queue));
}

struct lend_result {
    bool shared, kept;
};

/* Lends the driver pages whose address and size are multiples of `alignment` and of nothing larger. */
static struct lend_result lend_pages(struct experiment *test, size_t alignment) {
    const char pattern = 0x5C;
    size_t page = fy_page_bytes();
    size_t bytes = page + alignment % page;
    struct lend_result result = {false, false};
    char *pages = fy_aligned_alloc(page, 2 * page);
    if (!pages) {
        succeeded(test, CL_OUT_OF_HOST_MEMORY);
        return result;
    }
    char *start = memset(pages + alignment % page, 0, bytes);

    /* A refusal is an answer here. Only a lack of memory is a failure. */
    struct fy_lent_memory *lent;
    ferry_status status = fy_lend(test->dev, FY_LEND_USE, start, bytes, &lent, NULL);
    if (status == FERRY_NO_MEMORY && alignment == page)
        succeeded(test, CL_OUT_OF_HOST_MEMORY);
    if (status == FERRY_OK) {
        result.shared = aliases(test, lent->mem, bytes);
        /* After a failure the buffer may still be mapped, and waiting for its end would be in vain. */
        if (test->failure != CL_SUCCESS || !fill_through_map(test, lent->mem, bytes, pattern)) {
            fy_lent_release_async(test->dev, lent, pages);
            return result;
        }
        if (!fy_lent_release(test->dev, lent, pages))
            return result;
        result.kept = start[0] == pattern && !memcmp(start, start + 1, bytes - 1);
    }
    fy_aligned_free(pages);
    return result;
}

static void record_release(ferry_device *dev, bool is_kept) {
    atomic_store_explicit(&dev->release_proof, is_kept ? FY_PROVED : FY_DISPROVED, memory_order_relaxed);
}

/* Looks no further than `least`. */
static void find_alignment(struct experiment *test, size_t least, struct fy_profile *profile) {
    const size_t alignments[] = {fy_page_bytes(), 256, 128, 64, 16, 1};
    profile->shares_use_alignment = FY_NEVER;
    for (size_t i = 0; i < FY_COUNT(alignments) && (i == 0 || alignments[i] >= least); i++) {
        struct lend_result result = lend_pages(test, alignments[i]);
        if (i == 0)
            record_release(test->dev, result.kept);
        if (!result.shared)
            break;
        profile->shares_use_alignment = alignments[i];
    }
}

/* Tests the kinds of allocation that the profile says are shared. */
static void check_allocations(struct experiment *test, struct fy_profile *profile) {
    profile->shares_alloc =
        profile->shares_alloc && allocation_aliases(test, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
    profile->shares_plain =
        profile->shares_plain && profile->shares_alloc && allocation_aliases(test, CL_MEM_READ_WRITE);
}

static void find_everything(struct experiment *test, struct fy_profile *profile) {
    find_alignment(test, 1, profile);
    profile->keeps_released_pages = atomic_load_explicit(&test->dev->release_proof, memory_order_relaxed) == FY_PROVED;
    profile->shares_alloc = profile->shares_plain = true;
    check_allocations(test, profile);
}

/* Plain buffers first: where they are not shared, which is usual, that one experiment settles the route. */
static void find_route(struct experiment *test, struct fy_profile *profile) {
    profile->shares_plain = allocation_aliases(test, CL_MEM_READ_WRITE);
    profile->shares_alloc =
        profile->shares_plain && allocation_aliases(test, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
}

static void check_sharing(struct experiment *test, struct fy_profile *profile) {
    if (fy_shares_lent_pages(profile)) {
        struct lend_result result = lend_pages(test, fy_min(profile->shares_use_alignment, fy_page_bytes()));
        if (result.shared)
            record_release(test->dev, result.kept);
        else
            find_alignment(test, fy_min(profile->shares_use_alignment, fy_page_bytes()) * 2, profile);
        profile->keeps_released_pages &=
            atomic_load_explicit(&test->dev->release_proof, memory_order_relaxed) == FY_PROVED;
    }
    check_allocations(test, profile);
}

static void check_release(struct experiment *test, struct fy_profile *unused) {
    (void)unused;
    struct lend_result result = lend_pages(test, fy_page_bytes());
    if (test->failure == CL_SUCCESS)
        record_release(test->dev, result.kept);
}

static bool is_mapped_at(struct experiment *test, const struct fy_block *block) {
    const cl_icd_dispatch *cl = test->dev->cl;
    cl_int code;
    void *mapped =
        cl->clEnqueueMapBuffer(test->queue, block->mem, CL_TRUE, CL_MAP_READ, 0, block->bytes, 0, NULL, NULL, &code);
    return succeeded(test, code) &&
           succeeded(test, cl->clEnqueueUnmapMemObject(test->queue, block->mem, mapped, 0, NULL, NULL)) &&
           succeeded(test, cl->clFinish(test->queue)) && mapped == block->host;
}

/* Each side must see what the other stores, with no map and no cleaning of caches. The first store fails without a
 * crash if the address has gone. */
static bool is_coherent(struct experiment *test, const struct fy_block *block) {
    const cl_icd_dispatch *cl = test->dev->cl;
    char sample[SAMPLE_BYTES];
    if (!fy_store_random(block->host, SAMPLE_BYTES) || !read_on_device(test, block->mem, sample) ||
        memcmp(sample, block->host, SAMPLE_BYTES) != 0)
        return false;
    for (size_t i = 0; i < SAMPLE_BYTES; i++)
        sample[i] = (char)~sample[i];
    return succeeded(test, cl->clEnqueueWriteBuffer(test->queue, test->scratch, CL_TRUE, 0, SAMPLE_BYTES, sample, 0,
                                                    NULL, NULL)) &&
           succeeded(test, cl->clEnqueueCopyBuffer(test->queue, test->scratch, block->mem, 0, 0, SAMPLE_BYTES, 0, NULL,
                                                   NULL)) &&
           succeeded(test, cl->clFinish(test->queue)) && !memcmp(sample, block->host, SAMPLE_BYTES);
}

static void check_host_buffers(struct experiment *test, struct fy_profile *unused) {
    (void)unused;
    struct fy_block block;
    ferry_error cause = {0};
    if (fy_block_create(test->dev, FY_BLOCK_ALIASED, fy_page_bytes(), &block, &cause) != FERRY_OK) {
        succeeded(test, cause.cl_code);
        return;
    }
    /* Nothing is stored without a map until the address is known to be the buffer's own, and no copy that is freed. */
    bool holds = aliases(test, block.mem, block.bytes) && is_mapped_at(test, &block);
    for (int round = 0; holds && round < ALIAS_ROUNDS; round++)
        holds = is_coherent(test, &block);
    if (holds && test->failure == CL_SUCCESS)
        atomic_store_explicit(&test->dev->alias_proof, FY_PROVED, memory_order_relaxed);
    fy_block_destroy(test->dev, &block);
}

static ferry_status run(ferry_device *dev, void (*experiments)(struct experiment *, struct fy_profile *),
                        struct fy_profile *profile, ferry_error *err) {
    struct experiment test = {.dev = dev};
    FY_TRY(fy_private_queue(dev, FY_QUEUE_SERVICE, &test.queue, err));
    test.scratch = dev->cl->clCreateBuffer(dev->context, CL_MEM_READ_WRITE, SAMPLE_BYTES, NULL, &test.failure);
    if (test.failure == CL_SUCCESS) {
        experiments(&test, profile);
        dev->cl->clReleaseMemObject(test.scratch);
    }
    return fy_cl(test.failure, "complete an experiment on shared memory", err);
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

bool fy_host_buffers_alias(ferry_device *dev) {
    enum fy_proof proof = atomic_load_explicit(&dev->alias_proof, memory_order_relaxed);
    if (proof != FY_UNTESTED || !dev->caps.create_buffer_nv)
        return proof == FY_PROVED;
    ferry_error cause;
    ferry_status status = run(dev, check_host_buffers, NULL, &cause);
    if (!atomic_compare_exchange_strong_explicit(&dev->alias_proof, &proof, FY_DISPROVED, memory_order_relaxed,
                                                 memory_order_relaxed))
        return proof == FY_PROVED;
    fy_fallback(dev, "buffers are host only if asked for, and then mapped: %s",
                status == FERRY_OK ? "they are not coherent without a map" : cause.text);
    return false;
}
