/* The process's register of host memory that buffers have adopted. OpenCL leaves two buffers on the same memory
 * undefined, whichever devices they are on. Thread-safe.
 * An entry lives only while the caller has promised that the memory stays, so an address never outlives its pages. */
#pragma once

#include "base/error.h"
#include "base/regions.h"

struct fy_adoption {
    struct fy_region region; /* first, so that a region found is its adoption; empty while not registered */
    const ferry_device *pinned_for;
};

/* Refuses memory that overlaps another adoption. */
ferry_status fy_adoption_begin(struct fy_adoption *adoption, void *memory, size_t bytes, ferry_error *err);
void fy_adoption_end(struct fy_adoption *adoption);

/* Passes an adoption that is not pinned on to `heir`, which must be empty. */
void fy_adoption_pass_on(const struct fy_adoption *adoption, struct fy_adoption *heir);

/* Fails as fy_adoption_begin would once `adoption` has ended, and changes nothing. */
ferry_status fy_adoption_check(const struct fy_adoption *adoption, const void *memory, size_t bytes, ferry_error *err);

bool fy_adoption_overlaps(const void *memory, size_t bytes);

/* `dev` is NULL once the memory is no longer pinned. */
void fy_adoption_set_pinned(struct fy_adoption *adoption, const ferry_device *dev);

/* True if the whole range is adopted memory that has been pinned where it lies, for this device. */
bool fy_adoption_is_pinned(const ferry_device *dev, const void *memory, size_t bytes);

/* Reserves memory that a flow is going to adopt, in parts and in turn. Fails, leaving `reservation` empty, if a buffer
 * or another flow has any of it. */
bool fy_adoption_reserve(struct fy_region *reservation, const void *memory, size_t bytes);

/* Accepts and leaves an empty reservation. */
void fy_adoption_unreserve(struct fy_region *reservation);
