/* Unwinding takes microseconds, so it is done once for each stack. That also shows where on the stack each return
 * address lies. A tree then leads from the stack pointer, through the words in those slots, to the stack's number.
 * Under a Python interpreter, the last step on that way is the key of its frames. */
#include "layer/record/stacks.h"

#include "layer/record/library.h"
#include "layer/record/python.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_NODES = 3 << (FY_RECORD_STACK_NODE_BITS - 2) }; /* three quarters of the hash table */

/* A root has the stack pointer as its `word`, plus one for a call of the clferry library. A node has either a `slot` to
 * look at next or a `stack`. */
struct node {
    _Atomic uintptr_t word;
    const struct node *parent;
    const uintptr_t *slot;
    uint64_t stack;
};

/* Nodes lie in the order of their making, so most follow their parent, and a lookup touches few cache lines and pages.
 * The hash table has the roots and the other branches. Both are read without the lock: a node's `word` and then its
 * entry are stored last, with release, and loaded with acquire. They then never change. */
static struct node nodes[MOST_NODES + 1];
static _Atomic uint32_t branches[1 << FY_RECORD_STACK_NODE_BITS]; /* a node's index plus one */
static fy_mutex lock = FY_MUTEX_INIT;

/* Relaxed: the first changes under the lock, and the second only hands out numbers. */
static atomic_size_t node_count;
static _Atomic uint64_t stack_count;

static bool has_room(void) {
    return atomic_load_explicit(&node_count, memory_order_relaxed) < MOST_NODES;
}

static bool is_child(const struct node *node, const struct node *parent, uintptr_t word) {
    return atomic_load_explicit(&node->word, memory_order_acquire) == word && node->parent == parent;
}

/* NULL if there is none. `entry` is then the empty one where it belongs. */
static const struct node *find(const struct node *parent, uintptr_t word, size_t *entry) {
    if (parent && is_child(parent + 1, parent, word))
        return parent + 1;
    *entry = (size_t)(fy_scramble((uint64_t)(uintptr_t)parent * 31 + word) >> (64 - FY_RECORD_STACK_NODE_BITS));
    for (uint32_t held; (held = atomic_load_explicit(&branches[*entry], memory_order_acquire));
         *entry = (*entry + 1) % FY_COUNT(branches))
        if (is_child(&nodes[held - 1], parent, word))
            return &nodes[held - 1];
    return NULL;
}

/* It reads other functions' frames, which a sanitizer would report. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t peek(const uintptr_t *slot) {
    return *(const volatile uintptr_t *)slot;
}

/* Stands for the Python frames in place of a slot. */
static const uintptr_t python_slot;

static uintptr_t word_at(const uintptr_t *slot) {
    return slot == &python_slot ? fy_python_stack_key() : peek(slot) | 1;
}

struct walk {
    const uintptr_t *floor; /* the search for the next return address ends here */
    size_t count;
    uintptr_t addresses[FY_RECORD_MOST_FRAMES];
    const uintptr_t *slots[FY_RECORD_MOST_FRAMES + 1]; /* NULL where the address is not on the stack as it is */
};

static bool take_frame(const struct fy_stack_frame *frame, void *argument) {
    struct walk *walk = argument;
    uintptr_t address = frame->return_address;
    const uintptr_t *top = (const uintptr_t *)frame->stack_pointer; /* NOLINT(performance-no-int-to-ptr) */
    if (top <= walk->floor)
        return true;
    /* Beyond a signal handler or a frame this large, the stack may be another one. */
    if (!address || frame->is_interrupted || top - walk->floor > (ptrdiff_t)MiB)
        return false;
    const uintptr_t *slot = top - 1;
    while (slot >= walk->floor && (peek(slot) | 1) != (address | 1)) /* Thumb code sets the lowest bit */
        slot--;
    walk->addresses[walk->count] = address;
    walk->slots[walk->count] = slot >= walk->floor ? slot : NULL;
    walk->floor = top;
    return ++walk->count < FY_RECORD_MOST_FRAMES;
}

static bool is_plain_interpreter(const char *path) {
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    return !strncmp(name, "python", strlen("python")) || !strncmp(name, "libpython", strlen("libpython"));
}

/* Between the program and the recorder. */
static bool is_on_the_way(const char *module) {
    return strstr(module, "libclferry-") || strstr(module, "libOpenCL") || strcasestr(module, "/OpenCL.dll");
}

