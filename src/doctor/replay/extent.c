#include "doctor/replay/extent.h"

struct fy_extent fy_extent_box(uint64_t base, const struct fy_place *place) {
    uint64_t row = place->row ? place->row : place->size[0];
    uint64_t slice = place->slice ? place->slice : row * place->size[1];
    uint64_t plane = (place->size[1] - 1) * row + place->size[0];
    struct fy_extent extent = fy_extent_line(base + place->start[0] + place->start[1] * row + place->start[2] * slice,
                                             (place->size[2] - 1) * slice + plane);
    if (row > place->size[0] && (place->size[1] > 1 || place->size[2] > 1))
        extent.strides[0] = (struct fy_stride){row, place->size[0]};
    if (slice > plane && place->size[2] > 1)
        extent.strides[1] = (struct fy_stride){slice, plane};
    return extent;
}

bool fy_extent_covers(const struct fy_extent *outer, const struct fy_extent *inner) {
    return !outer->strides[0].pitch && !outer->strides[1].pitch && outer->start <= inner->start &&
           inner->end <= outer->end;
}

/* Compares the used parts of rows (level 0) or slices (1) modulo the pitch. An extent without gaps is one long row. */
static bool strides_overlap(const struct fy_extent *a, const struct fy_extent *b, int level) {
    struct fy_stride first = a->strides[level];
    struct fy_stride second = b->strides[level];
    uint64_t pitch = first.pitch ? first.pitch : second.pitch;
    if (!pitch)
        return true;
    if (first.pitch && second.pitch && first.pitch != second.pitch)
        return false;
    uint64_t ahead = (b->start % pitch + pitch - a->start % pitch) % pitch;
    return ahead < (first.pitch ? first.used : a->end - a->start) ||
           pitch - ahead < (second.pitch ? second.used : b->end - b->start);
}

bool fy_extents_overlap(const struct fy_extent *a, const struct fy_extent *b) {
    return fy_extents_meet(a, b) && strides_overlap(a, b, 0) && strides_overlap(a, b, 1);
}
