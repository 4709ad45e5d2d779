/* random_program SEED [COUNT]: runs COUNT random programs, from that seed on. Each checks its bytes against a model,
 * and prints a transcript that depends only on the seed, the size and the driver. */
#include "actor.h"

#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

enum { MOST_ACTORS = 3, STEPS = 60, CALLBACK_SECONDS = 10 };

static void wait_for_callbacks(struct actor *actor) {
    for (double deadline = now() + CALLBACK_SECONDS; actor->callbacks_run < actor->callbacks_set && now() < deadline;)
        usleep(100);
    EXPECT(actor->callbacks_run == actor->callbacks_set);
    fprintf(actor->transcript, "%d callbacks\n", actor->callbacks_set);
}

static void *act(void *argument) {
    struct actor *actor = argument;
    actor->lanes[SHARED_QUEUES] = new_lane(false, false);
    for (size_t i = 0; i < OBJECTS; i++)
        create_object(actor, i);
    for (int step = 0; step < STEPS; step++)
        take_step(actor);
    settle_oldest(actor);
    for (size_t i = 0; i < OBJECTS; i++)
        read_and_destroy(actor, &actor->objects[i]);
    while (actor->pending_count)
        settle_oldest(actor);
    for (size_t i = 0; i < QUEUES; i++)
        OK(clFinish(actor->lanes[i].queue));
    wait_for_callbacks(actor);
    release_queue(actor->lanes[SHARED_QUEUES].queue);
    return NULL;
}

static void run_seed(uint64_t seed) {
    const struct lane shared[SHARED_QUEUES] = {new_lane(false, false), new_lane(false, true), new_lane(true, seed % 2)};
    size_t count = 1 + seed % MOST_ACTORS;
    struct actor actors[MOST_ACTORS] = {0};
    pthread_t threads[MOST_ACTORS];
    char *texts[MOST_ACTORS];
    size_t lengths[MOST_ACTORS];
    for (size_t i = 0; i < count; i++) {
        actors[i].state = seed * MOST_ACTORS + i;
        actors[i].transcript = open_memstream(&texts[i], &lengths[i]);
        EXPECT(actors[i].transcript);
        memcpy(actors[i].lanes, shared, sizeof shared);
        EXPECT(pthread_create(&threads[i], NULL, act, &actors[i]) == 0);
    }
    for (size_t i = 0; i < count; i++) {
        EXPECT(pthread_join(threads[i], NULL) == 0);
        EXPECT(fclose(actors[i].transcript) == 0);
        printf("seed %" PRIu64 ", thread %zu\n%s", seed, i, texts[i]);
        free(texts[i]);
    }
    for (size_t i = 0; i < SHARED_QUEUES; i++)
        OK(clReleaseCommandQueue(shared[i].queue));
}

static bool parse(const char *text, uint64_t *number) {
    char *rest;
    *number = strtoull(text, &rest, 10);
    return *text >= '0' && *text <= '9' && !*rest;
}

int main(int argc, char **argv) {
    static char name[32];
    uint64_t first;
    uint64_t count = 1;
    if (argc < 2 || argc > 3 || !parse(argv[1], &first) || (argc == 3 && !parse(argv[2], &count))) {
        fputs("usage: random_program SEED [COUNT]\n", stderr);
        return 2;
    }
    choose_size(3 * MiB, 64 * KiB);
    open_device();
    case_name = name;
    for (uint64_t i = 0; i < count; i++) {
        snprintf(name, sizeof name, "seed %" PRIu64, first + i);
        run_seed(first + i);
    }
    close_device();
    return 0;
}
