/* What the rules keep: their state for each memory object, and their occurrences, which add up to findings. */
#include "doctor/rules.h"

#include <stdlib.h>

void *fy_memory_state(const struct fy_check *check, const struct fy_memory *memory, size_t bytes) {
    struct fy_memory *root = memory->root;
    if (!root->rule_states)
        root->rule_states = fy_allocate(FY_RULES * sizeof *root->rule_states);
    void **state = &root->rule_states[check->index];
    return *state ? *state : (*state = fy_allocate(bytes));
}

static void add(struct fy_site *sum, const struct fy_site *more) {
    sum->count += more->count;
    sum->bytes += more->bytes;
    sum->seconds += more->seconds;
    sum->is_proven |= more->is_proven;
    sum->has_images |= more->has_images;
    sum->has_others |= more->has_others;
}

void fy_findings_add(struct fy_check *check, const struct fy_occurrence *occurrence) {
    if (occurrence->stack->is_library)
        return;
    const struct fy_argument *argument = occurrence->argument;
    bool is_image = argument && argument->qualifiers ? argument->qualifiers & (FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE)
                                                     : check->is_about_image;
    const char *what = occurrence->what ? occurrence->what : "";
    uint64_t key =
        fy_mix(fy_mix((uintptr_t)occurrence->stack, (uintptr_t)what), argument ? fy_argument_key(argument) : 0);
    struct fy_site *site = fy_table_ensure(&check->sites, key, sizeof *site, FY_DOCTOR_MOST_SITES);
    if (!site)
        return;
    if (!site->stack) {
        char detail[256];
        if (argument)
            snprintf(detail, sizeof detail, "argument %zu of %.120s%s%s", argument->index, argument->kernel_name,
                     *what ? " " : "", what);
        site->stack = occurrence->stack;
        site->detail = fy_intern(check->process->diagnosis, argument ? detail : what);
    }
    add(site, &(struct fy_site){.count = occurrence->count ? occurrence->count : 1,
                                .bytes = occurrence->bytes,
                                .seconds = occurrence->seconds,
                                .is_proven = !occurrence->is_suspected,
                                .has_images = is_image,
                                .has_others = !is_image});
}

#define ORDER_BY(a, b) \
    if ((a) != (b))    \
    return (a) < (b) ? -1 : 1

/* The ties are broken so that one trace always gives one report. */
static int compare_sites(const void *left, const void *right) {
    const struct fy_site *a = left;
    const struct fy_site *b = right;
    ORDER_BY(b->is_proven, a->is_proven);
    ORDER_BY(b->seconds, a->seconds);
    ORDER_BY(b->count, a->count);
    ORDER_BY(a->stack->number, b->stack->number);
    return strcmp(a->detail, b->detail);
}

static int compare_findings(const void *left, const void *right) {
    const struct fy_finding *a = left;
    const struct fy_finding *b = right;
    ORDER_BY(a->severity, b->severity);
    ORDER_BY(a->is_trivial, b->is_trivial);
    ORDER_BY(a->severity == FY_ERROR && b->is_proven, a->severity == FY_ERROR && a->is_proven);
    ORDER_BY(b->seconds, a->seconds);
    return strcmp(a->id, b->id);
}

static uint64_t key_of(const struct fy_site *site) {
    const struct fy_frame *frame = fy_stack_site(site->stack);
    uint64_t place = !frame        ? 0
                     : frame->line ? fy_mix((uintptr_t)frame->file, frame->line)
                                   : fy_mix((uintptr_t)frame->module, frame->address);
    return fy_mix(place, (uintptr_t)site->detail);
}

/* Stacks that lead through one line of source are one site. */
static size_t merge(struct fy_site *sites, size_t count) {
    struct fy_table by_line = {0};
    size_t merged = 0;
    qsort(sites, count, sizeof *sites, compare_sites);
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_of(&sites[i]);
        struct fy_site *first = fy_table_get(&by_line, key);
        if (first) {
            add(first, &sites[i]);
        } else {
            sites[merged] = sites[i];
            fy_table_put(&by_line, key, &sites[merged++]);
        }
    }
    fy_table_clear(&by_line, NULL);
    return merged;
}

