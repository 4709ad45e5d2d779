/* The memory objects that the layer has to know of: those it filled itself, may shelve, or has seen mapped. */
#pragma once

#include "layer/run/shelf.h"

struct fy_traits {
    cl_context context;
    struct fy_kind kind;        /* empty unless its size suits the shelf */
    bool recurs;                /* it is shelved on release */
    bool lacks_copy_flag;       /* the program asked for COPY_HOST_PTR, and the driver was not told */
    bool has_extra_access_flag; /* left with no flag at all, the driver added a READ_WRITE that it otherwise omits */
};

struct fy_object {
    struct fy_region key;
    struct fy_traits traits;
    size_t handles; /* 0 once it lives on in its children alone */
    size_t mappings;
    bool has_children;

    /* Where its larger mappings lie; see host_memory.c. */
    struct fy_region mapped;
    uintptr_t mapped_base;
    bool stays_pinned;
};

/* Starts a record with one handle. Without `traits` the object is not new, so the record may end early. */
bool fy_object_enlist(cl_mem mem, const struct fy_traits *traits);

/* Without the lock: false if there is no record at all. */
bool fy_has_objects(void);

/* With the lock held. */
struct fy_object *fy_object_find(cl_mem mem);

/* Call for a new sub-buffer, or an image made of another object. The parent is never shelved then. */
void fy_object_note_child(cl_mem parent, cl_mem child, cl_mem_flags child_flags);

void fy_object_keep_off_shelf(cl_mem mem);

/* Gives the last handle back to the driver. */
cl_int fy_object_destroy(cl_mem mem);

/* As the driver counts them, with any that the layer cannot see. 0 if it will not say. */
cl_uint fy_object_references(cl_mem mem);
