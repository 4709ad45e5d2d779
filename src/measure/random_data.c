#include "measure/random_data.h"

#include <string.h>

/* Sixteen xorshift generators side by side, so that making and checking the data runs near the speed of memory. */
typedef uint32_t lanes __attribute__((vector_size(16)));
enum { VECTORS = 4, LANES = 4 };

struct generator {
    lanes state[VECTORS];
};

static struct generator start(uint32_t seed) {
    struct generator generator;
    for (uint32_t i = 0; i < VECTORS * LANES; i++)
        generator.state[i / LANES][i % LANES] = (seed * VECTORS * LANES + i + 1) * 2654435761U;
    return generator;
}

static inline lanes step(lanes value) {
    value ^= value << 13;
    value ^= value >> 17;
    return value ^ value << 5;
}

void fy_random_data_fill(void *memory, size_t bytes, uint32_t seed) {
    struct generator generator = start(seed);
    for (size_t at = 0; at < bytes; at += sizeof generator) {
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTORS; i++) {
            generator.state[i] = step(generator.state[i]);
            memcpy((char *)memory + at + i * sizeof(lanes), &generator.state[i], sizeof(lanes));
        }
    }
}

ferry_status fy_random_data_check(const void *memory, size_t bytes, uint32_t seed, uint32_t added, const char *what,
                                  ferry_error *err) {
    struct generator generator = start(seed);
    lanes wrong = {0};
    for (size_t at = 0; at < bytes; at += sizeof generator) {
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTORS; i++) {
            lanes found;
            memcpy(&found, (const char *)memory + at + i * sizeof found, sizeof found);
            generator.state[i] = step(generator.state[i]);
            wrong |= found ^ (generator.state[i] + added);
        }
    }
    if (wrong[0] | wrong[1] | wrong[2] | wrong[3])
        return fy_fail(err, FERRY_FAILED, "%s returned wrong data at a size of %zu bytes", what, bytes);
    return FERRY_OK;
}
