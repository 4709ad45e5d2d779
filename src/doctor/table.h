/* Allocation and a hash table for the analysis. Only the command uses them, so running out of memory ends it. */
#pragma once

#include "base/base.h"

/* Zeroed. */
void *fy_allocate(size_t bytes);

/* Returns the array of `count` elements with room for one more. Its capacity is the next power of two. */
void *fy_grow(void *array, size_t count, size_t element_bytes);

/* Maps keys other than 0 to pointers other than NULL. A zeroed table is empty. */
struct fy_table {
    struct fy_slot {
        uint64_t key;
        void *value;
    } * slots;
    size_t capacity, count;
};

void *fy_table_get(const struct fy_table *table, uint64_t key);
void fy_table_put(struct fy_table *table, uint64_t key, void *value);
void fy_table_remove(struct fy_table *table, uint64_t key);

/* The key's value. A missing one is allocated and zeroed, unless the table has `limit` entries: then NULL. */
void *fy_table_ensure(struct fy_table *table, uint64_t key, size_t bytes, size_t limit);

/* Passes each value to `dispose`, which may be NULL. */
void fy_table_clear(struct fy_table *table, void (*dispose)(void *));

/* Visits the slots that are in use. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its variable */
#define FOR_EACH_SLOT(table, slot)                                                                         \
    for (struct fy_slot *slot = (table)->slots; slot && slot < (table)->slots + (table)->capacity; slot++) \
        if (slot->key)
/* NOLINTEND(bugprone-macro-parentheses) */
