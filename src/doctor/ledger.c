/* Sums up what the rules find. */
#include "doctor/replay/timing.h"
#include "doctor/rules.h"

#include <stdlib.h>

enum { MOST_SITES_A_RULE = 1 << 16 };

struct fy_ledger {
    struct fy_table sites[FY_RULES]; /* by stack and detail */
};

struct fy_ledger *fy_ledger_create(void) {
    return fy_allocate(sizeof(struct fy_ledger));
}

static void add(struct fy_site *sum, const struct fy_site *more) {
    sum->count += more->count;
    sum->bytes += more->bytes;
    sum->seconds += more->seconds;
    sum->is_proven |= more->is_proven;
}

void fy_ledger_enter(struct fy_process *process, const struct fy_occurrence *occurrence) {
    struct fy_table *sites = &process->ledger->sites[process->rule];
    const struct fy_kernel *kernel = occurrence->kernel;
    const char *what = occurrence->what ? occurrence->what : "";
    size_t index = kernel ? (size_t)(occurrence->argument - kernel->arguments) : 0;
    uint64_t key = fy_mix(fy_mix((uintptr_t)occurrence->stack, (uintptr_t)what),
                          kernel ? (uintptr_t)kernel->name * FY_MOST_ARGUMENTS + index : 0);
    struct fy_site *site = fy_table_get(sites, key);
    if (!site && sites->count == MOST_SITES_A_RULE)
        return;
    if (!site) {
        char detail[256];
        if (kernel)
            snprintf(detail, sizeof detail, "argument %zu of %.120s%s%s", index, kernel->name->text, *what ? " " : "",
                     what);
        site = fy_allocate(sizeof *site);
        site->stack = occurrence->stack;
        site->detail = fy_intern(process->diagnosis, kernel ? detail : what);
        fy_table_put(sites, key, site);
    }
    add(site, &(struct fy_site){.count = occurrence->count ? occurrence->count : 1,
                                .bytes = occurrence->bytes,
                                .seconds = occurrence->seconds,
                                .is_proven = !occurrence->is_suspected});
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

static void sum_up(const struct fy_rule *rule, const struct fy_table *table, struct fy_diagnosis *diagnosis) {
    struct fy_site *sites = fy_allocate(table->count * sizeof *sites);
    size_t count = 0;
    FOR_EACH_SLOT (table, slot)
        if (slot->key)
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
    diagnosis->findings[diagnosis->finding_count++] =
        (struct fy_finding){rule->id,      rule->summary, rule->fix_opencl, rule->fix_clferry, rule->severity,
                            sum.is_proven, sum.count,     sum.bytes,        sum.seconds,       sites,
                            kept};
}

void fy_ledger_close(struct fy_ledger *ledger, struct fy_diagnosis *diagnosis) {
    for (size_t rule = 0; rule < FY_RULES; rule++) {
        if (ledger->sites[rule].count)
            sum_up(fy_rules[rule], &ledger->sites[rule], diagnosis);
        fy_table_clear(&ledger->sites[rule], free);
    }
    qsort(diagnosis->findings, diagnosis->finding_count, sizeof *diagnosis->findings, compare_findings);
    free(ledger);
}
