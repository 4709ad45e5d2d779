#include "measure/data_path.h"

#include "device/caps.h"

/* Where glibc's malloc puts a large allocation. */
#define MALLOC_OFFSET 16

#define COPIED(...) .api = FY_API_READ_WRITE, .has_own_memory = true, __VA_ARGS__
#define MAPPED(mem, map) .api = FY_API_MAP, .mem_flags = (mem), .write_map_flags = (map)
#define USE_HOST(map) MAPPED(CL_MEM_USE_HOST_PTR, map), .has_own_memory = true
#define FERRY(name) .api = FY_API_FERRY, .strategy = (name)
#define INVALIDATE CL_MAP_WRITE_INVALIDATE_REGION

/* Spelt out in recipes: with narrower access flags AMD hands out write-combined memory, which the CPU reads slowly. */
#define ALLOC_HOST "CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR"

const struct fy_data_path fy_data_paths[FY_DATA_PATHS] = {
    [FY_RW_PAGEABLE] = {"rw-pageable", "blocking write and read, page-aligned memory", COPIED()},
    [FY_RW_MISALIGNED] = {"rw-misaligned", "blocking write and read, malloc memory",
                          COPIED(.misalignment = MALLOC_OFFSET)},
    [FY_RW_UNTOUCHED] = {"rw-untouched", "blocking write, and read into untouched pages", COPIED(.is_untouched = true)},
    [FY_RW_CREATE_EACH] = {"rw-create-each", "new buffers for each call, CL_MEM_COPY_HOST_PTR",
                           COPIED(.misalignment = MALLOC_OFFSET, .creates_each = true)},
    [FY_RW_PINNED] = {"rw-pinned", "write and read from a " ALLOC_HOST " buffer that stays mapped, one wait",
                      .api = FY_API_READ_WRITE, .is_pinned = true},
    [FY_MAP_PLAIN_WRITE] = {"map-plain-write", "no flags, CL_MAP_WRITE", MAPPED(0, CL_MAP_WRITE)},
    [FY_MAP_PLAIN] = {"map-plain-invalidate", "no flags, CL_MAP_WRITE_INVALIDATE_REGION", MAPPED(0, INVALIDATE)},
    [FY_MAP_ALLOC_WRITE] = {"map-alloc-write", ALLOC_HOST ", CL_MAP_WRITE",
                            MAPPED(CL_MEM_ALLOC_HOST_PTR, CL_MAP_WRITE)},
    [FY_MAP_ALLOC] = {"map-alloc-invalidate", ALLOC_HOST ", CL_MAP_WRITE_INVALIDATE_REGION",
                      MAPPED(CL_MEM_ALLOC_HOST_PTR, INVALIDATE)},
    [FY_MAP_USE_WRITE] = {"map-use-write", "page-aligned CL_MEM_USE_HOST_PTR, CL_MAP_WRITE", USE_HOST(CL_MAP_WRITE)},
    [FY_MAP_USE] = {"map-use-invalidate", "page-aligned CL_MEM_USE_HOST_PTR, CL_MAP_WRITE_INVALIDATE_REGION",
                    USE_HOST(INVALIDATE)},
    [FY_MAP_MISALIGNED_WRITE] = {"map-misaligned-write", "CL_MEM_USE_HOST_PTR on malloc memory, CL_MAP_WRITE",
                                 USE_HOST(CL_MAP_WRITE), .misalignment = MALLOC_OFFSET},
    [FY_MAP_MISALIGNED] = {"map-misaligned-invalidate",
                           "CL_MEM_USE_HOST_PTR on malloc memory, CL_MAP_WRITE_INVALIDATE_REGION", USE_HOST(INVALIDATE),
                           .misalignment = MALLOC_OFFSET},
    [FY_SVM_COARSE] = {"svm-coarse", "clSVMAlloc, clEnqueueSVMMap", .api = FY_API_SVM, .write_map_flags = INVALIDATE},
    [FY_SVM_FINE] = {"svm-fine", "clSVMAlloc with CL_MEM_SVM_FINE_GRAIN_BUFFER, no map", .api = FY_API_SVM,
                     .is_fine_svm = true},
    [FY_VENDOR_HOST] = {"vendor-host", "clCreateBufferNV with CL_MEM_LOCATION_HOST_NV; each map leaks on driver 580",
                        MAPPED(0, INVALIDATE), .is_vendor_host = true},
    [FY_INTEL_HOST] = {"intel-host", "CL_MEM_FORCE_HOST_MEMORY_INTEL, mapped for each turn",
                       MAPPED(FY_MEM_FORCE_HOST_MEMORY_INTEL, INVALIDATE)},
    [FY_ARM_IMPORT] = {"arm-import", "clImportMemoryARM on page-aligned memory, no map", .api = FY_API_IMPORT,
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

const char *fy_data_path_recipe(enum fy_data_path_id id, bool lacks_opencl_12) {
    bool follows_twin = id == FY_MAP_PLAIN || id == FY_MAP_ALLOC || id == FY_MAP_USE || id == FY_MAP_MISALIGNED;
    return fy_data_paths[id - (lacks_opencl_12 && follows_twin)].recipe;
}
