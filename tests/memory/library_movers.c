#include "library_movers.h"

#include <clferry.h>
#include <pthread.h>

static ferry_device *opened;
static _Thread_local ferry_error err;

#define SUCCEEDS(call) ((call) == FERRY_OK ? (void)0 : fail(__FILE__, __LINE__, err.text))

void choose_device(void) {
    /* Also without CLFERRY_DEVICE: the cases take addresses of functions that the library hooks when it opens. */
    ferry_device *named;
    SUCCEEDS(ferry_open(ferry_open_params(.profile = "none"), &named, &err));
    device = ferry_cl_device(named);
    OK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL));
    ferry_close(&named);
}

static void open_library(void) {
    SUCCEEDS(ferry_open(ferry_open_params(.queue = queue, .profile = "none"), &opened, &err));
}

static ferry_device *library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    return opened;
}

void close_library(void) {
    ferry_close(&opened);
}

static void write_blocking(cl_mem to, const char *from, size_t bytes) {
    SUCCEEDS(ferry_write(library(), to, 0, bytes, from, &err));
}

static void read_blocking(cl_mem from, char *to, size_t bytes) {
    SUCCEEDS(ferry_read(library(), from, 0, bytes, to, &err));
}

static void move_with_ticket(const struct ferry_transfer_params *transfer) {
    ferry_ticket *ticket;
    struct ferry_transfer_params params = *transfer;
    params.ticket = &ticket;
    SUCCEEDS(ferry_transfer(library(), &params, &err));
    SUCCEEDS(ferry_ticket_wait(&ticket, &err));
}

static void write_with_ticket(cl_mem to, const char *from, size_t bytes) {
    move_with_ticket(ferry_transfer_params(.mem = to, .from = from, .bytes = bytes));
}

static void read_with_ticket(cl_mem from, char *to, size_t bytes) {
    move_with_ticket(ferry_transfer_params(.mem = from, .to = to, .bytes = bytes));
}

static int add_one_to_band(void *row_bytes, const struct ferry_band *band) {
    launch(band->queue, band->views[0]->mem, band->views[0]->mem, band->rows * *(size_t *)row_bytes);
    return 0;
}

static void add_one_by_call(char *host, size_t bytes) {
    size_t row_bytes = bytes % KiB ? 4 : KiB;
    const struct ferry_array arrays[] = {{.data = host, .row_bytes = row_bytes, .role = FERRY_IN_OUT, .type_bytes = 4}};
    SUCCEEDS(ferry_call(library(),
                        ferry_call_params(.enqueue = add_one_to_band, .user = &row_bytes, .rows = bytes / row_bytes,
                                          FERRY_ARRAYS(arrays)),
                        &err));
}

static void add_one_by_adopting(char *host, size_t bytes) {
    ferry_buffer *buf;
    cl_mem mem;
    SUCCEEDS(ferry_buffer_create(library(), ferry_buffer_params(.bytes = bytes, .adopt = host, .type_bytes = 4), &buf,
                                 &err));
    SUCCEEDS(ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err));
    launch(queue, mem, mem, bytes);
    SUCCEEDS(ferry_buffer_detach(buf, &err));
    ferry_buffer_destroy(&buf);
}

const struct mover library_movers[] = {
    [BY_TRANSFERS] = {"ferry_write or ferry_read", write_blocking, read_blocking, NULL},
    [BY_TICKETS] = {"ticket", write_with_ticket, read_with_ticket, NULL},
    [BY_CALL] = {"ferry_call", write_blocking, read_blocking, add_one_by_call},
    [BY_ADOPTION] = {"adoption", NULL, NULL, add_one_by_adopting},
};
