/* Finds the places where something can fail, and fails each in turn. */
#include "../check.h"
#include "inject.h"

#include "base/base.h"

#include <execinfo.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_FRAMES = 24, MOST_STACKS = 2048, KNOWN_BITS = 17, MOST_CALLS = 128, HANG_SECONDS = 60 };

/* The wrappers' own, and about five of the product's. */
enum { TELLING_FRAMES = 8 };

struct stack {
    uint64_t hash;
    enum resource resource;
    unsigned visits;
    enum mode modes; /* the first that has no meaning here */
};

/* Shared with attempts in a child. */
static struct state {
    size_t stack_count;
    struct stack stacks[MOST_STACKS];
    struct stack target; /* no visits: none */
    struct fault fault;
    void *frames[MOST_FRAMES];
    int depth;
} * state;

static enum effort { QUICK, FULL, THOROUGH } effort;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_armed;

static uint64_t known[1 << KNOWN_BITS];
static size_t attempts_of[THREADS + 1];
static char failed_calls[MOST_CALLS][sizeof state->fault.call];

void choose_effort(const char *name) {
    static const char *const names[] = {"quick", "full", "thorough"};
    while (strcmp(names[effort], name) != 0)
        REQUIRE(++effort < FY_COUNT(names), "the effort is quick, full or thorough");
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 29;
}

static struct stack *visit(enum resource resource, const char *call, void *const *frames, int depth) {
    uint64_t hash = 1;
    for (int i = 0; i < depth && (effort == THOROUGH || i < TELLING_FRAMES); i++)
        hash = mix(hash, (uintptr_t)frames[i]);
    struct stack *stack = state->stacks;
    while (stack < state->stacks + state->stack_count && stack->hash != hash)
        stack++;
    if (stack == state->stacks + state->stack_count) {
        REQUIRE(state->stack_count++ < MOST_STACKS, "too many stacks");
        /* A release that fails changes nothing, so lasting faults may as well begin at the next call. */
        enum mode modes = strstr(call, "clRelease") ? ONCE + 1 : resource == DRIVER ? MODES : DEVICE_LOST;
        *stack = (struct stack){hash, resource, 0, modes};
    }
    stack->visits++;
    return stack;
}

bool is_due(enum resource resource, const char *call) {
    pthread_mutex_lock(&lock);
    bool fails = false;
    if (is_armed && *state->fault.call) {
        fails = state->fault.mode != ONCE && resource == state->fault.resource;
    } else if (is_armed) {
        state->depth = backtrace(state->frames, MOST_FRAMES);
        const struct stack *stack = visit(resource, call, state->frames, state->depth);
        fails = stack->hash == state->target.hash && stack->visits == state->target.visits;
        if (fails)
            snprintf(state->fault.call, sizeof state->fault.call, "%s", call);
    }
    pthread_mutex_unlock(&lock);
    return fails;
}

static void set_armed(bool armed) {
    pthread_mutex_lock(&lock);
    is_armed = armed;
    pthread_mutex_unlock(&lock);
}

void faults_begin(void) {
    alarm(HANG_SECONDS);
    set_armed(true);
}

void faults_end(void) {
    set_armed(false);
}

struct fault current_fault(void) {
    pthread_mutex_lock(&lock);
    struct fault fault = state ? state->fault : (struct fault){0};
    pthread_mutex_unlock(&lock);
    return fault;
}

bool faults_relent(void) {
    struct fault fault = current_fault();
    if (fault.mode > UNTIL_NOTICED)
        return false;
    faults_end();
    return true;
}

static void describe_fault(void) {
    static const char *const modes[MODES] = {"once", "until noticed", "for good", "with the device lost"};
    if (!*state->fault.call)
        return;
    fprintf(stderr, "%s had failed %s, at visit %u of:\n", state->fault.call, modes[state->fault.mode],
            state->target.visits);
    backtrace_symbols_fd(state->frames, state->depth, STDERR_FILENO);
}

static void on_signal(int number) {
    /* NOLINTNEXTLINE(bugprone-signal-handler): the test has failed already, and this only says how */
    give_up(__FILE__, __LINE__, "%s", number == SIGALRM ? "it hangs" : "it has crashed");
}

static void set_up(void) {
    state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(state != MAP_FAILED, "no memory");
    last_words = describe_fault;
    signal(SIGALRM, on_signal);
    if (!SANITIZED)
        signal(SIGSEGV, on_signal);
    /* Attempts are many, and would spend most of their time on page faults. */
    mallopt(M_MMAP_THRESHOLD, 32 * MiB);
    mallopt(M_TRIM_THRESHOLD, GiB);
    /* The first one loads the unwinder. */
    backtrace(state->frames, 1);
}

static bool is_new(uint64_t place) {
    size_t at = (size_t)(place >> (64 - KNOWN_BITS));
    for (size_t tries = 0; known[at] && known[at] != place; at = (at + 1) % FY_COUNT(known))
        REQUIRE(++tries < FY_COUNT(known), "too many places");
    bool was_unknown = !known[at];
    known[at] = place;
    return was_unknown;
}

static void count_attempt(void) {
    if (!*state->fault.call)
        return;
    attempts_of[state->fault.resource]++;
    size_t i = 0;
    while (*failed_calls[i] && strcmp(failed_calls[i], state->fault.call) != 0)
        i++;
    memcpy(failed_calls[i], state->fault.call, sizeof *failed_calls);
}

struct run {
    struct stack target;
    enum mode mode;
};

static size_t add_runs(struct run **runs, size_t count, struct stack place) {
    static unsigned rotation;
    rotation++;
    for (enum mode mode = 0; mode < place.modes; mode++) {
        if (effort == QUICK && mode != rotation % place.modes)
            continue;
        REQUIRE((*runs = reallocarray(*runs, count + 1, sizeof **runs)), "no memory");
        (*runs)[count++] = (struct run){place, mode};
    }
    return count;
}

/* The survey is run 0, and adds the others. All start from one call, since that is a part of each stack. */
static size_t plan_runs(struct run **runs) {
    size_t count = 1;
    for (const struct stack *stack = state->stacks; stack < state->stacks + state->stack_count; stack++) {
        struct stack place = *stack;
        for (place.visits = 1; place.visits <= stack->visits; place.visits++) {
            bool is_first = place.visits == 1;
            if (effort == THOROUGH ||
                ((is_first || place.visits == stack->visits) && is_new(mix(place.hash, is_first))))
                count = add_runs(runs, count, place);
        }
    }
    return count;
}

void sweep(void (*attempt)(const void *argument), const void *argument) {
    if (!state)
        set_up();
    struct run *runs = NULL;
    /* Volatile, or the compiler would give the survey a call of its own. */
    for (volatile size_t i = 0, count = 1; i < count; i++) {
        struct run run = runs ? runs[i] : (struct run){0};
        pthread_mutex_lock(&lock);
        state->stack_count = 0;
        state->target = run.target;
        state->fault = (struct fault){run.mode, run.target.resource, ""};
        pthread_mutex_unlock(&lock);
        attempt(argument);
        count_attempt();
        if (i == 0)
            count = plan_runs(&runs);
    }
    alarm(0);
    free(runs);
}

void report_sweeps(void) {
    printf("faults: %zu of the driver, %zu of memory and %zu of threads, in", attempts_of[DRIVER], attempts_of[MEMORY],
           attempts_of[THREADS]);
    for (size_t i = 0; *failed_calls[i]; i++)
        printf(" %s", failed_calls[i]);
    printf("\n");
    REQUIRE(attempts_of[DRIVER] && attempts_of[MEMORY], "the faults do not reach the product");
}