static const char *advice_for(const struct fy_site *sum, const char *usual, const char *for_images,
                              struct fy_diagnosis *diagnosis) {
    char both[1024];
    if (!for_images || !sum->has_images || !sum->has_others)
        return for_images && sum->has_images ? for_images : usual;
    snprintf(both, sizeof both, "%s For images: %s", usual, for_images);
    return fy_intern(diagnosis, both);
}

/* Waste without a saving may cost on another device, and so goes by its size. */
static bool is_trivial(const struct fy_site *sum, const struct fy_diagnosis *diagnosis) {
    return sum->seconds > 0 ? sum->seconds < FY_DOCTOR_TRIVIAL_SHARE * fy_working_seconds(diagnosis)
                            : sum->bytes && sum->bytes < FY_DOCTOR_TRIVIAL_BYTES;
}

static void sum_up(const struct fy_rule *rule, const struct fy_table *table, struct fy_diagnosis *diagnosis) {
    struct fy_site *sites = fy_allocate(table->count * sizeof *sites);
    size_t count = 0;
    FOR_EACH_SLOT (table, slot)
        sites[count++] = *(struct fy_site *)slot->value;
    count = merge(sites, count);

    struct fy_site sum = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (sites[i].count >= rule->least_count_a_site) {
            add(&sum, &sites[i]);
            sites[kept++] = sites[i];
        }
    if (!kept || sum.count < rule->least_count || sum.bytes < rule->least_bytes) {
        free(sites);
        return;
    }
    qsort(sites, kept, sizeof *sites, compare_sites);
    diagnosis->findings[diagnosis->finding_count++] = (struct fy_finding){
        .id = rule->id,
        .summary = rule->for_images.summary && !sum.has_others ? rule->for_images.summary : rule->summary,
        .fix_opencl = advice_for(&sum, rule->fix_opencl, rule->for_images.fix_opencl, diagnosis),
        .fix_clferry = advice_for(&sum, rule->fix_clferry, rule->for_images.fix_clferry, diagnosis),
        .severity = rule->severity,
        .is_proven = sum.is_proven,
        .count = sum.count,
        .bytes = sum.bytes,
        .seconds = sum.seconds,
        .sites = sites,
        .site_count = kept,
        .is_trivial = rule->severity == FY_WASTE && is_trivial(&sum, diagnosis),
    };
}

/* Findings can concern the same calls, estimates can be too high, and threads work side by side. Yet fixes save no
 * more than the calls took, nor than the run. The larger findings are served first. */
static void limit_savings(struct fy_diagnosis *diagnosis) {
    double left = diagnosis->total_seconds - diagnosis->seconds[FY_ELSEWHERE];
    double run = fy_at_least_zero(fy_seconds_of(diagnosis->run.wall) - diagnosis->hashing_seconds);
    if (diagnosis->run.wall && run < left)
        left = run;
    double gain = diagnosis->run_gain_seconds;
    gain = fy_at_least_zero((gain < left ? gain : left) + diagnosis->run_host_seconds);
    diagnosis->run_gain_seconds = diagnosis->run.wall && run < gain ? run : gain;
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        struct fy_finding *finding = &diagnosis->findings[i];
        if (finding->seconds > left) {
            for (size_t site = 0; site < finding->site_count; site++)
                finding->sites[site].seconds *= left / finding->seconds;
            finding->seconds = left;
        }
        left -= finding->seconds;
    }
}

void fy_findings_collect(struct fy_check checks[FY_RULES], struct fy_diagnosis *diagnosis) {
    diagnosis->findings = fy_allocate(FY_RULES * sizeof *diagnosis->findings);
    for (struct fy_check *check = checks; check < checks + FY_RULES; check++) {
        sum_up(check->rule, &check->sites, diagnosis);
        fy_table_clear(&check->sites, free);
    }
    qsort(diagnosis->findings, diagnosis->finding_count, sizeof *diagnosis->findings, compare_findings);
    limit_savings(diagnosis);
}
