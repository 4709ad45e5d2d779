#include "layer/attach/attach.h"

#include "layer/attach/drivers.h"
#include "layer/common/protocol.h"

#include <stdlib.h>

struct fy_run_span {
    struct fy_totals at_begin;
};

static fy_get_layer_info *layer_infos[FY_LEVELS];
static size_t open_spans;

const char *fy_attach_driver(cl_platform_id platform) {
    return fy_patch_driver(platform);
}

static const char *join(enum fy_level level, const char *layer, const void *library_module) {
    fy_get_layer_info *layer_info = (fy_get_layer_info *)fy_load_function(layer, "clGetLayerInfo");
    if (!layer_info)
        return "the layer cannot be loaded";
    struct fy_join_request request = {
        .code = (uintptr_t)join, .next = &fy_below[level], .is_late = true, .library_module = library_module};
    if (layer_info(FY_LAYER_JOIN, sizeof request, &request, NULL) != CL_SUCCESS || !request.is_first)
        return "the layer is in use already";
    if (!request.table->clFinish)
        return "the layer could not start";
    layer_infos[level] = layer_info;
    atomic_store_explicit(&fy_layers[level], request.table, memory_order_release);
    return NULL;
}

static struct fy_totals switch_layer(enum fy_level level, bool is_on) {
    struct fy_totals totals = {0};
    struct fy_switch_request request = {is_on, &totals};
    layer_infos[level](FY_LAYER_SWITCH, sizeof request, &request, NULL);
    return totals;
}

const char *fy_attach_run_begin(const char *layer, struct fy_run_span **span) {
    const char *failure = layer_infos[FY_ACCELERATOR] ? NULL : join(FY_ACCELERATOR, layer, NULL);
    if (failure)
        return failure;
    *span = malloc(sizeof **span);
    open_spans += *span != NULL;
    struct fy_totals totals = switch_layer(FY_ACCELERATOR, open_spans);
    if (!*span)
        return "host memory ran out";
    (*span)->at_begin = totals;
    return NULL;
}

void fy_attach_run_end(struct fy_run_span *span, struct fy_run_result *result) {
    struct fy_totals totals = switch_layer(FY_ACCELERATOR, --open_spans);
    for (int counter = 0; counter < FY_COUNTERS; counter++)
        totals.counts[counter] -= span->at_begin.counts[counter];
    totals.passed_calls -= span->at_begin.passed_calls;
    free(span);
    *result = (struct fy_run_result){totals.counts[FY_ACCELERATED_CALLS], totals.counts[FY_ACCELERATED_BYTES],
                                     totals.counts[FY_CACHED_BYTES], totals.passed_calls, ""};
    fy_totals_describe(&totals, result->summary, sizeof result->summary);
}

const char *fy_attach_record_begin(const char *layer, const void *library_module) {
    return layer_infos[FY_RECORDER] ? "another block is being recorded" : join(FY_RECORDER, layer, library_module);
}

void fy_attach_record_end(void) {
    atomic_store_explicit(&fy_layers[FY_RECORDER], NULL, memory_order_release);
    switch_layer(FY_RECORDER, false);
    layer_infos[FY_RECORDER] = NULL;
}
