/* Records of the memory objects that the layer has filled itself, may cache, or has seen mapped. */
#pragma once

#include "layer/run/host_memory.h"

/* Buffers with equal keys can stand in for each other. */
struct fy_buffer_key {
    uint64_t context_serial;
    cl_mem_flags flags;
    size_t bytes;
};

struct fy_mem_traits {
    cl_context context;
    struct fy_buffer_key key;   /* zero unless the buffer cache could take it */
    bool is_cacheable;          /* it goes into the cache on its last release */
    bool lacks_copy_flag;       /* the program asked for COPY_HOST_PTR, and the driver was not told */
    bool has_extra_access_flag; /* left with no flag at all, the driver added a READ_WRITE that it otherwise omits */
};

struct fy_mem_object {
    struct fy_region map_key;
    struct fy_mem_traits traits;
    size_t handles; /* the program's; 0 once it lives on in its children alone */
    size_t mappings;
    bool has_children;
    bool stays_pinned; /* after its last unmap */
    struct fy_pinned_range pinned;
};

/* Starts a record with one handle. Without `traits` the object is not new, so the record may end early. */
bool fy_mem_object_add(cl_mem mem, const struct fy_mem_traits *traits);

/* Returns the record with the lock held, or NULL without it. */
struct fy_mem_object *fy_mem_object_lock(cl_mem mem);

/* Call for a new sub-buffer, or an image made of another object. */
void fy_mem_object_add_child(cl_mem parent, cl_mem child, cl_mem_flags child_flags);

void fy_mem_object_forbid_caching(cl_mem mem);

/* Turns the flags that the driver reports into those that the program gave. */
void fy_mem_object_restore_flags(cl_mem mem, cl_mem_flags *flags);

/* Call before a release by the program. Returns the traits if that is the last, and else zeros. The record of a
 * cacheable buffer stays, with one handle. */
struct fy_mem_traits fy_mem_object_drop_handle(cl_mem mem);

/* Ends the record, and gives the last handle back to the driver. */
cl_int fy_mem_object_destroy(cl_mem mem);

/* As the driver counts them, with any that the layer cannot see. 0 if it will not say. */
cl_uint fy_mem_object_references(cl_mem mem);
