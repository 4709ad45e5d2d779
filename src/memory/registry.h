/* The process's one table of host ranges that are special to a driver: whose they are, and whether they are pinned.
 * Thread-safe. Its lock is a leaf, so any other may be held during these calls. */
#pragma once

#include "base/error.h"
#include "base/regions.h"

/* Ranges of one kind never overlap. Ranges of different kinds may. */
enum fy_host_kind {
    FY_HOST_HEAP,     /* a slab behind ferry_alloc */
    FY_HOST_ADOPTED,  /* by a buffer. OpenCL leaves two buffers on the same memory undefined, on any devices */
    FY_HOST_RESERVED, /* by a flow, which adopts it a part at a time */
    FY_HOST_MAPPED,   /* under `clferry run`: a mapping or a USE_HOST_PTR buffer of the program's */
    FY_HOST_SVM,      /* under `clferry run`: the program's SVM, which the CPU may not be allowed to touch */
    FY_HOST_CACHED,   /* by the pin cache. It may be stale, which costs speed but no byte */
    FY_HOST_KINDS,
};

struct fy_host_range {
    struct fy_region region; /* first, so that a region found is its range */
    enum fy_host_kind kind;
    void *owner;

    /* Guarded by the registry's lock. */
    bool is_pinned;
    cl_context context; /* that it is pinned for; NULL stands for all */
    size_t references;  /* the owner's, and one for each hold */
};

/* Gives FERRY_INVALID if a range of this kind overlaps, and FERRY_NO_MEMORY. The new range is not pinned. */
ferry_status fy_registry_add(enum fy_host_kind kind, const void *memory, size_t bytes, void *owner,
                             struct fy_host_range **range);

/* Takes the range out of the table and drops the owner's reference. Accepts and leaves NULL. */
void fy_registry_remove(struct fy_host_range **range);

void fy_registry_set_pinned(struct fy_host_range *range, bool is_pinned, cl_context context);

/* A range of this kind that overlaps the memory, or NULL. Only who excludes its removal may look inside. */
struct fy_host_range *fy_registry_find(enum fy_host_kind kind, const void *memory, size_t bytes);

/* The first kind of range that pins all of this memory for the context, or FY_HOST_KINDS if none does. */
enum fy_host_kind fy_registry_pinner(cl_context context, const void *memory, size_t bytes);

static inline bool fy_is_pinned(cl_context context, const void *memory, size_t bytes) {
    return fy_registry_pinner(context, memory, bytes) != FY_HOST_KINDS;
}

/* Returns that range, or NULL, with a reference that tells its owner of a transfer in flight. */
struct fy_host_range *fy_registry_hold(cl_context context, const void *memory, size_t bytes);

bool fy_registry_is_held(const struct fy_host_range *range);

/* Ends a hold. Accepts and leaves NULL. */
void fy_registry_release(struct fy_host_range **range);
