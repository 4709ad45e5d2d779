/* Programs with one habit each, good or bad. test_findings.py says what `clferry doctor` reports for each, and a
 * comment that holds an id marks the line where it does.
 *
 * A case is written once, on arrays of rows. CASE_FORM picks what those are, and CASE_MANNER how they are waited for.
 */
#pragma once

#include "harness.h"

/* Transfers of ROWS rows are too small for the findings that depend on the device, and those of MANY_ROWS are not. */
enum { ROWS = 128, HALF = ROWS / 2, MANY_ROWS = 1024, ROUNDS = 8 };
#define ROW_BYTES KiB
#define BYTES (ROWS * ROW_BYTES)
#define MANY_BYTES (MANY_ROWS * ROW_BYTES)
#define PAGE_BYTES (4 * KiB)

extern enum form { BUFFER = 1, SUB_BUFFER = 2, RECTANGLE = 4, IMAGE = 8, SVM = 16 } form;

/* With EVENTS no call blocks. OUT_OF_ORDER adds a queue of that kind, barriers and polling. */
extern enum manner { BLOCKING, EVENTS, OUT_OF_ORDER } manner;

#define ONLY(forms) SKIP_UNLESS((form & (forms)) != 0, "not in this form")
#define EXCEPT(forms) SKIP_UNLESS((form & (forms)) == 0, "not in this form")

/* A queue that is out of order may still run its commands in order, and then none overtakes one that is held back. */
#define NEEDS_TWO_QUEUES() SKIP_UNLESS(manner != OUT_OF_ORDER, "not in this manner")

extern const struct test_case mapping_cases[], flight_cases[], order_cases[], declaration_cases[], lifetime_cases[],
    host_memory_cases[], contents_cases[], hashing_cases[], traffic_cases[], call_cases[], fatal_cases[];

/* ---- arrays.c ---- */

struct array {
    cl_mem mem;
    char *svm;
    size_t rows;
};

bool has_svm(cl_device_svm_capabilities wanted);

/* `host` comes from `new_host`. SVM is its own host memory, and ignores the flags that speak of that. */
struct array new_array_of(size_t rows, cl_mem_flags flags, void *host);
struct array new_array(cl_mem_flags flags);

/* With contents that no other array has had. */
struct array new_input(cl_mem_flags flags);

/* CL_MEM_USE_HOST_PTR on aligned memory. */
struct array new_wrapper(cl_mem_flags flags);

/* Finishes the queues and releases the arrays. */
#define DROP(...) drop((struct array[]){__VA_ARGS__}, COUNT(((struct array[]){__VA_ARGS__})))
void drop(const struct array *arrays, size_t count);

/* Aligned to a page, with a spare one on each side, and filled as by `renew`. It is freed when the case ends. */
char *new_host(size_t bytes);

/* Changes every word, to contents that the process has not had yet. */
void *renew(void *memory, size_t bytes);

/* ---- commands.c ---- */

/* Two queues, or the one that is out of order. */
cl_command_queue lane(int index);
void finish(void);
void await(cl_event event);
void poll_until_complete(cl_event event);
void call_on_thread(void *(*function)(void *), void *argument);

/* The `start_` functions enqueue one command and do nothing else. A zero means lane 0, or all rows. */
struct how {
    int lane;
    size_t first, rows;
    cl_bool blocks;
    cl_event after, *done;
};
#define HOW(...) ((struct how){__VA_ARGS__})
#define PLAINLY HOW(.lane = 0)
#define WAITS_OF(how) (how).after != NULL, (how).after ? &(how).after : NULL, (how).done

void start_put(struct array to, const void *from, struct how how);
void start_get(struct array from, void *to, struct how how);
void start_copy(struct array from, struct array to, struct how how);
void *start_map(struct array array, cl_map_flags flags, struct how how);
void start_unmap(struct array array, void *mapped, struct how how);

/* The others come after each other on lane 0. Transfers and maps have ended when they return. */
void keep_order(void);
void put_rows(struct array to, size_t first, size_t rows, const void *from);
void get_rows(struct array from, size_t first, size_t rows, void *to);
void put(struct array to, const void *from);
void get(struct array from, void *to);
void fetch(struct array array); /* into new host memory */
void copy_rows(struct array from, struct array to, size_t first, size_t rows);
void copy(struct array from, struct array to);
void clear(struct array array);
void *map_array(struct array array, cl_map_flags flags);
void unmap_array(struct array array, void *mapped);

/* ---- kernels.c ---- */

/* Launches a kernel of that file on its arrays. Only "step" takes images. */
#define START(how, name, ...) start(name, (struct array[]){__VA_ARGS__}, COUNT(((struct array[]){__VA_ARGS__})), how)
#define RUN(name, ...) (START(PLAINLY, name, __VA_ARGS__), keep_order())
void start(const char *name, const struct array *arrays, size_t count, struct how how);

/* A handle of its own, for the caller to release. */
cl_kernel new_step_kernel(void);
