#include "doctor/table.h"

#include <stdio.h>
#include <stdlib.h>

static void *checked(void *memory) {
    if (!memory) {
        fputs("clferry: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *fy_allocate(size_t bytes) {
    return checked(calloc(1, fy_max(bytes, 1)));
}

void *fy_grow(void *array, size_t count, size_t element_bytes) {
    if (count && !fy_is_power_of_two(count))
        return array;
    return checked(count > SIZE_MAX / 2 / element_bytes ? NULL : realloc(array, fy_max(2 * count, 1) * element_bytes));
}

static size_t home_of(const struct fy_table *table, uint64_t key) {
    return (size_t)fy_mix(key, 0) & (table->capacity - 1);
}

static struct fy_slot *find(const struct fy_table *table, uint64_t key) {
    size_t at = home_of(table, key);
    while (table->slots[at].key && table->slots[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

void *fy_table_get(const struct fy_table *table, uint64_t key) {
    return table->count ? find(table, key)->value : NULL;
}

void fy_table_put(struct fy_table *table, uint64_t key, void *value) {
    if (2 * table->count >= table->capacity) {
        struct fy_table grown = {NULL, fy_max(16, 2 * table->capacity), table->count};
        grown.slots = fy_allocate(grown.capacity * sizeof *grown.slots);
        FOR_EACH_SLOT (table, slot)
            *find(&grown, slot->key) = *slot;
        free(table->slots);
        *table = grown;
    }
    struct fy_slot *slot = find(table, key);
    table->count += !slot->key;
    *slot = (struct fy_slot){key, value};
}

void *fy_table_ensure(struct fy_table *table, uint64_t key, size_t bytes, size_t limit) {
    void *value = fy_table_get(table, key);
    if (!value && table->count < limit)
        fy_table_put(table, key, value = fy_allocate(bytes));
    return value;
}

void fy_table_remove(struct fy_table *table, uint64_t key) {
    struct fy_slot *found = table->count ? find(table, key) : NULL;
    if (!found || !found->key)
        return;
    /* Later entries move into the hole if it lies between them and their home. */
    size_t mask = table->capacity - 1;
    size_t hole = (size_t)(found - table->slots);
    for (size_t at = (hole + 1) & mask; table->slots[at].key; at = (at + 1) & mask)
        if (((at - home_of(table, table->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    table->slots[hole] = (struct fy_slot){0};
    table->count--;
}

void fy_table_clear(struct fy_table *table, void (*dispose)(void *)) {
    FOR_EACH_SLOT (table, slot)
        if (dispose)
            dispose(slot->value);
    free(table->slots);
    *table = (struct fy_table){0};
}
