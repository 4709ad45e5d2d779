/* Another library as a stage: CLBlast multiplies each band of a matrix by a vector. ferry_tune picks the strategy. */
#include "example.h"

#include <clblast_c.h>

enum { ROWS = 4096, COLUMNS = 1024 };

static ferry_device *dev;
static _Alignas(4096) float matrix[ROWS][COLUMNS], vector[COLUMNS], product[ROWS];
static cl_mem mems[3];

static int multiply(cl_command_queue queue, size_t rows, cl_mem a, cl_mem x, cl_mem y) {
    /* CLBlast reads y even when its factor is 0, and memory that starts undefined may hold a NaN. */
    cl_int code = clEnqueueFillBuffer(queue, y, &(float){0}, sizeof(float), 0, rows * sizeof(float), 0, NULL, NULL);
    return code ? code
                : CLBlastSgemv(CLBlastLayoutRowMajor, CLBlastTransposeNo, rows, COLUMNS, 1, a, 0, COLUMNS, x, 0, 1, 0,
                               y, 0, 1, &queue, NULL);
}

static int multiply_band(void *user, const struct ferry_band *band) {
    (void)user;
    return multiply(band->queue, band->rows, band->views[0]->mem, band->views[1]->mem, band->views[2]->mem);
}

static const struct ferry_array arrays[] = {
    {.data = matrix, .role = FERRY_IN, .row_bytes = sizeof *matrix},
    {.data = vector, .role = FERRY_TABLE, .row_bytes = sizeof vector},
    {.data = product, .role = FERRY_OUT, .row_bytes = sizeof *product},
};
static const struct ferry_call_params *const call =
    ferry_call_params(.enqueue = multiply_band, .rows = ROWS, FERRY_ARRAYS(arrays), .name = "blas_stage example");

static void run_call(void) {
    check(ferry_call(dev, call, &err));
}

static void run_plainly(void) {
    plain_write(dev, mems[0], sizeof matrix, matrix);
    plain_write(dev, mems[1], sizeof vector, vector);
    check_cl(multiply(ferry_cl_queue(dev), ROWS, mems[0], mems[1], mems[2]));
    plain_read(dev, mems[2], sizeof product, product);
}

/* The values are small whole numbers, so every order of summing gives the same float. */
static double time_and_check(void (*run)(void)) {
    memset(product, 0, sizeof product);
    double took = time_of(run);
    for (size_t row = 0; row < ROWS; row++) {
        float sum = 0;
        for (size_t column = 0; column < COLUMNS; column++)
            sum += matrix[row][column] * vector[column];
        require(product[row] == sum, "wrong result");
    }
    return took;
}

int main(void) {
    for (size_t row = 0; row <= ROWS; row++) {
        uint8_t noise[COLUMNS];
        fill_with_noise(noise, sizeof noise);
        for (size_t column = 0; column < COLUMNS; column++)
            (row < ROWS ? matrix[row] : vector)[column] = (float)(noise[column] % 16);
    }
    check(ferry_open(NULL, &dev, &err));
    mems[0] = plain_buffer(dev, sizeof matrix);
    mems[1] = plain_buffer(dev, sizeof vector);
    mems[2] = plain_buffer(dev, sizeof product);

    struct ferry_trial trials[5];
    size_t filled;
    check(ferry_tune(dev, ferry_tune_params(.call = call, FERRY_ITEMS(trials), .filled = &filled), &err));
    for (size_t i = 0; i < filled; i++)
        printf("%-6s in bands of %4zu rows: %6.2f ms\n", trials[i].strategy, trials[i].band_rows,
               trials[i].seconds * 1e3);
    double plain = time_and_check(run_plainly);
    print_times(stdout, plain, time_and_check(run_call));

    for (int i = 0; i < 3; i++)
        clReleaseMemObject(mems[i]);
    CLBlastClearCache();
    ferry_close(&dev);
}
