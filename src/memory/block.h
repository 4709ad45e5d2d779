/* One allocation of each kind of memory that clferry uses. */
#pragma once

#include "memory/image.h"

enum fy_block_kind {
    /* The host side of transfers: `host` is set. */
    FY_BLOCK_PAGES,  /* ordinary memory */
    FY_BLOCK_PINNED, /* page-locked: a buffer that stays mapped and that no kernel uses */

    /* What kernels work on: `mem` is set. */
    FY_BLOCK_DEVICE,
    FY_BLOCK_IMAGE,
    FY_BLOCK_ALLOC_HOST,  /* CL_MEM_ALLOC_HOST_PTR */
    FY_BLOCK_USE_HOST,    /* CL_MEM_USE_HOST_PTR on pages of our own */
    FY_BLOCK_VENDOR_HOST, /* host memory by a vendor's extension */
    FY_BLOCK_ALIASED,     /* the same with `host` usable too; only where fy_host_buffers_alias */
    FY_BLOCK_SVM,         /* fine-grained, so `host` is usable too */
    FY_BLOCK_IMPORTED,    /* pages of our own, imported, so `host` is usable too */
};

struct fy_block {
    enum fy_block_kind kind;
    size_t bytes;
    cl_mem mem;
    void *host;
    struct fy_lent_memory *lent;
    struct fy_image image;
};

/* An image's block, yet to be made. */
static inline struct fy_block fy_block_for_image(struct fy_image image) {
    return (struct fy_block){
        .kind = FY_BLOCK_IMAGE, .bytes = fy_image_row_bytes(&image) * image.height, .image = image};
}

/* Makes the block that `wanted` describes by its kind, size and image. */
ferry_status fy_block_create_like(ferry_device *dev, struct fy_block wanted, struct fy_block *block, ferry_error *err);

static inline ferry_status fy_block_create(ferry_device *dev, enum fy_block_kind kind, size_t bytes,
                                           struct fy_block *block, ferry_error *err) {
    return fy_block_create_like(dev, (struct fy_block){.kind = kind, .bytes = bytes}, block, err);
}

/* Waits for none of the caller's commands, which may still use `mem`. Accepts and leaves an empty block. */
void fy_block_destroy(ferry_device *dev, struct fy_block *block);
