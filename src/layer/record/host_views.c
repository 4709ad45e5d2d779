#include "layer/record/host_views.h"

#include "layer/record/digest.h"

/* A program often waits for something else before it waits for the command. */
enum { WAITS_AFTER_USE = 2 };

/* Two rings under the lists' lock. Their sums are relaxed: they let programs without such objects skip the lock, and a
 * thread that has a handle is ordered after its creation. */
static struct watched {
    const void *memory;
    struct fy_rows rows;
    size_t references;
    unsigned waits_left;
} objects[FY_RECORD_VIEWED_OBJECTS];

static struct binding {
    cl_kernel kernel;
    cl_uint index;
    const void *memory;
} bindings[2 * FY_RECORD_VIEWED_OBJECTS];

static atomic_size_t live_count;
static size_t added_count, binding_count;

static bool lock_if_any(void) {
    return atomic_load_explicit(&live_count, memory_order_relaxed) && fy_lists_lock();
}

/* A pointer into SVM stands for the allocation. */
static struct watched *find(const void *memory) {
    for (struct watched *object = objects; object < objects + FY_COUNT(objects); object++)
        if (object->memory &&
            (object->memory == memory || (object->memory == object->rows.start &&
                                          fy_number(memory) - fy_number(object->memory) < object->rows.size[0])))
            return object;
    return NULL;
}

static void forget(struct watched *object) {
    if (object && object->memory) {
        object->memory = NULL;
        atomic_fetch_sub_explicit(&live_count, 1, memory_order_relaxed);
    }
}

/* Call with the lock held, which it releases. Another thread may free the memory meanwhile. */
static void look_and_unlock(struct watched *object, unsigned waits_left, bool is_before_unmap) {
    struct watched seen = object ? *object : (struct watched){0};
    if (object)
        object->waits_left = waits_left;
    fy_lists_unlock();
    if (!seen.memory || fy_is_nested_call() || !fy_budget_take(FY_VIEWING, 1))
        return;
    struct fy_call call = fy_call_begin(false);
    struct fy_digest digest = fy_digest(&seen.rows, FY_READ_SAFELY, FY_HASHING_SMALL_VIEWS);
    FY_LOG(FY_RECORD_HOST_VIEW, (&(struct fy_host_view_record){call.thread, fy_number(seen.memory), digest.hash,
                                                               digest.sample, is_before_unmap}));
    fy_log_hashing(call.start);
}

void fy_views_add(const void *memory, const struct fy_rows *rows) {
    if (!fy_is_hashing || !rows->start || !fy_lists_lock())
        return;
    struct watched *object = objects;
    while (object < objects + FY_COUNT(objects) && object->memory)
        object++;
    if (object == objects + FY_COUNT(objects))
        forget(object = &objects[added_count++ % FY_COUNT(objects)]);
    *object = (struct watched){memory, *rows, 1, 0};
    atomic_fetch_add_explicit(&live_count, 1, memory_order_relaxed);
    look_and_unlock(object, 0, false);
}

void fy_views_add_sub_buffer(cl_mem mem, cl_mem parent, size_t origin, size_t bytes) {
    if (!lock_if_any())
        return;
    const struct watched *whole = find(parent);
    struct fy_rows rows = fy_line(whole ? whole->rows.start + origin : NULL, bytes);
    fy_lists_unlock();
    fy_views_add(mem, &rows);
}

static void count_reference(const void *memory, bool is_added) {
    if (!lock_if_any())
        return;
    struct watched *object = find(memory);
    if (object && (is_added ? ++object->references : --object->references) == 0)
        forget(object);
    fy_lists_unlock();
}

void fy_views_retain(const void *memory) {
    count_reference(memory, true);
}

void fy_views_release(const void *memory) {
    count_reference(memory, false);
}

/* A binding that has gone stale only causes a view that the analysis has no use for. */
void fy_views_set_argument(cl_kernel kernel, cl_uint index, const void *value) {
    if (!value || !lock_if_any())
        return;
    const struct watched *object = find(value);
    size_t count = fy_min(binding_count, FY_COUNT(bindings));
    size_t at = 0;
    while (at < count && (bindings[at].kernel != kernel || bindings[at].index != index))
        at++;
    if (at < count || object)
        bindings[at < count ? at : binding_count++ % FY_COUNT(bindings)] =
            (struct binding){kernel, index, object ? object->memory : NULL};
    fy_lists_unlock();
}

void fy_views_take(const void *memory) {
    if (lock_if_any())
        look_and_unlock(find(memory), WAITS_AFTER_USE, false);
}

void fy_views_take_before_unmap(const void *memory) {
    if (lock_if_any())
        look_and_unlock(find(memory), WAITS_AFTER_USE, true);
}

void fy_views_take_arguments(cl_kernel kernel) {
    for (size_t at = 0; lock_if_any(); at++) {
        size_t count = fy_min(binding_count, FY_COUNT(bindings));
        while (at < count && (bindings[at].kernel != kernel || !bindings[at].memory))
            at++;
        look_and_unlock(at < count ? find(bindings[at].memory) : NULL, WAITS_AFTER_USE, false);
        if (at >= count)
            return;
    }
}

void fy_views_collect(void) {
    for (size_t at = 0; lock_if_any(); at++) {
        while (at < FY_COUNT(objects) && !(objects[at].memory && objects[at].waits_left))
            at++;
        if (at >= FY_COUNT(objects)) {
            fy_lists_unlock();
            return;
        }
        look_and_unlock(&objects[at], objects[at].waits_left - 1, false);
    }
}
