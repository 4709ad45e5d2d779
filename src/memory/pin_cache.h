/* Keeps the program's own memory pinned where it lies, so that the driver moves it at the speed of the link.
 *
 * The driver holds the pages and finds them by address, so a pin is stale, and silently moves the wrong bytes, once the
 * address means other pages. Every call in which the driver may move bytes therefore first releases the stale pins,
 * whether it comes through clferry or not. Nothing else here bears on correctness.
 *
 * Process-wide and thread-safe. Hold no lock during these calls: they call the driver. */
#pragma once

#include "device/settings.h"

/* How a use went: X(name, JSON key, sentence). The first three mean that the memory is pinned now. */
#define FY_PIN_OUTCOMES(X)                                                                   \
    X(HIT, "hit", "it was in the pin cache")                                                 \
    X(MADE, "pinned", "it has been pinned where it lies")                                    \
    X(ONCE, "pinned_once", "it has been pinned for this transfer alone")                     \
    X(NEW, "first_uses", "it has not moved often enough yet for pinning to pay")             \
    X(REMAPPED, "remapped", "its pages keep changing before a pin has paid")                 \
    X(NOT_ANONYMOUS, "shared_or_file", "it is a shared, file or read-only mapping")          \
    X(GAPS, "gaps", "there are whole pages between its rows")                                \
    X(FULL, "full", "the pin cache is full of memory that is in use; see CLFERRY_PIN_CACHE") \
    X(UNWATCHED, "unwatched", "changes of its mapping cannot be watched")                    \
    X(REFUSED, "refused", "the driver refused to pin it")                                    \
    X(OFF, "off", "it is small, or the pin cache is off for this driver")

enum fy_pin_outcome {
#define FY_NAME_OUTCOME(name, key, sentence) FY_PIN_##name,
    FY_PIN_OUTCOMES(FY_NAME_OUTCOME) FY_PIN_OUTCOME_COUNT
};

static inline bool fy_outcome_is_pinned(enum fy_pin_outcome outcome) {
    return outcome <= FY_PIN_ONCE;
}

static inline const char *fy_outcome_sentence(enum fy_pin_outcome outcome) {
#define FY_OUTCOME_SENTENCE(name, key, sentence) sentence,
    static const char *const sentences[] = {FY_PIN_OUTCOMES(FY_OUTCOME_SENTENCE)};
    return sentences[outcome];
}

/* Who pins. The table and the context must last until fy_pin_cache_release. */
struct fy_pin_client {
    const cl_icd_dispatch *cl;
    cl_context context;
    size_t limit_bytes; /* of all pins in the process; 0 if this client makes none */
    bool ignores_load;  /* so no decision depends on how long a call took */
};

/* The limit is 0 on a driver that gains nothing. */
struct fy_pin_client fy_pin_client_for(const cl_icd_dispatch *cl, cl_context context, cl_device_id id,
                                       const struct fy_settings *settings);

enum fy_pin_flags {
    FY_PIN_HAS_GAPS = 1, /* the transfer skips whole pages of the range, which other threads may be discarding */
    FY_PIN_NO_RING = 2,  /* the alternative is the driver's own copy, which a large pin beats even at its first use */
    FY_PIN_MAY_ONCE = 4, /* after FY_PIN_ONCE the caller will evict the range, before the program may free it */
};

/* Call before each transfer of this memory. It counts the use, and pins the memory once that pays. */
enum fy_pin_outcome fy_pin_cache_use(const struct fy_pin_client *client, const void *memory, size_t bytes,
                                     unsigned flags);

/* Both return once the pins are gone: those that overlap the range, or those of the context. */
void fy_pin_cache_evict(const void *memory, size_t bytes);
void fy_pin_cache_release(cl_context context);

size_t fy_pin_cache_bytes(void);
