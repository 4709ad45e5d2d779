#include "base/text.h"
#include "buffer/strategy.h"
#include "probe/steps.h"

#include <math.h>

/* A round trip, and that many more passes of the kernels. */
static double cost(const struct fy_probe_report *report, enum fy_data_path_id id, size_t size_index,
                   double extra_passes) {
    const struct fy_path_report *path = &report->paths[id];
    if (size_index >= path->sample_count)
        return INFINITY;
    const struct fy_sample *sample = &path->samples[size_index];
    return sample->round_trip + extra_passes * (sample->kernel_read + sample->kernel_write);
}

static double slowdown(const struct fy_probe_report *report, enum fy_data_path_id id) {
    return fy_top_sample(report, id)->least_kernels / fy_top_sample(report, FY_RW_PAGEABLE)->least_kernels;
}

static bool has_flat_handover(const struct fy_probe_report *report, enum fy_data_path_id id) {
    double growth = fy_top_sample(report, id)->least_handover - report->paths[id].samples[0].least_handover;
    const struct fy_sample *copying = fy_top_sample(report, FY_RW_PINNED);
    copying = copying ? copying : fy_top_sample(report, FY_RW_PAGEABLE);
    return growth < FY_DRIVER_WAKE_SECONDS + copying->least_handover * FY_FLAT_HANDOVER_SHARE;
}

/* If the largest kernel's time is mostly its launch, access across a bus would not show in it. */
static bool could_hide_a_bus(const struct fy_probe_report *report) {
    return !report->caps.claims_unified_memory && fy_top_sample(report, FY_RW_PAGEABLE)->least_kernels <
                                                      2 * report->paths[FY_RW_PAGEABLE].samples[0].least_kernels;
}

static bool runs_at_full_speed(const struct fy_probe_report *report, enum fy_data_path_id id) {
    /* clferry's own paths are timed after the verdict on sharing, and must agree with it. */
    if (id >= FY_RAW_PATHS && !report->profile.zero_copy)
        return false;
    /* A CPU has no other memory, and plain buffers are what the others are compared with. */
    if (fy_is_cpu(&report->caps) || id == FY_MAP_PLAIN || id == FY_MAP_PLAIN_WRITE)
        return true;
    return slowdown(report, id) < FY_FULL_SPEED_SLOWDOWN && !could_hide_a_bus(report);
}

