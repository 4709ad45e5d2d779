/* NVIDIA's pins. The driver finds a pin by address, in any context, and moves the pages that were there when it was
 * made, unless the transfer is small. */
#include "state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Driver 580 uses the current pages up to this size and the pin at 256 KiB. Between them the model assumes the pin. */
enum { SMALL_TRANSFER_BYTES = 16384 };

struct pin {
    uintptr_t start, end;
    int slot; /* NO_SLOT where the system would not hold the pages */
    struct pin *next;
};

/* Held while bytes move, so that a release waits for the transfer that has started. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pin *pins;

struct host_range linear_range(const void *start, size_t bytes) {
    return (struct host_range){(char *)start, bytes, 1, 1, bytes, bytes};
}

size_t span_of(struct host_range range) {
    return (range.slices - 1) * range.slice_pitch + (range.rows - 1) * range.row_pitch + range.row_bytes;
}

size_t bytes_in(struct host_range range) {
    return range.row_bytes * range.rows * range.slices;
}

void for_each_row(struct host_range range, void (*visit)(void *user, size_t offset, size_t bytes), void *user) {
    if (bytes_in(range) == span_of(range)) {
        visit(user, 0, bytes_in(range));
        return;
    }
    for (size_t slice = 0; slice < range.slices; slice++)
        for (size_t row = 0; row < range.rows; row++)
            visit(user, slice * range.slice_pitch + row * range.row_pitch, range.row_bytes);
}

/* Needs the lock. */
static const struct pin *pin_around(struct host_range range) {
    uintptr_t start = (uintptr_t)range.start;
    const struct pin *pin = bytes_in(range) ? pins : NULL;
    while (pin && !(pin->start <= start && start < pin->end && span_of(range) <= pin->end - start))
        pin = pin->next;
    return pin;
}

bool lies_in_pin(struct host_range range) {
    pthread_mutex_lock(&lock);
    bool found = pin_around(range) != NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

bool is_pinned_by_driver(const void *pointer) {
    return is(PINS_AT_CREATION) ? is_drivers_own(pointer) : !is(PINS_NOTHING) && is_inside_mapping(pointer);
}

static bool are_all_writable(char *start, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t offset = 0; offset < bytes; offset += page - (uintptr_t)(start + offset) % page)
        if (!is_writable(start + offset))
            return false;
    return true;
}

struct pin *create_pin(void *start, size_t bytes) {
    struct pin wanted = {(uintptr_t)start, (uintptr_t)start + bytes, NO_SLOT, NULL};
    bool gains = !is_drivers_own(start);
    pthread_mutex_lock(&lock);
    for (const struct pin *other = pins; other; other = other->next)
        gains &= other->end <= wanted.start || wanted.end <= other->start;
    if (gains) {
        wanted.slot = hold_pages(start, bytes);
        gains = wanted.slot != NO_SLOT || are_all_writable(start, bytes);
    }
    struct pin *pin = gains ? malloc(sizeof *pin) : NULL;
    if (pin) {
        wanted.next = pins;
        *pin = wanted;
        pins = pin;
        tallies.pins++;
        tallies.unheld_pins += pin->slot == NO_SLOT;
        tallies.pinned_bytes += bytes;
        if (tallies.pinned_bytes > tallies.peak_pinned_bytes)
            tallies.peak_pinned_bytes = tallies.pinned_bytes;
    } else {
        tallies.useless_pins++;
    }
    pthread_mutex_unlock(&lock);
    return pin;
}

static atomic_uint release_microseconds;

void delay_pin_releases(double seconds) {
    release_microseconds = (unsigned)(seconds * 1e6);
}

void destroy_pin(struct pin *pin) {
    if (!pin)
        return;
    if (release_microseconds)
        usleep(release_microseconds);
    pthread_mutex_lock(&lock);
    struct pin **link = &pins;
    while (*link != pin)
        link = &(*link)->next;
    *link = pin->next;
    if (pin->slot != NO_SLOT)
        release_pages(pin->slot);
    tallies.pinned_bytes -= pin->end - pin->start;
    pthread_mutex_unlock(&lock);
    free(pin);
}

struct ends {
    char *to, *from;
};

static void copy_row(void *user, size_t offset, size_t bytes) {
    const struct ends *ends = user;
    memcpy(ends->to + offset, ends->from + offset, bytes);
}

bool move_host_range(struct host_range range, enum use use, char *copy) {
    pthread_mutex_lock(&lock);
    const struct pin *pin = pin_around(range);
    bool is_held = pin && pin->slot != NO_SLOT && (bytes_in(range) > SMALL_TRANSFER_BYTES || pins_small_transfers);
    tallies.pin_moved_bytes += pin ? bytes_in(range) : 0;
    if (is_held)
        move_held_pages(pin->slot, range, use, copy);
    pthread_mutex_unlock(&lock);
    if (!is_held)
        for_each_row(range, copy_row,
                     use == WRITES ? &(struct ends){copy, range.start} : &(struct ends){range.start, copy});
    return pin != NULL;
}

void *copy_from_pin(struct host_range range) {
    char *copy = lies_in_pin(range) ? calloc(1, span_of(range)) : NULL;
    if (copy)
        move_host_range(range, WRITES, copy);
    return copy;
}
