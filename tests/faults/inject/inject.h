/* Makes the product's OpenCL calls, allocations and thread starts fail. The calls pass through a dispatch table, and
 * the rest through the linker's --wrap, so the driver's own work and the tests' are left alone. */
#pragma once

#include "driver/dispatch.h"

/* ---- sweep.c ---- */

enum resource { DRIVER, MEMORY, THREADS };

enum mode {
    ONCE,          /* one call fails */
    UNTIL_NOTICED, /* from that call on, all of its resource fail until the program hears of it */
    FOR_GOOD,      /* the same, through to the end of the clean-up */
    DEVICE_LOST,   /* the driver goes on taking commands, but none runs, and events and waits fail */
    MODES
};

/* Runs `attempt` without a fault, and then with one in each place. The attempt may be in a child. */
void sweep(void (*attempt)(const void *argument), const void *argument);

/* Says what the places are:
 *   quick     the top of a call stack, the first and the last time that it is reached, unless an earlier sweep has
 *             failed it; each gets one mode, in rotation
 *   full      the same in every mode
 *   thorough  every call, in every mode */
void choose_effort(const char *name);

/* An attempt brackets the part that is to meet faults with these. */
void faults_begin(void);
void faults_end(void);

/* Call on hearing of a failure. Tells whether the fault is over, so that the call has to succeed if it is repeated. */
bool faults_relent(void);

struct fault {
    enum mode mode;
    enum resource resource;
    char call[48]; /* the first that failed; empty while none has */
};

struct fault current_fault(void);

/* Prints how many attempts have met a fault, and in which calls. */
void report_sweeps(void);

/* For the wrappers: whether this call is to fail. */
bool is_due(enum resource resource, const char *call);

/* ---- driver.c ---- */

/* Puts wrappers into the table. Ends the test if the library has a call for which there is none. */
void inject_into(cl_icd_dispatch *table);

/* Makes the unmaps that were refused for good, so that the real driver leaks nothing. */
void catch_up_on_unmaps(void);

/* ---- What is held, by the wrappers' own count ---- */

long held_objects(void), held_mappings(void), held_allocations(void);
