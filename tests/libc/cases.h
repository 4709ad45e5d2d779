/* A program of named cases, where cmocka cannot be had. Its one argument chooses a case. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void expect(bool holds, int line, const char *text, const char *detail) {
    if (holds)
        return;
    fprintf(stderr, "line %d: expected %s. %s\n", line, text, detail);
    _Exit(1);
}

#define EXPECT(condition) expect(condition, __LINE__, #condition, "")

/* With the C library's default stack if `stack_bytes` is 0. Returns the thread's result. */
static inline void *on_thread(size_t stack_bytes, void *(*run)(void *)) {
    pthread_attr_t attributes;
    pthread_t thread;
    void *result;
    pthread_attr_init(&attributes);
    EXPECT(!stack_bytes || pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
    EXPECT(pthread_create(&thread, &attributes, run, NULL) == 0 && pthread_join(thread, &result) == 0);
    pthread_attr_destroy(&attributes);
    return result;
}

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name) \
    { #name, name }

/* Without an argument it lists the cases. The list ends with an empty one. */
static inline int run_case(const struct test_case *cases, int count, char **words) {
    for (; cases->name; cases++)
        if (count < 2) {
            puts(cases->name);
        } else if (!strcmp(cases->name, words[1])) {
            cases->run();
            return 0;
        }
    return count >= 2;
}
