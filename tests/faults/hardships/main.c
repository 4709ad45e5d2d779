/* Usage: hardships CASE... */
#include "hardships.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE(function) \
    { #function, function }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(calls_after_fork),    CASE(fork_before_opening),
    CASE(exit_in_flight),      CASE(exit_behind_gate),
    CASE(tickets_during_exit), CASE(dlclose_in_flight),
    CASE(low_memlock),         CASE(one_cpu),
    CASE(file_backed_memory),  CASE(read_only_destinations),
    CASE(unusable_cache),      CASE(many_writers),
    CASE(large_offsets),       CASE(large_sizes),
};

struct job new_job(struct ferry_open_params params, size_t bytes) {
    /* Static, so that the leak checker finds what a case leaves to exit. */
    static struct job job;
    job = (struct job){.least_bytes = bytes, .most_bytes = bytes};
    params.struct_size = sizeof params;
    params.profile = params.profile ? params.profile : "none";
    params.copy_threads = params.copy_threads ? params.copy_threads : 3;
    OK(ferry_open(&params, &job.dev, &err));
    cl_program program = build_program(job.dev);
    job.kernel = clCreateKernel(program, "add_one", NULL);
    CL(clReleaseProgram(program));
    return job;
}

void run_all_jobs(struct job *job, uint64_t seeds) {
    for (uint64_t seed = 0; seed < seeds; seed++) {
        force_route(job->dev, nth_route(seed));
        for (size_t kind = 0; kind < JOB_KINDS; kind++)
            run_job(job, &job_kinds[kind], seed);
    }
}

struct ferry_device_info device_info(ferry_device *dev) {
    struct ferry_device_info info = FERRY_INIT(ferry_device_info);
    OK(ferry_device_query(dev, &info, &err));
    return info;
}

cl_mem new_mem(const ferry_device *dev, size_t bytes) {
    cl_int code;
    cl_mem mem = clCreateBuffer(ferry_cl_context(dev), CL_MEM_READ_WRITE, bytes, NULL, &code);
    CL(code);
    return mem;
}

int do_nothing(void *user, const struct ferry_band *band) {
    (void)user, (void)band;
    return 0;
}

void drop_privileges(void) {
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    REQUIRE(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, none) == 0, "%m");
}

pid_t start_child(void (*run)(void)) {
    fflush(stdout);
    pid_t child = fork();
    REQUIRE(child >= 0, "cannot fork: %m");
    if (child)
        return child;
    run();
    exit(0);
}

void await_child(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
        exit(SKIPPED);
    REQUIRE(status == 0, "a child has ended with the status %#x", status);
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1, "name the cases to run");
    make_noise(4 * MiB);
    scratch_folder();
    for (int argument = 1; argument < argc; argument++) {
        size_t i = 0;
        while (strcmp(cases[i].name, argv[argument]) != 0)
            REQUIRE(++i < FY_COUNT(cases), "there is no case %s", argv[argument]);
        doing = cases[i].name;
        await_child(start_child(cases[i].run));
        printf("%s: passed\n", doing);
    }
    return 0;
}
