#include "cli/launch/recording.h"

#include "cli/launch/memory_limit.h"
#include "cli/opencl.h"
#include "cli/report/output.h"
#include "doctor/collect/merge_logs.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The logs are in memory, and may take one part in so many of what the program could have. */
enum { MEMORY_SHARES = 16 };

static uint64_t log_limit(const struct arguments *arguments) {
    uint64_t bytes = arguments->max_trace ? arguments->max_trace : (memory_limit() / MEMORY_SHARES / MiB + 1) * MiB;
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
        setenv(FY_NO_HASH_VARIABLE, "1", 1);
    const struct fy_logs_head *head = recording.channel.start;
    uint64_t began = head ? head->epoch : 0;
    recording.child = run_child(arguments->program);
    int status = recording.child.status;
    recording.run =
        (struct fy_run_record){fy_nanoseconds() - began, WIFEXITED(status) ? (uint64_t)WEXITSTATUS(status) : 0,
                               WIFSIGNALED(status) ? (uint64_t)WTERMSIG(status) : 0, !fy_getenv(FY_NO_HASH_VARIABLE)};
    fy_channel_stop(&recording.channel);
    /* The command's own use of the device is for no layer to see, and names are not to be fetched from a server. */
    unsetenv("OPENCL_LAYERS");
    unsetenv("DEBUGINFOD_URLS");
    return recording;
}

bool has_results(const struct recording *recording) {
    const struct fy_logs_head *head = recording->channel.start;
    return head && recording->child.has_started &&
           (atomic_load_explicit(&head->pages_taken, memory_order_relaxed) > 1 ||
            !has_failed_to_launch(recording->child));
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
            open_device(ferry_open_params(.device = index, .log = show_warning), &dev, NULL);
    }
    fy_devices_free(&list);
    return dev;
}

/* In a process of its own: a driver's compiler exits when it cannot write its files, and would take the report and the
 * program's status with it. */
static void measure(const struct fy_record *device, uint64_t largest_bytes, struct fy_measurement *measurement) {
    struct fy_measurement *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;
    fflush(NULL); /* or an exit in the child would write the outputs' buffers a second time */
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        ferry_device *dev = open_same_device(device);
        if (dev)
            fy_measure(dev, largest_bytes, shared);
        ferry_close(&dev);
        _exit(0);
    }
    int status;
    if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
        *measurement = *shared;
    munmap(shared, sizeof *shared);
}

void diagnose_recording(const struct arguments *arguments, const struct recording *recording, FILE *trace,
                        const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis) {
    struct fy_trace_writer *writer = fy_allocate(sizeof *writer);
    writer->take = fy_analysis_take;
    writer->user = fy_analysis_begin(sink, diagnosis);
    fy_trace_begin(writer, trace);
    const struct fy_channel *channel = &recording->channel;
    fy_merge_logs(&(struct fy_merge_params){channel->handles.memory, channel->start, arguments->program[0],
                                            recording->run, measure},
                  writer);
    fy_analysis_end(writer->user);
    free(writer);
}
