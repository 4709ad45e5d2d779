/* For the rules about data that moves again unchanged. Most transfers have only a sample, which shows that two may be
 * equal. Such pairs count if others of their series were compared in full, and all of those were equal. */
#pragma once

#include "doctor/rules.h"

struct fy_contents {
    uint64_t hash, sample;
};

static inline bool fy_contents_known(struct fy_contents contents) {
    return contents.hash || contents.sample;
}

/* FY_REFUTED: the samples are equal, but the bytes are not. */
enum fy_likeness { FY_DIFFERENT, FY_REFUTED, FY_ALIKE, FY_SAME };

static inline enum fy_likeness fy_compare_contents(struct fy_contents a, struct fy_contents b) {
    bool is_alike = a.sample && a.sample == b.sample;
    if (a.hash && b.hash)
        return a.hash == b.hash ? FY_SAME : is_alike ? FY_REFUTED : FY_DIFFERENT;
    return is_alike ? FY_ALIKE : FY_DIFFERENT;
}

struct fy_series {
    struct fy_occurrence unproven; /* their sum */
    bool is_confirmed, is_refuted;
};

static inline void fy_series_note(struct fy_series *series, enum fy_likeness likeness) {
    series->is_confirmed |= likeness == FY_SAME;
    series->is_refuted |= likeness == FY_REFUTED;
}

static inline void fy_series_add(struct fy_series *series, struct fy_occurrence occurrence) {
    occurrence.count = series->unproven.count + 1;
    occurrence.bytes += series->unproven.bytes;
    occurrence.seconds += series->unproven.seconds;
    series->unproven = occurrence;
}

static inline bool fy_series_holds(const struct fy_series *series) {
    return series->is_confirmed && !series->is_refuted;
}

static inline void fy_series_report(struct fy_check *check, const struct fy_series *series) {
    if (series->unproven.count && fy_series_holds(series))
        fy_findings_add(check, &series->unproven);
}
