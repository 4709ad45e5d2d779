/* What the layers ask of os.h and Windows does without. */
#include "os/os.h"

/* ---- No signal handler interrupts a call, which is all that the layers watch a thread's end for ---- */

bool fy_may_be_in_signal_handler(void) {
    return false;
}

bool fy_on_loading_thread_exit(void (*run)(void *unused)) {
    (void)run;
    return false;
}

void fy_on_thread_exit(void (*run)(void *unused)) {
    (void)run;
}

/* ---- No hooks in the allocator ---- */

bool fy_watch_allocations(void) {
    return false;
}

void fy_keep_freed_blocks(size_t limit_bytes) {
    (void)limit_bytes;
}

void fy_keep_block_at(const void *start, size_t bytes) {
    (void)start, (void)bytes;
}

/* ---- No interpreter is looked for: the offsets in Python's structs are known for Linux only ---- */

bool fy_modules_each(bool (*visit)(const struct fy_module *module, void *argument), void *argument) {
    (void)visit, (void)argument;
    return false;
}

void *fy_module_function(const struct fy_module *module, const char *name) {
    (void)module, (void)name;
    return NULL;
}

/* ---- No layer joins late, so none leaves before its process ends ---- */

void fy_channel_detach(void *window, size_t bytes) {
    (void)window, (void)bytes;
}
