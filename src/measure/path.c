#include "measure/path.h"

#include "driver/workarounds.h"

#include <string.h>
#include <sys/mman.h>

/* Where glibc's malloc puts a large allocation. */
#define MALLOC_OFFSET 16

#define COPIED(...) .method = &fy_by_copy, .has_own_memory = true, __VA_ARGS__
#define MAPPED(mem, map) .method = &fy_by_map, .mem_flags = (mem), .write_map_flags = (map)
#define LENT(map) MAPPED(CL_MEM_USE_HOST_PTR, map), .has_own_memory = true
#define FERRY(name) .method = &fy_by_ferry, .strategy = (name)
#define INVALIDATE CL_MAP_WRITE_INVALIDATE_REGION

/* Spelt out in recipes: with narrower access flags AMD hands out write-combined memory, which the CPU reads slowly. */
#define ALLOC_HOST "CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR"

const struct fy_path fy_paths[FY_PATHS] = {
    [FY_RW_PAGEABLE] = {"rw-pageable", "blocking write and read, page-aligned memory", COPIED()},
    [FY_RW_MISALIGNED] = {"rw-misaligned", "blocking write and read, malloc memory",
                          COPIED(.misalignment = MALLOC_OFFSET)},
    [FY_RW_UNTOUCHED] = {"rw-untouched", "blocking write, and read into untouched pages", COPIED(.is_untouched = true)},
    [FY_RW_CREATE_EACH] = {"rw-create-each", "new buffers for each call, CL_MEM_COPY_HOST_PTR",
                           COPIED(.misalignment = MALLOC_OFFSET, .creates_each = true)},
    [FY_RW_PINNED] = {"rw-pinned", "write and read from a " ALLOC_HOST " buffer that stays mapped, one wait",
                      .method = &fy_by_copy, .is_pinned = true},
    [FY_MAP_PLAIN_WRITE] = {"map-plain-write", "no flags, CL_MAP_WRITE", MAPPED(0, CL_MAP_WRITE)},
    [FY_MAP_PLAIN] = {"map-plain-invalidate", "no flags, CL_MAP_WRITE_INVALIDATE_REGION", MAPPED(0, INVALIDATE)},
    [FY_MAP_ALLOC_WRITE] = {"map-alloc-write", ALLOC_HOST ", CL_MAP_WRITE",
                            MAPPED(CL_MEM_ALLOC_HOST_PTR, CL_MAP_WRITE)},
    [FY_MAP_ALLOC] = {"map-alloc-invalidate", ALLOC_HOST ", CL_MAP_WRITE_INVALIDATE_REGION",
                      MAPPED(CL_MEM_ALLOC_HOST_PTR, INVALIDATE)},
    [FY_MAP_USE_WRITE] = {"map-use-write", "page-aligned CL_MEM_USE_HOST_PTR, CL_MAP_WRITE", LENT(CL_MAP_WRITE)},
    [FY_MAP_USE] = {"map-use-invalidate", "page-aligned CL_MEM_USE_HOST_PTR, CL_MAP_WRITE_INVALIDATE_REGION",
                    LENT(INVALIDATE)},
    [FY_MAP_MISALIGNED_WRITE] = {"map-misaligned-write", "CL_MEM_USE_HOST_PTR on malloc memory, CL_MAP_WRITE",
                                 LENT(CL_MAP_WRITE), .misalignment = MALLOC_OFFSET},
    [FY_MAP_MISALIGNED] = {"map-misaligned-invalidate",
                           "CL_MEM_USE_HOST_PTR on malloc memory, CL_MAP_WRITE_INVALIDATE_REGION", LENT(INVALIDATE),
                           .misalignment = MALLOC_OFFSET},
    [FY_SVM_COARSE] = {"svm-coarse", "clSVMAlloc, clEnqueueSVMMap", .method = &fy_by_svm,
                       .write_map_flags = INVALIDATE},
    [FY_SVM_FINE] = {"svm-fine", "clSVMAlloc with CL_MEM_SVM_FINE_GRAIN_BUFFER, no map", .method = &fy_by_svm,
                     .is_fine_svm = true},
    [FY_VENDOR_HOST] = {"vendor-host", "clCreateBufferNV with CL_MEM_LOCATION_HOST_NV; each map leaks on driver 580",
                        MAPPED(0, INVALIDATE), .is_vendor_host = true},
    [FY_INTEL_HOST] = {"intel-host", "CL_MEM_FORCE_HOST_MEMORY_INTEL, mapped for each turn",
                       MAPPED(FY_MEM_FORCE_HOST_MEMORY_INTEL, INVALIDATE)},
    [FY_ARM_IMPORT] = {"arm-import", "clImportMemoryARM on page-aligned memory, no map", .method = &fy_by_import,
                       .has_own_memory = true},
    [FY_FERRY_SHARED] = {"ferry-shared", "ferry_buffer, strategy shared", FERRY("shared")},
    [FY_FERRY_SVM] = {"ferry-svm", "ferry_buffer, strategy svm", FERRY("svm")},
    [FY_FERRY_HOST] = {"ferry-host", "ferry_buffer, strategy host", FERRY("host")},
    [FY_FERRY_IMPORT] = {"ferry-import", "ferry_buffer on page-aligned memory, strategy import", FERRY("import"),
                         .has_own_memory = true},
    [FY_FERRY_PINNED] = {"ferry-pinned", "ferry_buffer, strategy pinned", FERRY("pinned")},
    [FY_FERRY_STAGED] = {"ferry-staged", "ferry_buffer, strategy staged", FERRY("staged")},
    [FY_FERRY_ADOPTED_PINNED] = {"ferry-adopted-pinned", "ferry_buffer on malloc memory, strategy pinned",
                                 FERRY("pinned"), .has_own_memory = true, .misalignment = MALLOC_OFFSET},
    [FY_FERRY_ADOPTED] = {"ferry-adopted", "ferry_buffer on malloc memory, its own choice", FERRY(NULL),
                          .has_own_memory = true, .misalignment = MALLOC_OFFSET},
    [FY_FERRY_AUTO] = {"ferry-auto", "ferry_buffer, its own choice for streamed data", FERRY(NULL)},
};

static size_t pages_bytes(const struct fy_end *end) {
    return end->bytes + end->path->misalignment;
}

ferry_status fy_end_open(struct fy_kernels *kernels, const struct fy_path *path, size_t bytes, enum ferry_use use,
                         struct fy_end *end, ferry_error *err) {
    *end = (struct fy_end){.kernels = kernels, .path = path, .bytes = bytes, .use = use};
    if (path->has_own_memory) {
        /* What malloc would do, but never with pages that an earlier path has touched or had pinned. */
        void *pages = mmap(NULL, pages_bytes(end), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED)
            return fy_no_host_memory(bytes, err);
        end->pages = memset(pages, 0, pages_bytes(end));
        end->host = end->pages + path->misalignment;
    }
    return path->method->open(end, err);
}

void fy_end_close(struct fy_end *end) {
    if (!end->path)
        return;
    fy_queue_finish(end->kernels->dev, NULL);
    if (fy_kernels_retain_arguments(&end->kernels->dev->caps))
        fy_kernels_drop_arguments(end->kernels);
    end->path->method->close(end);
    if (end->pages)
        munmap(end->pages, pages_bytes(end));
    *end = (struct fy_end){0};
}

void fy_end_forget_pages(struct fy_end *end) {
    if (end->path->is_untouched)
        madvise(end->pages, pages_bytes(end), MADV_DONTNEED);
}
