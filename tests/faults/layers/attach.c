#include "attach.h"

#include "driver/calls.h"
#include "layer/common/protocol.h"
#include "layer/common/stats.h"
#include "trace/logs.h"

cl_icd_dispatch cl;
cl_device_id device;

fy_init_layer clInitLayer;

/* Both layers get their memory as they do from the command. */
static void play_command(void) {
    static struct fy_channel logs, tally;
    REQUIRE(fy_channel_open((struct fy_channel_params){FY_LOGS_VARIABLE, MiB, 64 * MiB, fy_page_bytes()}, &logs), "%s",
            logs.failure);
    fy_logs_init(logs.start, logs.bytes);
    size_t bytes = sizeof(struct fy_stats);
    REQUIRE(fy_channel_open((struct fy_channel_params){FY_STATS_VARIABLE, bytes, bytes, bytes}, &tally), "%s",
            tally.failure);
}

void attach(void (*change)(cl_icd_dispatch *driver)) {
    setenv("CLFERRY_FORCE", "1", true);
    setenv("CLFERRY_THREADS", "2", true);
    play_command();
    cl_platform_id platform;
    CL(clGetPlatformIDs(1, &platform, NULL));
    CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    /* A platform begins with its driver's table. */
    cl = **(const cl_icd_dispatch **)platform;
    if (change)
        change(&cl);
    inject_into(&cl);
    cl_uint count;
    const cl_icd_dispatch *layer;
    CL(clInitLayer(FY_TABLE_SLOTS, &cl, &count, &layer));
#define TAKE(result, name, ...) cl.name = layer->name ? layer->name : cl.name;
    FY_WRAPPED_CALLS(TAKE)
}
