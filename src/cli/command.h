/* The commands, and the arguments that they share. */
#pragma once

#include "bench/bench.h"

enum { EXIT_USAGE = 2 };

struct arguments {
    const char *device;
    bool wants_help, json, no_save;
    size_t max_size, max_trace;
    struct fy_bench_plan plan;

    char **program; /* with its arguments, or NULL */
    bool is_forced, is_quiet, skips_preload, skips_hashing, fails_on_error, fails_on_waste;
    const char *json_path, *html_path, *timeline_path, *save_path, *load_path;
};

/* Each returns the exit status. */
int run_devices(const struct arguments *arguments);
int run_probe(const struct arguments *arguments);
int run_bench(const struct arguments *arguments);
int run_program(const struct arguments *arguments);
int run_doctor(const struct arguments *arguments);
