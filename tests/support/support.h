/* What the tests share. They run on whatever driver the environment names; STRICT_DRIVER, the path of the strict one,
 * adds the checks that only it can make. */
#pragma once

#include <clferry.h> /* first, since it chooses the version of OpenCL */

#include "strict/strict.h"
#include "support/routes.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Each test gets a fresh `dev`, and must leave no violation and no OpenCL object behind. */
#define WITH_DEVICE(test) cmocka_unit_test_setup_teardown(test, open_device, close_device)

/* Skips the tests that SKIPPED_TESTS names, each between blanks, for a driver that cannot run them. */
#define RUN_WITH_CONTEXT(tests) run_with_context(tests, FY_COUNT(tests))
int run_with_context(const struct CMUnitTest *tests, size_t count);

extern cl_context context;
extern cl_device_id device_id;
extern cl_command_queue queue;
extern ferry_device *dev;
extern _Thread_local ferry_error err;

/* The warnings that `dev` has logged, one a line. */
extern char warnings[4096];
void collect_warning(void *user, ferry_log_level level, const char *text);

int open_context(void **state);
int close_context(void **state);
int open_device(void **state);
int close_device(void **state);

/* Ends the test. cmocka's own call does too, but analysers are not told so. */
__attribute__((noreturn, format(FY_PRINTF_STYLE, 3, 4))) void stop_test(const char *file, int line, const char *format,
                                                                        ...);
#define REQUIRE(holds, ...) ((holds) ? (void)0 : stop_test(__FILE__, __LINE__, __VA_ARGS__))

#define OK(call) REQUIRE((call) == FERRY_OK, "%s", err.text)
#define CL(call) REQUIRE((call) == CL_SUCCESS, "%s failed", #call)
#define CONTAINS(text, part) REQUIRE(strstr(text, part), "\"%s\" lacks \"%s\"", text, part)

/* The call fails with this status, in the result and in `err`, and its sentence contains `cause`. */
#define REFUSED(call, expected, cause)          \
    do {                                        \
        err = (ferry_error){0};                 \
        assert_int_equal(call, expected);       \
        assert_int_equal(err.status, expected); \
        CONTAINS(err.text, cause);              \
    } while (0)

/* NULL on other drivers. */
extern const struct strict_controls *strict;

/* On Oclgrind, whose kernels are a thousand times slower. */
bool is_simulated(void);

/* On rusticl or its model. It pins nothing, so every transfer counts as pageable. */
bool is_rusticl(void);

/* On rusticl a blocking call may return early, so the library also waits for its event. */
static inline uint64_t waits_per_blocking_call(void) {
    return is_rusticl() ? 2 : 1;
}

struct ferry_device_info device_info(void);
struct ferry_buffer_info buffer_info(const ferry_buffer *buf);

/* Makes every transfer of `dev` that can take the route take it. */
void force_route(enum fy_route route);

cl_mem new_buffer(cl_mem_flags flags, size_t bytes, void *host);
void plain_write(cl_mem mem, size_t bytes, const void *from);
void plain_read(cl_mem mem, size_t bytes, void *to);

/* Enqueues a kernel that sets each byte of the range to byte * factor + term. */
void enqueue_affine(cl_mem mem, size_t offset, size_t bytes, uint8_t factor, uint8_t term);
void apply_affine(uint8_t *memory, size_t bytes, uint8_t factor, uint8_t term);

/* Holds up `queue` until the event is passed to open_gate, which releases it. */
cl_event close_gate(void);
void open_gate(cl_event gate);

/* For a thread: completes a user event once the test has had time to wait for it, and does not release it. */
static inline void *open_later(void *gate) {
    fy_sleep(0.02);
    clSetUserEventStatus(gate, CL_COMPLETE);
    return NULL;
}

/* Seeded, for each thread, and reset before each test. */
void seed_random(uint64_t seed);
size_t random_below(size_t limit);
uint64_t random_number(void); /* of any magnitude, and often near the largest */
void fill_random(void *memory, size_t bytes);

/* Page-aligned, to be passed to free. */
uint8_t *random_bytes(size_t bytes);
uint8_t *copy_of(const void *memory, size_t bytes);

#define SAME(found, expected, bytes) require_same(__FILE__, __LINE__, found, expected, bytes)
void require_same(const char *file, int line, const void *found, const void *expected, size_t bytes);

/* A folder that exists for one test. */
extern char scratch[PATH_MAX / 2];
int make_scratch(void **state);
int remove_scratch(void **state);

/* Creates the folders too, and returns the path, which lives until the next call. */
const char *write_scratch_file(const char *name, const void *contents, size_t bytes);
