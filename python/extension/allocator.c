/* A NumPy memory handler (NEP 49) that calls ferry_alloc. NumPy may call it without the GIL. */
#include "native.h"

#include <pthread.h>
#include <search.h>

/* NumPy makes many smaller arrays, as temporaries. They move no faster if pinned. */
enum { SMALLEST_PINNED_BYTES = 4096 };

/* The blocks that came from ferry_alloc, since NumPy does not tell realloc the old size. All others are malloc's. */
struct block {
    void *memory;
    size_t bytes;
};
static void *blocks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_blocks(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_blocks(void) {
    pthread_mutex_unlock(&lock);
}

bool watch_allocations(void) {
    if (pthread_atfork(lock_blocks, unlock_blocks, unlock_blocks) == 0)
        return true;
    PyErr_NoMemory();
    return false;
}

static int compare(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const struct block *)a)->memory;
    uintptr_t second = (uintptr_t)((const struct block *)b)->memory;
    return (first > second) - (first < second);
}

static struct block *find_block(void *memory) {
    lock_blocks();
    struct block **found = tfind(&(struct block){.memory = memory}, &blocks, compare);
    struct block *block = found ? *found : NULL;
    unlock_blocks();
    return block;
}

static void *allocate(void *dev, size_t bytes) {
    if (bytes < SMALLEST_PINNED_BYTES)
        return malloc(bytes ? bytes : 1);
    ferry_error err;
    void *memory = ferry_alloc(dev, bytes, &err);
    /* The child of a fork has no device, but NumPy must still work there. */
    if (!memory)
        return err.status == FERRY_UNSUPPORTED ? malloc(bytes) : NULL;
    struct block *block = malloc(sizeof *block);
    bool is_listed = false;
    if (block) {
        *block = (struct block){memory, bytes};
        lock_blocks();
        is_listed = tsearch(block, &blocks, compare) != NULL;
        unlock_blocks();
    }
    if (is_listed)
        return memory; /* NOLINT(clang-analyzer-unix.Malloc): the tree holds the block */
    free(block);
    ferry_free(memory, NULL);
    return NULL;
}

static void *allocate_zeros(void *dev, size_t count, size_t item_bytes) {
    size_t bytes;
    void *memory = __builtin_mul_overflow(count, item_bytes, &bytes) ? NULL : allocate(dev, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

static void release(void *Py_UNUSED(dev), void *memory, size_t Py_UNUSED(bytes)) {
    struct block *block = find_block(memory);
    if (!block) {
        free(memory);
        return;
    }
    lock_blocks();
    tdelete(block, &blocks, compare);
    unlock_blocks();
    free(block);
    ferry_free(memory, NULL);
}

static void *reallocate(void *dev, void *memory, size_t bytes) {
    const struct block *block = find_block(memory);
    /* A small block's size is not known, so realloc first brings it to the new one. */
    void *old = block ? memory : realloc(memory, bytes ? bytes : 1);
    if (!block && (!old || bytes < SMALLEST_PINNED_BYTES))
        return old;
    void *moved = allocate(dev, bytes);
    if (!moved)
        return block ? NULL : old;
    memcpy(moved, old, block && block->bytes < bytes ? block->bytes : bytes);
    release(dev, old, 0);
    return moved;
}

static const char capsule_name[] = "mem_handler";

/* Each array holds its handler, so this comes after the last one's end. */
static void destroy_handler(PyObject *capsule) {
    free(PyCapsule_GetPointer(capsule, capsule_name));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

FUNCTION(memory_handler) {
    PyObject *device;
    ferry_device *dev;
    if (!PyArg_ParseTuple(args, "O", &device) || !to_device(device, &dev))
        return NULL;
    PyDataMem_Handler *handler = malloc(sizeof *handler);
    if (!handler)
        return PyErr_NoMemory();
    *handler = (PyDataMem_Handler){"clferry", 1, {dev, allocate, allocate_zeros, reallocate, release}};
    PyObject *capsule = PyCapsule_New(handler, capsule_name, destroy_handler);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(device));
    else
        free(handler);
    return capsule;
}

FUNCTION(set_memory_handler) {
    PyObject *handler;
    if (!PyArg_ParseTuple(args, "O", &handler) || !PyCapsule_GetPointer(handler, capsule_name))
        return NULL;
    return PyDataMem_SetHandler(handler);
}
