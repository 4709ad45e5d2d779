#include "memory/pool.h"

#include <string.h>

size_t fy_pool_limit(size_t wanted, uint64_t device_bytes) {
    if (wanted)
        return wanted;
    uint64_t host_bytes = fy_physical_memory_bytes();
    uint64_t share = (host_bytes < device_bytes ? host_bytes : device_bytes) / FY_MEMORY_PER_POOL;
    return share < FY_LARGEST_DEFAULT_POOL_BYTES ? (size_t)share : FY_LARGEST_DEFAULT_POOL_BYTES;
}

static struct fy_block remove_at(struct fy_pool *pool, size_t index) {
    struct fy_block block = pool->blocks[index];
    pool->bytes -= block.bytes;
    pool->count--;
    memmove(&pool->blocks[index], &pool->blocks[index + 1], (pool->count - index) * sizeof block);
    return block;
}

/* Called with the lock held. It is dropped around the driver's call, which can take milliseconds. */
static void evict_oldest(ferry_device *dev) {
    struct fy_block block = remove_at(dev->pool, 0);
    fy_mutex_unlock(&dev->pool->lock);
    fy_block_destroy(dev, &block);
    fy_mutex_lock(&dev->pool->lock);
}

/* 0 if the driver does not say. */
static cl_uint references_to(const ferry_device *dev, cl_mem mem) {
    cl_uint count = 0;
    dev->cl->clGetMemObjectInfo(mem, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL);
    return count;
}

bool fy_pool_sees_sub_buffers(ferry_device *dev) {
    const cl_icd_dispatch *cl = dev->cl;
    atomic_int *answer = &dev->pool->sees_sub_buffers;
    if (atomic_load_explicit(answer, memory_order_relaxed))
        return atomic_load_explicit(answer, memory_order_relaxed) > 0;
    cl_mem parent = cl->clCreateBuffer(dev->context, CL_MEM_READ_WRITE, 1, NULL, NULL);
    cl_mem child =
        parent ? cl->clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 1}, NULL) : NULL;
    cl_uint count = child ? references_to(dev, parent) : 0;
    if (child)
        cl->clReleaseMemObject(child);
    if (parent)
        cl->clReleaseMemObject(parent);
    if (count)
        atomic_store_explicit(answer, count > 1 ? 1 : -1, memory_order_relaxed);
    return count > 1;
}

/* A cl_mem that the program has retained stays in the pool unused. Some drivers count their own commands too, which
 * only delays its reuse. */
static bool serves(const ferry_device *dev, const struct fy_block *block, const struct fy_block *wanted) {
    return block->kind == wanted->kind && block->bytes == wanted->bytes && block->image.width == wanted->image.width &&
           fy_have_one_format(&block->image, &wanted->image) &&
           (block->kind < FY_BLOCK_DEVICE || references_to(dev, block->mem) == 1);
}

static bool reuse(ferry_device *dev, const struct fy_block *wanted, struct fy_block *block) {
    struct fy_pool *pool = dev->pool;
    fy_mutex_lock(&pool->lock);
    size_t end = pool->count;
    while (end && !serves(dev, &pool->blocks[end - 1], wanted))
        end--;
    if (end)
        *block = remove_at(pool, end - 1);
    fy_mutex_unlock(&pool->lock);
    return end != 0;
}

ferry_status fy_pool_take_like(ferry_device *dev, struct fy_block wanted, struct fy_block *block, ferry_error *err) {
    if (reuse(dev, &wanted, block))
        return FERRY_OK;
    /* Drivers report exhaustion under several codes, so any failure is worth a second try with the pool emptied. */
    ferry_error cause;
    ferry_status status = fy_block_create_like(dev, wanted, block, &cause);
    if (status != FERRY_OK && fy_pool_empty(dev))
        status = fy_block_create_like(dev, wanted, block, &cause);
    if (status != FERRY_OK && err)
        *err = cause;
    return status;
}

void fy_pool_give(ferry_device *dev, struct fy_block *block) {
    struct fy_pool *pool = dev->pool;
    if (!block->bytes || block->bytes > pool->limit_bytes) {
        fy_block_destroy(dev, block);
        return;
    }
    fy_mutex_lock(&pool->lock);
    while (pool->count == FY_POOL_BLOCKS || block->bytes > pool->limit_bytes - pool->bytes)
        evict_oldest(dev);
    pool->blocks[pool->count++] = *block;
    pool->bytes += block->bytes;
    fy_mutex_unlock(&pool->lock);
    *block = (struct fy_block){0};
}

bool fy_pool_empty(ferry_device *dev) {
    fy_mutex_lock(&dev->pool->lock);
    bool had_blocks = dev->pool->count != 0;
    while (dev->pool->count)
        evict_oldest(dev);
    fy_mutex_unlock(&dev->pool->lock);
    return had_blocks;
}
