/* Unwinding takes microseconds, so it is done once for each stack. That also shows where on the stack each return
 * address lies, and a tree then leads from the stack pointer through those words to the stack's number. */
#include "layer/record/stacks.h"

#include "layer/record/log.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <unwind.h>

/* Ours and the loader's take up to six. */
enum { MOST_FRAMES = 18 };
enum { NODE_BITS = 18, MOST_NODES = 3 << (NODE_BITS - 2) };

/* A root has the stack pointer as its `word`. A node has either a `slot` to look at next or a `stack`. */
struct node {
    _Atomic uintptr_t word;
    const struct node *parent;
    const uintptr_t *slot;
    uint64_t stack;
};

/* Read without the lock: a node never changes once its `word` is set. */
static struct node nodes[1 << NODE_BITS];
static fy_mutex lock = FY_MUTEX_INIT;
static atomic_size_t node_count;
static _Atomic uint64_t stack_count;

/* The node, or else the empty one where it belongs. */
static struct node *find(const struct node *parent, uintptr_t word, bool *is_found) {
    size_t at = (size_t)(((uint64_t)(uintptr_t)parent * 31 + word) * 0x9E3779B97F4A7C15U >> (64 - NODE_BITS));
    for (uintptr_t held; (held = nodes[at].word); at = (at + 1) % FY_COUNT(nodes))
        if ((*is_found = held == word && nodes[at].parent == parent))
            return &nodes[at];
    *is_found = false;
    return &nodes[at];
}

/* Other functions' frames are no business of a sanitizer's. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t peek(const uintptr_t *slot) {
    return *(const volatile uintptr_t *)slot;
}

struct walk {
    const uintptr_t *floor; /* the search for the next return address ends here */
    size_t count;
    uintptr_t addresses[MOST_FRAMES];
    const uintptr_t *slots[MOST_FRAMES]; /* NULL where the address is not on the stack as it is */
};

static uintptr_t stack_pointer(struct _Unwind_Context *context) {
#ifdef __arm__
    return _Unwind_GetGR(context, 13); /* its _Unwind_GetCFA answers only while an exception is thrown */
#else
    return _Unwind_GetCFA(context);
#endif
}

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *argument) {
    struct walk *walk = argument;
    int is_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted);
    const uintptr_t *top = (const uintptr_t *)stack_pointer(context); /* NOLINT(performance-no-int-to-ptr) */
    if (top <= walk->floor)
        return _URC_NO_REASON;
    /* Beyond a signal handler or a frame this large, the stack may be another one. */
    if (!address || is_interrupted || top - walk->floor > (ptrdiff_t)MiB)
        return _URC_END_OF_STACK;
    const uintptr_t *slot = top - 1;
    while (slot >= walk->floor && (peek(slot) | 1) != (address | 1)) /* Thumb code sets the lowest bit */
        slot--;
    walk->addresses[walk->count] = address;
    walk->slots[walk->count] = slot >= walk->floor ? slot : NULL;
    walk->floor = top;
    return ++walk->count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

struct module {
    uintptr_t address; /* made relative to the module */
    const char *name;
};

static int find_module(struct dl_phdr_info *object, size_t size, void *argument) {
    (void)size;
    struct module *module = argument;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && module->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            *module = (struct module){module->address - object->dlpi_addr, object->dlpi_name};
            return 1;
        }
    return 0;
}

static void log_frames(const struct walk *walk, uint64_t stack) {
    for (size_t i = 0; i < walk->count; i++) {
        struct module module = {walk->addresses[i], NULL};
        if (!dl_iterate_phdr(find_module, &module) || strstr(module.name, "libclferry-") ||
            strstr(module.name, "libOpenCL"))
            continue;
        char *path = realpath(*module.name ? module.name : "/proc/self/exe", NULL);
        const char *name = path ? path : module.name;
        struct fy_frame_record frame = {stack, module.address, 0};
        fy_log_append(FY_RECORD_FRAME, &frame, sizeof frame, name, strlen(name));
        free(path);
    }
}

static void remember(uintptr_t word, const struct walk *walk, uint64_t stack) {
    const struct node *parent = NULL;
    for (size_t i = 0; node_count < MOST_NODES && word; i++) {
        while (i < walk->count && !walk->slots[i])
            i++;
        bool is_found;
        struct node *node = find(parent, word, &is_found);
        if (!is_found) {
            node->parent = parent;
            node->slot = i < walk->count ? walk->slots[i] : NULL;
            node->stack = stack;
            node->word = word;
            node_count++;
        }
        /* Frames of varying size can lead elsewhere than before. Then the stack ends where the two ways part. */
        if (!node->slot)
            return;
        if (i >= walk->count || node->slot != walk->slots[i])
            i = walk->count;
        parent = node;
        word = peek(node->slot) | 1;
    }
}

__attribute__((noinline)) static uint64_t learn(const uintptr_t *base) {
    int programs_errno = errno;
    struct walk walk = {.floor = base};
    uint64_t stack = ++stack_count;
    _Unwind_Backtrace(take_frame, &walk);
    log_frames(&walk, stack);
    /* A call of free may get here with the lock held. The next call tries again. */
    if (pthread_mutex_trylock(&lock) == 0) {
        remember((uintptr_t)base, &walk, stack);
        fy_mutex_unlock(&lock);
    }
    errno = programs_errno;
    return stack;
}

__attribute__((noinline)) uint64_t fy_stack_number(void) {
    const uintptr_t *base = __builtin_frame_address(0);
    bool is_found;
    const struct node *node = find(NULL, (uintptr_t)base, &is_found);
    while (is_found && node->slot)
        node = find(node, peek(node->slot) | 1, &is_found);
    if (is_found)
        return node->stack;
    uint64_t stack = node_count < MOST_NODES ? learn(base) : 0;
    __asm__ volatile(""); /* no tail call: `base` has to stay the foot of a live frame */
    return stack;
}

void fy_stacks_forget(void) {
    if (node_count)
        memset(nodes, 0, sizeof nodes);
    node_count = 0;
    lock = (fy_mutex)FY_MUTEX_INIT;
}
