/* A stage throws in a program that is linked with -static-libgcc, and the pipeline must be free to run again. */
#include "exceptions.h"

#include <clferry.h>
#include <stdio.h>

static ferry_pipeline *pipeline;
static ferry_error err;
static ferry_status status = FERRY_FAILED;
static bool has_thrown;

static int throw_once(void *user, const struct ferry_band *band) {
    (void)user;
    if (band->index == 2 && !has_thrown) {
        has_thrown = true;
        throw_exception();
    }
    return 0;
}

static void run(void) {
    status = ferry_pipeline_run(pipeline, &err);
}

int main(void) {
    static char data[8][4096];
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = sizeof *data, .role = FERRY_IN_OUT}};
    const struct ferry_stage stages[] = {{.run = throw_once, .side = FERRY_DEVICE, .reads = 1, .writes = 1}};
    const struct ferry_pipeline_params *params =
        ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 8, .band_rows = 1);
    ferry_device *dev;
    bool passes = ferry_open(NULL, &dev, &err) == FERRY_OK &&
                  ferry_pipeline_create(dev, params, &pipeline, &err) == FERRY_OK && catches_exception(run) &&
                  !catches_exception(run) && status == FERRY_OK;
    ferry_pipeline_destroy(&pipeline);
    ferry_close(&dev);
    puts(passes ? "passed" : err.text);
    return !passes;
}