void fy_judge_path(struct fy_probe_report *report, enum fy_data_path_id id) {
    struct fy_path_report *path = &report->paths[id];
    const struct fy_sample *small = &path->samples[0];
    const struct fy_sample *large = fy_top_sample(report, id);
    /* A CPU needs no cache maintenance or page tables, so its timings could only add noise. */
    path->zero_copy = path->aliases && (fy_is_cpu(&report->caps) || has_flat_handover(report, id));
    path->full_speed = path->zero_copy && runs_at_full_speed(report, id);

    char speed[128] = "";
    bool is_in_doubt = !path->full_speed && slowdown(report, id) < FY_FULL_SPEED_SLOWDOWN;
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
static size_t reuse_threshold(const struct fy_probe_report *report) {
    const struct fy_profile *profile = &report->profile;
    enum fy_data_path_id shared = fy_shares_lent_pages(profile) ? FY_MAP_USE : FY_MAP_ALLOC;
    if (profile->shares_plain || !fy_shares_pages(profile) || !report->paths[shared].is_available)
        return FY_NEVER;
    double in_place[FY_MOST_SIZES];
    double copied[FY_MOST_SIZES];
    for (size_t i = 0; i < report->size_count; i++) {
        in_place[i] = cost(report, shared, i, FY_REUSED_PASSES - 1);
        copied[i] = cost(report, FY_RW_PAGEABLE, i, FY_REUSED_PASSES - 1);
    }
    return fy_crossover(report->sizes, in_place, copied, report->size_count, FY_SECOND_COPY_PENALTY);
}

void fy_judge_sharing(struct fy_probe_report *report) {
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
    static const enum fy_data_path_id candidates[] = {
        FY_MAP_ALLOC,       FY_MAP_USE,        FY_MAP_PLAIN,           FY_VENDOR_HOST,     FY_INTEL_HOST,
        FY_ARM_IMPORT,      FY_SVM_FINE,       FY_SVM_COARSE,          FY_MAP_ALLOC_WRITE, FY_MAP_USE_WRITE,
        FY_MAP_PLAIN_WRITE, FY_MAP_MISALIGNED, FY_MAP_MISALIGNED_WRITE};
    enum fy_data_path_id evidence = candidates[0];
    for (const enum fy_data_path_id *id = candidates; id < candidates + FY_COUNT(candidates); id++) {
        bool is_usable = profile->shares_plain || (*id != FY_MAP_PLAIN && *id != FY_MAP_PLAIN_WRITE);
        if (is_usable &&
            paths[*id].zero_copy + paths[*id].full_speed > paths[evidence].zero_copy + paths[evidence].full_speed)
            evidence = *id;
    }

    const char *summary = "Every path copies.";
    profile->zero_copy = paths[evidence].full_speed && fy_shares_pages(profile);
    if (profile->zero_copy)
        summary = "Kernels and the host share pages at full speed.";
    else if (paths[evidence].full_speed)
        summary = "Ordinary buffers are copied; only SVM or an extension shares pages at full speed.";
    else if (paths[evidence].zero_copy)
        summary = "Kernels can work on host memory, but slowly.";
    snprintf(report->verdict, sizeof report->verdict, "%s On %s, %s.", summary, fy_data_paths[evidence].name,
             paths[evidence].reason);
    fy_profile_set_defaults(&report->caps, profile);
    if (profile->zero_copy && !fy_is_cpu(&report->caps))
        profile->reuse_device_min_bytes = reuse_threshold(report);
}

/* In a tie the earlier wins, being safer on other drivers. */
static enum fy_data_path_id best_recipe(const struct fy_probe_report *report, size_t size_index, double extra_passes) {
    static const enum fy_data_path_id recipes[] = {FY_MAP_ALLOC,  FY_MAP_USE,    FY_RW_PINNED,   FY_MAP_PLAIN,
                                                   FY_SVM_FINE,   FY_SVM_COARSE, FY_VENDOR_HOST, FY_INTEL_HOST,
                                                   FY_ARM_IMPORT, FY_RW_PAGEABLE};
    enum fy_data_path_id best = recipes[0];
    for (size_t i = 1; i < FY_COUNT(recipes); i++)
        if (cost(report, recipes[i], size_index, extra_passes) * FY_TIE_RATIO <
            cost(report, best, size_index, extra_passes))
            best = recipes[i];
    return best;
}

static const char *strategy_for(ferry_device *dev, size_t bytes, enum ferry_use use) {
    struct fy_request request = {.bytes = bytes, .use = use, .forced = FY_AUTO};
    return fy_strategy_name(fy_choose_strategy(dev, &request).strategy);
}

static struct fy_advice advise(ferry_device *dev, const struct fy_probe_report *report, const char *need,
                               size_t size_index, bool is_reused) {
    size_t bytes = report->sizes[size_index];
    return (struct fy_advice){
        .need = need,
        .use = is_reused ? "FERRY_USE_REUSED" : "FERRY_USE_STREAM_IN and _OUT",
        .strategy_in = strategy_for(dev, bytes, is_reused ? FERRY_USE_REUSED : FERRY_USE_STREAM_IN),
        .strategy_out = strategy_for(dev, bytes, is_reused ? FERRY_USE_REUSED : FERRY_USE_STREAM_OUT),
        .raw_path = best_recipe(report, size_index, is_reused ? FY_REUSED_PASSES - 1 : 0),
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

/* `recipe` is the plain OpenCL for large streamed data. */
static void explain(struct fy_probe_report *report, enum fy_data_path_id recipe) {
    size_t top = report->size_count - 1;
    double usual = cost(report, FY_RW_PAGEABLE, top, 0);
    double best = cost(report, report->best_path, top, 0);
    const char *change =
        report->profile.zero_copy
            ? "copy data that this device could use in place. Produce and consume it in a ferry_buffer, or in shared "
              "memory with the flags below"
        : recipe == FY_RW_PINNED || report->profile.pins_in_place
            ? "are slow from ordinary memory, and CL_MEM_USE_HOST_PTR does not remove the copy. Try `clferry run`, or "
              "keep the data in a ferry_buffer or in pinned memory"
            : "are not the fastest way to copy here. Keep the data in a ferry_buffer, or use the flags below";
    if (usual < best * FY_PROBE_NOTABLE_GAP)
        snprintf(report->meaning, sizeof report->meaning,
                 "clEnqueueWriteBuffer and clEnqueueReadBuffer are about as fast as anything here. Other flags will "
                 "not help; only moving less data will.");
    else
        snprintf(report->meaning, sizeof report->meaning,
                 "clEnqueueWriteBuffer and clEnqueueReadBuffer %s: that saves up to %.0f%% of a round trip of %s. "
                 "`clferry doctor` shows how much of your program's time that is.",
                 change, 100 * (1 - best / usual), fy_format_size(fy_top_bytes(report)).text);
}

void fy_conclude(ferry_device *dev, struct fy_probe_report *report) {
    size_t top = report->size_count - 1;
    report->advice[FY_NEED_SMALL] = advise(dev, report, "small", 0, false);
    report->advice[FY_NEED_STREAMED] = advise(dev, report, "streamed", top, false);
    report->advice[FY_NEED_REUSED] = advise(dev, report, "reused", top, true);
    report->adoption = advise_on_adoption(dev);

    report->best_path = FY_RW_PAGEABLE;
    for (enum fy_data_path_id id = 0; id < FY_DATA_PATHS; id++)
        if (cost(report, id, top, 0) < cost(report, report->best_path, top, 0))
            report->best_path = id;
    explain(report, report->advice[FY_NEED_STREAMED].raw_path);

    double ratio = report->last_seconds / report->first_seconds;
    report->drifted = ratio > FY_DRIFT_RATIO || ratio < 1 / FY_DRIFT_RATIO;
}
