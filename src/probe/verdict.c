#include "probe/verdict.h"

#include "base/text.h"
#include "buffer/strategy.h"
#include "measure/timing.h"

#include <math.h>
#include <stdio.h>

/* A hand-over that grows by less than this share of a pinned write and read copies nothing, not even one way. */
#define SHARE_OF_COPYING 0.25

/* Waking a driver's thread after a long kernel can take this much longer than after a short one. */
#define WAKE_UP_SECONDS 200e-6

/* Across a bus kernels are ten or more times slower; noise alone stays well within this. */
#define FULL_SPEED_SLOWDOWN 2.0

#define DRIFT_RATIO 1.25

/* What "reused" is taken to mean. */
enum { KERNEL_PASSES = 10 };

const struct fy_sample *fy_top_sample(const struct fy_report *report, enum fy_path_id path) {
    const struct fy_path_report *found = &report->paths[path];
    return found->sample_count == report->size_count ? &found->samples[report->size_count - 1] : NULL;
}

static double kernel_seconds(const struct fy_sample *sample) {
    return sample->kernel_read + sample->kernel_write;
}

static double cost(const struct fy_report *report, enum fy_path_id id, size_t size_index, double extra_passes) {
    const struct fy_path_report *path = &report->paths[id];
    if (size_index >= path->sample_count)
        return INFINITY;
    return path->samples[size_index].round_trip + extra_passes * kernel_seconds(&path->samples[size_index]);
}

static double slowdown(const struct fy_report *report, enum fy_path_id id) {
    return fy_top_sample(report, id)->least_kernels / fy_top_sample(report, FY_RW_PAGEABLE)->least_kernels;
}

static bool has_flat_handover(const struct fy_report *report, enum fy_path_id id) {
    double growth = fy_top_sample(report, id)->least_handover - report->paths[id].samples[0].least_handover;
    const struct fy_sample *copying = fy_top_sample(report, FY_RW_PINNED);
    copying = copying ? copying : fy_top_sample(report, FY_RW_PAGEABLE);
    return growth < WAKE_UP_SECONDS + copying->least_handover * SHARE_OF_COPYING;
}

/* Where launching takes longer than the largest kernel's work, a bus can hide in it. */
static bool could_hide_a_bus(const struct fy_report *report) {
    return !report->caps.claims_unified_memory && fy_top_sample(report, FY_RW_PAGEABLE)->least_kernels <
                                                      2 * report->paths[FY_RW_PAGEABLE].samples[0].least_kernels;
}

static bool runs_at_full_speed(const struct fy_report *report, enum fy_path_id id) {
    /* These are timed after the verdict, on memory that it has judged. */
    if (id >= FY_RAW_PATHS && !report->profile.zero_copy)
        return false;
    /* A CPU has no other memory, and plain buffers are what the others are compared with. */
    if (fy_is_cpu(&report->caps) || id == FY_MAP_PLAIN || id == FY_MAP_PLAIN_WRITE)
        return true;
    return slowdown(report, id) < FULL_SPEED_SLOWDOWN && !could_hide_a_bus(report);
}

void fy_judge_path(struct fy_report *report, enum fy_path_id id) {
    struct fy_path_report *path = &report->paths[id];
    const struct fy_sample *small = &path->samples[0];
    const struct fy_sample *large = fy_top_sample(report, id);
    /* A CPU needs no cache maintenance or page tables, so its timings could only add noise. */
    path->zero_copy = path->aliases && (fy_is_cpu(&report->caps) || has_flat_handover(report, id));
    path->full_speed = path->zero_copy && runs_at_full_speed(report, id);

    char speed[128] = "";
    bool is_in_doubt = !path->full_speed && slowdown(report, id) < FULL_SPEED_SLOWDOWN;
    if (path->zero_copy)
        snprintf(speed, sizeof speed, ", %s kernels take %.1fx their time on device memory%s",
                 path->full_speed ? "and" : "but", slowdown(report, id),
                 is_in_doubt ? ", too unsure a figure to rule out a bus" : "");
    snprintf(
        path->reason, sizeof path->reason,
        "a kernel %s a host store that the driver was not told of; hand-over takes %.0f us at %s and %.0f us at %s%s",
        path->aliases ? "saw" : "missed", small->least_handover * 1e6, fy_format_size(small->bytes).text,
        large->least_handover * 1e6, fy_format_size(large->bytes).text, speed);
}

