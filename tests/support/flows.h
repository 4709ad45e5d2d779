/* A stage that changes one array in place, and a checked pipeline of such stages. */
#pragma once

#include "buffers.h"

enum { ROW = 4096, ROWS = 64, SIZE = ROW * ROWS, FAILURE = -1234 };

struct script {
    size_t array;
    size_t failing_band; /* counted from 1 */
    size_t latest_band;
    pthread_t thread;
};

/* Changes one array in place, on whichever side it is called for. */
static inline int change(void *user, const struct ferry_band *band) {
    struct script *script = user;
    const struct ferry_view *view = band->views[script->array];
    script->latest_band = band->index;
    script->thread = pthread_self();
    if (band->index + 1 == script->failing_band)
        return FAILURE;
    if (view->mem)
        enqueue_affine(view->mem, view->offset, view->rows * view->pitch, 3, 1);
    else
        apply_affine(view->data, view->rows * view->pitch, 3, 1);
    return view->offset != 0;
}

#define IN_PLACE(on, script) \
    { change, script, "change", on, FERRY_BIT(0), FERRY_BIT(0), 0 }

static inline struct ferry_flow_info run_and_check(const struct ferry_stage *stages, size_t count, uint8_t *data,
                                                   size_t rows, size_t band_rows) {
    uint8_t *model = copy_of(data, rows * ROW);
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    ferry_pipeline *pipeline;
    OK(ferry_pipeline_create(dev,
                             ferry_pipeline_params(.stages = stages, .stage_count = count,
                                                   .stage_stride = sizeof *stages, FERRY_ARRAYS(arrays), .rows = rows,
                                                   .band_rows = band_rows),
                             &pipeline, &err));
    OK(ferry_pipeline_run(pipeline, &err));
    OK(ferry_pipeline_query(pipeline, &info, &err));
    ferry_pipeline_destroy(&pipeline);
    for (size_t s = 0; s < count; s++)
        apply_affine(model, rows * ROW, 3, 1);
    SAME(data, model, rows * ROW);
    free(model);
    return info;
}
