/* What every example needs and none is about. */
#pragma once

#include <clferry.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static _Thread_local ferry_error err;

static inline void require(bool holds, const char *complaint) {
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static inline void check(ferry_status status) {
    require(status == FERRY_OK, err.text);
}

static inline void check_cl(cl_int code) {
    if (code != CL_SUCCESS) {
        fprintf(stderr, "OpenCL error %d\n", code);
        exit(EXIT_FAILURE);
    }
}

static inline void *allocate(size_t bytes) {
    void *memory = malloc(bytes);
    require(memory, "out of memory");
    return memory;
}

static inline void *fill_with_noise(void *memory, size_t bytes) {
    static uint64_t seed;
    uint64_t noise = ++seed;
    for (size_t at = 0; at < bytes; at += sizeof noise) {
        noise = noise * 0x9E3779B97F4A7C15U + 1;
        noise ^= noise >> 32;
        if (bytes - at < sizeof noise)
            memcpy((char *)memory + at, &noise, bytes - at);
        else
            memcpy((char *)memory + at, &noise, sizeof noise);
    }
    return memory;
}

static inline double milliseconds(void) {
#ifdef TIME_UTC
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
#else
    return (double)clock() * 1e3 / CLOCKS_PER_SEC; /* Windows' older C library, where this is the time that passes */
#endif
}

/* The best of four runs, since the first compiles kernels and allocates. */
static inline double time_of(void (*run)(void)) {
    double best = 0;
    for (int round = 0; round < 4; round++) {
        double began = milliseconds();
        run();
        double took = milliseconds() - began;
        best = !round || took < best ? took : best;
    }
    return best;
}

static inline void print_times(FILE *to, double plain, double ours) {
    fprintf(to, "plain OpenCL %8.1f ms\nclferry      %8.1f ms\nBoth match the CPU's result.\n", plain, ours);
}

static inline cl_kernel build_kernel(ferry_device *dev, const char *source, const char *name) {
    cl_int code;
    cl_program program = clCreateProgramWithSource(ferry_cl_context(dev), 1, &source, NULL, &code);
    check_cl(code);
    check_cl(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, name, &code);
    check_cl(code);
    clReleaseProgram(program);
    return kernel;
}

static inline cl_mem plain_buffer(ferry_device *dev, size_t bytes) {
    cl_int code;
    cl_mem mem = clCreateBuffer(ferry_cl_context(dev), CL_MEM_READ_WRITE, bytes, NULL, &code);
    check_cl(code);
    return mem;
}

static inline void plain_write(ferry_device *dev, cl_mem mem, size_t bytes, const void *from) {
    check_cl(clEnqueueWriteBuffer(ferry_cl_queue(dev), mem, CL_TRUE, 0, bytes, from, 0, NULL, NULL));
}

static inline void plain_read(ferry_device *dev, cl_mem mem, size_t bytes, void *to) {
    check_cl(clEnqueueReadBuffer(ferry_cl_queue(dev), mem, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}

#define SET_ARG(kernel, index, type, value) check_cl(clSetKernelArg(kernel, index, sizeof(type), &(type){value}))

/* One work-item for each column of each row; the kernel has to skip columns past `width`. */
static inline cl_int launch(cl_command_queue queue, cl_kernel kernel, size_t width, size_t rows) {
    const size_t items[] = {(width + 63) / 64 * 64, rows};
    return clEnqueueNDRangeKernel(queue, kernel, 2, NULL, items, (const size_t[]){64, 1}, 0, NULL, NULL);
}