/* A library that is older than the recorder has not had its calls marked. */
static bool is_called_by_library(const struct walk *walk) {
    uintptr_t offset;
    const char *library = fy_library_module ? fy_module_at((uintptr_t)fy_library_module, &offset) : NULL;
    for (size_t i = 0; library && i < walk->count; i++) {
        const char *module = fy_module_at(walk->addresses[i], &offset);
        if (module && !is_on_the_way(module))
            return module == library;
    }
    return false;
}

/* The interpreter's own frames say nothing, so the walk is cut at the first. A program that embeds one keeps them. */
static void log_frames(struct walk *walk, uint64_t stack) {
    const char *python = fy_python_module();
    bool runs_python = false;
    if (fy_is_library_call() || is_called_by_library(walk))
        FY_LOG(FY_RECORD_FRAME, (&(struct fy_frame_record){.stack = stack, .kind = FY_LIBRARY_MARK}));
    for (size_t i = 0; i < walk->count; i++) {
        uintptr_t offset;
        const char *module = fy_module_at(walk->addresses[i], &offset);
        if (!module || is_on_the_way(module))
            continue;
        char *path = fy_module_file(module);
        const char *name = path ? path : module;
        struct fy_frame_record frame = {stack, offset, 0, FY_NATIVE_FRAME};
        runs_python |= module == python;
        if (module == python && is_plain_interpreter(name))
            walk->count = i + 1;
        else
            fy_log_append(FY_RECORD_FRAME, &frame, sizeof frame, name, strlen(name));
        free(path);
    }
    if (runs_python) {
        fy_python_log_frames(stack);
        walk->slots[walk->count++] = &python_slot;
    }
}

static void remember(uintptr_t word, const struct walk *walk, uint64_t stack) {
    const struct node *parent = NULL;
    for (size_t i = 0; has_room() && word; i++) {
        while (i < walk->count && !walk->slots[i])
            i++;
        size_t entry;
        const struct node *node = find(parent, word, &entry);
        if (!node) {
            size_t index = atomic_fetch_add_explicit(&node_count, 1, memory_order_relaxed);
            node = &nodes[index];
            nodes[index].parent = parent;
            nodes[index].slot = i < walk->count ? walk->slots[i] : NULL;
            nodes[index].stack = stack;
            atomic_store_explicit(&nodes[index].word, word, memory_order_release);
            if (!parent || node != parent + 1)
                atomic_store_explicit(&branches[entry], (uint32_t)index + 1, memory_order_release);
        }
        /* Frames of varying size can lead elsewhere than before. Then the stack ends where the two paths diverge. */
        if (!node->slot)
            return;
        if (i >= walk->count || node->slot != walk->slots[i])
            i = walk->count;
        parent = node;
        word = word_at(node->slot);
    }
}

__attribute__((noinline)) static uint64_t unwind(const uintptr_t *base) {
    int programs_errno = errno;
    struct walk walk = {.floor = base};
    uint64_t stack = atomic_fetch_add_explicit(&stack_count, 1, memory_order_relaxed) + 1;
    fy_backtrace(take_frame, &walk);
    log_frames(&walk, stack);
    /* A call of free may get here with the lock held. The next call tries again. */
    if (fy_mutex_lock_for(&lock, 0)) {
        remember((uintptr_t)base + fy_is_library_call(), &walk, stack);
        fy_mutex_unlock(&lock);
    }
    errno = programs_errno;
    return stack;
}

__attribute__((noinline)) uint64_t fy_stack_number(void) {
    const uintptr_t *base = __builtin_frame_address(0);
    size_t entry;
    const struct node *node = find(NULL, (uintptr_t)base + fy_is_library_call(), &entry);
    while (node && node->slot)
        node = find(node, word_at(node->slot), &entry);
    if (node)
        return node->stack;
    uint64_t stack = has_room() ? unwind(base) : 0;
    __asm__ volatile(""); /* no tail call: `base` has to stay the address of a live frame */
    return stack;
}

void fy_stacks_after_fork(void) {
    size_t count = atomic_exchange_explicit(&node_count, 0, memory_order_relaxed);
    memset(nodes, 0, count * sizeof *nodes);
    memset(branches, 0, count ? sizeof branches : 0);
    lock = (fy_mutex)FY_MUTEX_INIT;
}
