#include "cli/report/doctor.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_PAGE_SPANS = 100000, MOST_LANES = 1 << 12 };

/* Perfetto takes a thread whose number is its process's for the main one, and 0 for the idle task. */
enum { FIRST_TRACK = 1 << 20 };

static const char *const categories[FY_ACTIVITIES] = {"kernel",     "moving",    "waiting",
                                                      "allocation", "compiling", "other"};

/* A lane or a name: its place in the page's list, and for a name its JSON text. */
struct entry {
    size_t index;
    char *encoded;
};

struct span {
    uint64_t start, duration, bytes;
    uint32_t lane, name;
    enum fy_activity activity;
};

struct timeline {
    FILE *chrome;
    const char *separator;
    struct fy_table lanes, names;
    json_t *lane_list, *name_list;
    uint64_t latest_process;

    struct span *spans; /* NULL without a page; once full, a heap with the shortest on top */
    size_t count;
    uint64_t dropped;
};

struct timeline *timeline_begin(FILE *chrome, bool is_for_page) {
    struct timeline *timeline = fy_allocate(sizeof *timeline);
    *timeline =
        (struct timeline){.chrome = chrome, .separator = "", .lane_list = json_array(), .name_list = json_array()};
    timeline->spans = is_for_page ? fy_allocate(MOST_PAGE_SPANS * sizeof *timeline->spans) : NULL;
    if (chrome)
        fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", chrome);
    return timeline;
}

static void name_track(struct timeline *timeline, const char *what, uint64_t process, uint64_t track,
                       const char *name) {
    json_t *event = json_pack("{ss ss sI sI s{so}}", "ph", "M", "name", what, "pid", (json_int_t)process, "tid",
                              (json_int_t)track, "args", "name", json_text(name));
    fprintf(timeline->chrome, "%s\n", timeline->separator);
    json_dumpf(event, timeline->chrome, JSON_COMPACT);
    json_decref(event);
    timeline->separator = ",";
}

/* Past the limit, all further queues share one lane, and so do the threads. */
static const struct entry *lane_of(struct timeline *timeline, const struct fy_interval *interval) {
    uint64_t key = fy_mix(2 * interval->process + interval->is_on_device, interval->lane);
    struct entry *lane = fy_table_get(&timeline->lanes, key);
    bool is_overflow = !lane && timeline->lanes.count >= MOST_LANES;
    if (is_overflow)
        lane = fy_table_get(&timeline->lanes, key = 1 + interval->is_on_device);
    if (lane)
        return lane;
    lane = fy_allocate(sizeof *lane);
    lane->index = timeline->lanes.count;
    fy_table_put(&timeline->lanes, key, lane);

    char name[256];
    int length = interval->process > 1 ? snprintf(name, sizeof name, "process %" PRIu64 ", ", interval->process) : 0;
    snprintf(name + length, sizeof name - (size_t)length, "%s %" PRIu64 "%s%s%.120s",
             interval->is_on_device ? "queue" : "thread", interval->lane, is_overflow ? " and later" : "",
             interval->is_on_device ? " on " : "", interval->is_on_device ? interval->device_name : "");
    json_array_append_new(timeline->lane_list, json_pack("{so ss}", "name", json_text(name), "kind",
                                                         interval->is_on_device ? "device" : "host"));
    if (timeline->chrome && timeline->latest_process != interval->process)
        name_track(timeline, "process_name", timeline->latest_process = interval->process, 0, interval->process_name);
    if (timeline->chrome)
        name_track(timeline, "thread_name", interval->process, FIRST_TRACK + lane->index, name + length);
    return lane;
}

/* Names are constants or interned, so the address will do as a key. */
static const struct entry *name_of(struct timeline *timeline, const char *text) {
    struct entry *name = fy_table_get(&timeline->names, (uintptr_t)text);
    if (!name) {
        json_t *value = json_text(text);
        *(name = fy_allocate(sizeof *name)) = (struct entry){timeline->names.count, json_dumps(value, JSON_ENCODE_ANY)};
        fy_table_put(&timeline->names, (uintptr_t)text, name);
        json_array_append_new(timeline->name_list, value);
    }
    return name;
}

static int by_duration(const void *left, const void *right) {
    const struct span *a = left;
    const struct span *b = right;
    return (a->duration > b->duration) - (a->duration < b->duration);
}

/* Keeps the longest spans. */
static void keep(struct timeline *timeline, struct span span) {
    struct span *heap = timeline->spans;
    if (timeline->count < MOST_PAGE_SPANS) {
        heap[timeline->count++] = span;
        return;
    }
    if (timeline->dropped++ == 0)
        qsort(heap, MOST_PAGE_SPANS, sizeof *heap, by_duration);
    if (span.duration <= heap->duration)
        return;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < MOST_PAGE_SPANS; at = child) {
        child += child + 1 < MOST_PAGE_SPANS && heap[child + 1].duration < heap[child].duration;
        if (span.duration <= heap[child].duration)
            break;
        heap[at] = heap[child];
    }
    heap[at] = span;
}

void timeline_take(void *user, const struct fy_interval *interval) {
    struct timeline *timeline = user;
    const struct entry *lane = lane_of(timeline, interval);
    const struct entry *name = name_of(timeline, interval->name);
    if (timeline->chrome)
        fprintf(timeline->chrome,
                ",\n{\"ph\":\"X\",\"name\":%s,\"cat\":\"%s\",\"pid\":%" PRIu64 ",\"tid\":%zu,\"ts\":%" PRIu64
                ".%03u,\"dur\":%" PRIu64 ".%03u,\"args\":{\"bytes\":%" PRIu64 "}}",
                name->encoded, categories[interval->activity], interval->process, FIRST_TRACK + lane->index,
                interval->start / 1000, (unsigned)(interval->start % 1000), interval->duration / 1000,
                (unsigned)(interval->duration % 1000), interval->bytes & INT64_MAX);
    if (timeline->spans)
        keep(timeline, (struct span){interval->start, interval->duration, interval->bytes, (uint32_t)lane->index,
                                     (uint32_t)name->index, interval->activity});
}

static void free_entry(void *entry) {
    free(((struct entry *)entry)->encoded);
    free(entry);
}

json_t *timeline_end(struct timeline *timeline) {
    if (timeline->chrome)
        fputs("\n]}\n", timeline->chrome);
    json_t *spans = json_array();
    for (const struct span *span = timeline->spans; span && span < timeline->spans + timeline->count; span++)
        json_array_append_new(spans, json_pack("[iffisI]", (int)span->lane, (double)span->start / 1e3,
                                               (double)span->duration / 1e3, (int)span->name,
                                               categories[span->activity], (json_int_t)(span->bytes & INT64_MAX)));
    json_t *page = json_pack("{so so so sI}", "lanes", timeline->lane_list, "names", timeline->name_list, "spans",
                             spans, "dropped", (json_int_t)timeline->dropped);
    fy_table_clear(&timeline->lanes, free_entry);
    fy_table_clear(&timeline->names, free_entry);
    free(timeline->spans);
    free(timeline);
    return page;
}