/* Compares the memory that `shared` would use with copying to device memory and back. */
static size_t reuse_threshold(const struct fy_report *report) {
    const struct fy_profile *profile = &report->profile;
    enum fy_path_id shared = fy_shares_lent_pages(profile) ? FY_MAP_USE : FY_MAP_ALLOC;
    if (profile->shares_plain || !fy_shares_pages(profile) || !report->paths[shared].is_available)
        return FY_NEVER;
    double in_place[FY_MOST_SIZES];
    double copied[FY_MOST_SIZES];
    for (size_t i = 0; i < report->size_count; i++) {
        in_place[i] = cost(report, shared, i, KERNEL_PASSES - 1);
        copied[i] = cost(report, FY_RW_PAGEABLE, i, KERNEL_PASSES - 1);
    }
    return fy_crossover(report->sizes, in_place, copied, report->size_count, FY_SECOND_COPY_HANDICAP);
}

void fy_judge_sharing(struct fy_report *report) {
    const struct fy_path_report *paths = report->paths;
    struct fy_profile *profile = &report->profile;
    bool plain = paths[FY_MAP_PLAIN].zero_copy || paths[FY_MAP_PLAIN_WRITE].zero_copy;
    profile->shares_alloc =
        paths[FY_MAP_ALLOC].zero_copy || paths[FY_MAP_ALLOC_WRITE].zero_copy || (plain && paths[FY_MAP_ALLOC].aliases);
    profile->shares_plain = plain && profile->shares_alloc;
    bool lent = paths[FY_MAP_USE].zero_copy || paths[FY_MAP_USE_WRITE].zero_copy ||
                paths[FY_MAP_MISALIGNED].zero_copy || paths[FY_MAP_MISALIGNED_WRITE].zero_copy;
    profile->shares_use_alignment = lent ? fy_min(profile->shares_use_alignment, fy_page_bytes()) : FY_NEVER;

    /* The evidence is the path that comes closest, and of equals the plainest recipe. */
    static const enum fy_path_id candidates[] = {
        FY_MAP_ALLOC,       FY_MAP_USE,        FY_MAP_PLAIN,           FY_VENDOR_HOST,     FY_INTEL_HOST,
        FY_ARM_IMPORT,      FY_SVM_FINE,       FY_SVM_COARSE,          FY_MAP_ALLOC_WRITE, FY_MAP_USE_WRITE,
        FY_MAP_PLAIN_WRITE, FY_MAP_MISALIGNED, FY_MAP_MISALIGNED_WRITE};
    enum fy_path_id witness = candidates[0];
    for (const enum fy_path_id *id = candidates; id < candidates + FY_COUNT(candidates); id++) {
        bool is_usable = profile->shares_plain || (*id != FY_MAP_PLAIN && *id != FY_MAP_PLAIN_WRITE);
        if (is_usable &&
            paths[*id].zero_copy + paths[*id].full_speed > paths[witness].zero_copy + paths[witness].full_speed)
            witness = *id;
    }

    const char *summary = "Every path copies.";
    profile->zero_copy = paths[witness].full_speed && fy_shares_pages(profile);
    if (profile->zero_copy)
        summary = "Kernels and the host share pages at full speed.";
    else if (paths[witness].full_speed)
        summary = "Ordinary buffers are copied; only SVM or an extension shares pages at full speed.";
    else if (paths[witness].zero_copy)
        summary = "Kernels can work on host memory, but slowly.";
    snprintf(report->verdict, sizeof report->verdict, "%s On %s, %s.", summary, fy_paths[witness].name,
             paths[witness].reason);
    fy_profile_set_defaults(&report->caps, profile);
    if (profile->zero_copy && !fy_is_cpu(&report->caps))
        profile->reuse_device_min_bytes = reuse_threshold(report);
}

