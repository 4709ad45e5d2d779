/* Times checked transfers in one direction, between a program's memory and a plain buffer. */
#pragma once

#include "measure/path_buffer.h"
#include "measure/timing.h"

enum fy_timed_transfer {
    FY_TIME_PLAIN,  /* the driver's blocking call */
    FY_TIME_FERRY,  /* ferry_write or ferry_read */
    FY_TIME_STAGED, /* the same, forced onto one route */
    FY_TIME_MAPPED,
    FY_TIME_PINNED,    /* the driver's call on pinned memory */
    FY_TIME_HOST_COPY, /* no device: all CPUs, already awake, copy between the program's and pinned memory */
};

struct fy_transfer_case {
    enum fy_timed_transfer kind;
    size_t copy_threads; /* default: the profile's */
    double seconds;      /* the median */
};

/* The transfers that the cases share. */
struct fy_transfer_setup {
    struct fy_kernels *kernels;
    enum fy_data_path_id path; /* one that writes and reads; it supplies the buffer and the program's memory */
    enum fy_direction direction;
    size_t bytes;
};

ferry_status fy_time_transfers(struct fy_transfer_setup setup, struct fy_transfer_case *cases, size_t count,
                               struct fy_repeats repeats, ferry_error *err);
