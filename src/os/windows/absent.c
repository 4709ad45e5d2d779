/* What os.h has and Windows has no counterpart of. */
#include "os/os.h"

#include <errno.h>

/* ---- No process forks, and neither a signal nor a cancellation interrupts a thread ---- */

int fy_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
    return 0;
}

void fy_fork_block(void) {}

void fy_fork_unblock(void) {}

void fy_fork_give_way(void) {}

void fy_signals_block(fy_signal_mask *previous) {
    *previous = 0;
}

void fy_signals_restore(const fy_signal_mask *previous) {
    (void)previous;
}

int fy_cancellation_disable(void) {
    return 0;
}

void fy_cancellation_restore(int previous) {
    (void)previous;
}

void fy_cancel_allow(void) {}

void fy_cancel_forbid(void) {}

/* ---- No mapping events. The monitor never starts, so nothing is pinned and no driver's table is patched. ---- */

const char *fy_monitor_failure(void) {
    return "Windows does not report when memory is freed or remapped; use ferry_alloc";
}

const char *fy_monitor_start(void) {
    return fy_monitor_failure();
}

bool fy_mapping_of(const void *memory, size_t bytes, struct fy_memory_area *mapping) {
    (void)memory, (void)bytes, (void)mapping;
    return false;
}

bool fy_monitor_hook_libc(void) {
    return false;
}

bool fy_monitor_watch(const struct fy_memory_area *mapping) {
    (void)mapping;
    return false;
}

void fy_monitor_sync(bool is_thorough) {
    (void)is_thorough;
}

bool fy_monitor_has_changes(void) {
    return false;
}

void fy_monitor_drain(void (*mark)(uintptr_t start, uintptr_t end)) {
    (void)mark;
}

void fy_monitor_wait(void) {}

/* ---- No dma-bufs. The query refuses each, so no descriptor reaches the others. ---- */

int fy_dma_buf_query(fy_descriptor descriptor, uint64_t *bytes, bool *is_writable) {
    (void)descriptor, (void)bytes, (void)is_writable;
    return ENOSYS;
}

int fy_dma_buf_map(fy_descriptor descriptor, size_t bytes, bool is_writable, void **pages) {
    (void)descriptor, (void)bytes, (void)is_writable, (void)pages;
    return ENOSYS;
}

void fy_dma_buf_unmap(void *pages, size_t bytes) {
    (void)pages, (void)bytes;
}

int fy_dma_buf_wait(fy_descriptor descriptor, bool writes, int seconds) {
    (void)descriptor, (void)writes, (void)seconds;
    return ENOSYS;
}

int fy_dma_buf_sync(fy_descriptor descriptor, bool begins, bool writes) {
    (void)descriptor, (void)begins, (void)writes;
    return ENOSYS;
}

int fy_descriptor_duplicate(fy_descriptor descriptor, fy_descriptor *copy) {
    (void)descriptor, (void)copy;
    return ENOSYS;
}

void fy_descriptor_close(fy_descriptor descriptor) {
    (void)descriptor;
}