/* A recipe that is slower by less than this is a tie, which the one that is safer on other drivers wins. */
#define TIE_RATIO 1.05

static enum fy_path_id best_recipe(const struct fy_report *report, size_t size_index, double extra_passes) {
    static const enum fy_path_id recipes[] = {FY_MAP_ALLOC,  FY_MAP_USE,    FY_RW_PINNED,   FY_MAP_PLAIN,
                                              FY_SVM_FINE,   FY_SVM_COARSE, FY_VENDOR_HOST, FY_INTEL_HOST,
                                              FY_ARM_IMPORT, FY_RW_PAGEABLE};
    enum fy_path_id best = recipes[0];
    for (size_t i = 1; i < FY_COUNT(recipes); i++)
        if (cost(report, recipes[i], size_index, extra_passes) * TIE_RATIO <
            cost(report, best, size_index, extra_passes))
            best = recipes[i];
    return best;
}

static const char *strategy_for(ferry_device *dev, size_t bytes, enum ferry_use use) {
    struct fy_request request = {.bytes = bytes, .use = use, .forced = FY_AUTO};
    return fy_strategy_name(fy_choose_strategy(dev, &request).strategy);
}

static struct fy_advice advise(ferry_device *dev, const struct fy_report *report, const char *need, size_t size_index,
                               bool is_reused) {
    size_t bytes = report->sizes[size_index];
    return (struct fy_advice){
        .need = need,
        .use = is_reused ? "FERRY_USE_REUSED" : "FERRY_USE_STREAM_IN and _OUT",
        .strategy_in = strategy_for(dev, bytes, is_reused ? FERRY_USE_REUSED : FERRY_USE_STREAM_IN),
        .strategy_out = strategy_for(dev, bytes, is_reused ? FERRY_USE_REUSED : FERRY_USE_STREAM_OUT),
        .raw_path = best_recipe(report, size_index, is_reused ? KERNEL_PASSES - 1 : 0),
    };
}

static struct fy_adoption_advice advise_on_adoption(ferry_device *dev) {
    if (fy_strategy_hazard(dev, FY_SHARED))
        return (struct fy_adoption_advice){fy_strategy_name(FY_STAGED), 1, false};
    if (dev->profile.zero_copy && fy_shares_lent_pages(&dev->profile) && dev->profile.keeps_released_pages)
        return (struct fy_adoption_advice){fy_strategy_name(FY_SHARED), dev->profile.shares_use_alignment, false};
    if (fy_imports_pages(&dev->caps, &dev->profile))
        return (struct fy_adoption_advice){fy_strategy_name(FY_IMPORT), fy_import_alignment(&dev->caps),
                                           !dev->caps.imports_are_ordinary};
    return (struct fy_adoption_advice){fy_strategy_name(FY_STAGED), 1, false};
}

void fy_conclude(ferry_device *dev, struct fy_report *report) {
    size_t top = report->size_count - 1;
    report->advice[FY_NEED_SMALL] = advise(dev, report, "small", 0, false);
    report->advice[FY_NEED_STREAMED] = advise(dev, report, "streamed", top, false);
    report->advice[FY_NEED_REUSED] = advise(dev, report, "reused", top, true);
    report->adoption = advise_on_adoption(dev);

    report->best_path = FY_RW_PAGEABLE;
    for (enum fy_path_id id = 0; id < FY_PATHS; id++)
        if (cost(report, id, top, 0) < cost(report, report->best_path, top, 0))
            report->best_path = id;

    double ratio = report->last_seconds / report->first_seconds;
    report->drifted = ratio > DRIFT_RATIO || ratio < 1 / DRIFT_RATIO;
}
