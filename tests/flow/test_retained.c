/* A cl_mem that a stage has retained stays the stage's once the flow has ended. */
#include "support/flows.h"

static cl_mem kept;
static size_t reuses;

static int keep_or_compare(void *keeps, const struct ferry_band *band) {
    cl_mem mem = band->views[0]->mem;
    if (!keeps) {
        reuses += mem == kept;
        return 0;
    }
    kept = mem;
    return clRetainMemObject(mem);
}

TEST(a_later_flow_or_buffer_does_not_get_it) {
    /* Misaligned, so that it is copied on every driver. */
    uint8_t *memory = random_bytes(SIZE + 1);
    const struct ferry_array arrays[] = {{.data = memory + 1, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    FOR_EACH_STRATEGY (strategy) {
        struct ferry_call_params call = *ferry_call_params(.enqueue = keep_or_compare, .user = &kept, .rows = ROWS,
                                                           FERRY_ARRAYS(arrays), .strategy = strategy);
        OK(ferry_call(dev, &call, &err));
        call.user = NULL;
        OK(ferry_call(dev, &call, &err));
        ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategy);
        reuses += on_device(buf, FERRY_OVERWRITE) == kept;
        ferry_buffer_destroy(&buf);
        REQUIRE(!reuses, "%s handed it out again", strategy);
        CL(clReleaseMemObject(kept));
    }
    free(memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {WITH_DEVICE(a_later_flow_or_buffer_does_not_get_it)};
    return RUN_WITH_CONTEXT(tests);
}
