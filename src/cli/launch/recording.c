#include "cli/command.h"
#include "doctor/collect/merge_logs.h"

static uint64_t log_limit(const struct arguments *arguments) {
    uint64_t bytes = arguments->max_trace;
    if (!bytes)
        bytes = (fy_memory_limit() / FY_LOG_MEMORY_DIVISOR / MiB + 1) * MiB;
    return bytes < FY_MOST_LOG_BYTES ? bytes : FY_MOST_LOG_BYTES;
}

struct recording record_program(const struct arguments *arguments) {
    struct recording recording;
    size_t page = fy_page_bytes();
    struct fy_channel_params params = {FY_LOGS_VARIABLE, page + fy_round_up(FY_FIRST_CHUNK_BYTES, page),
                                       log_limit(arguments), page};
    if (fy_channel_open(params, &recording.channel))
        fy_logs_init(recording.channel.start, recording.channel.bytes);
    else
        complain("the program runs unrecorded: %s", recording.channel.failure);
    if (arguments->skips_hashing)
        fy_setenv(FY_NO_HASH_VARIABLE, "1");
    const struct fy_logs_head *head = recording.channel.start;
    uint64_t began = head ? head->epoch : 0;
    struct fy_child child = recording.child = launch_program(arguments);
    recording.run = (struct fy_run_record){fy_nanoseconds() - began, (uint32_t)child.exit_code, (uint64_t)child.signal,
                                           !fy_getenv(FY_NO_HASH_VARIABLE), FY_IS_WINDOWS};
    fy_channel_stop(&recording.channel);
    /* The command measures the device without layers, and must not fetch debug information from a server. */
    fy_setenv("OPENCL_LAYERS", NULL);
    fy_setenv("DEBUGINFOD_URLS", NULL);
    return recording;
}

bool has_results(const struct recording *recording) {
    const struct fy_logs_head *head = recording->channel.start;
    return head &&
           has_program_run(recording->child, atomic_load_explicit(&head->pages_taken, memory_order_relaxed) > 1);
}

static ferry_device *open_same_device(const struct fy_record *device) {
    struct fy_device_list list;
    ferry_device *dev = NULL;
    if (list_devices(&list, NULL) != FERRY_OK)
        return NULL;
    for (size_t i = 0; i < list.count && !dev; i++) {
        const struct fy_caps *caps = &list.devices[i];
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        if (!strcmp(caps->name, fy_text_part(device, 0)) && !strcmp(caps->platform, fy_text_part(device, 1)) &&
            !strcmp(caps->driver, fy_text_part(device, 2)))
            open_device(ferry_open_params(.device = index, .pin_cache_bytes = 1, .log = show_warning), &dev, NULL);
    }
    fy_devices_free(&list);
    return dev;
}

struct measuring {
    struct fy_record device;
    uint64_t largest_bytes;
};

static void open_and_measure(const void *argument, void *measurement) {
    const struct measuring *job = argument;
    ferry_device *dev = open_same_device(&job->device);
    if (dev)
        fy_measure(dev, job->largest_bytes, measurement);
    ferry_close(&dev);
}

/* In a process of its own: a driver's compiler exits when it cannot write its files, and would take the report and the
 * program's status with it. */
static void measure(const struct fy_record *device, uint64_t largest_bytes, struct fy_measurement *measurement) {
    const struct measuring job = {*device, largest_bytes};
    fy_run_isolated(open_and_measure, &job, sizeof job, measurement, sizeof *measurement);
}

void diagnose_recording(const struct arguments *arguments, const struct recording *recording, FILE *trace,
                        const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis) {
    struct fy_trace_writer *writer = fy_allocate(sizeof *writer);
    writer->take = fy_analysis_take;
    writer->user = fy_analysis_begin(sink, diagnosis);
    fy_trace_begin(writer, trace);
    fy_merge_logs(&(struct fy_merge_params){&recording->channel, arguments->program[0], recording->run, measure},
                  writer);
    fy_analysis_end(writer->user);
    free(writer);
}
