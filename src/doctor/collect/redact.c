#include "doctor/collect/redact.h"

#include <stdlib.h>

/* ---- Arguments ---- */

struct kernel {
    uint8_t qualifiers[FY_MOST_ARGUMENTS];
};

static void note_kernel(struct fy_redactor *redactor, const struct fy_kernel_record *record) {
    struct kernel *kernel = fy_table_ensure(&redactor->kernels, record->kernel, sizeof *kernel, SIZE_MAX);
    for (size_t i = 0; i < FY_MOST_ARGUMENTS; i++)
        kernel->qualifiers[i] = (uint8_t)record->qualifiers[i];
}

/* The recorder cannot tell a handle from a scalar of its size. The argument's qualifiers can. Without
 * them, or if the driver refused it, a value is kept only if the trace has it as a memory object anyway. */
static bool is_handle(const struct fy_redactor *redactor, const struct fy_argument_record *record) {
    const struct kernel *kernel = fy_table_get(&redactor->kernels, record->kernel);
    if (!kernel || record->index >= FY_MOST_ARGUMENTS)
        return false;
    unsigned qualifiers = kernel->qualifiers[record->index];
    if (qualifiers & FY_IS_DESCRIBED && !record->call.error)
        return qualifiers & (FY_IS_POINTER | FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE);
    return fy_table_get(&redactor->memories, record->value);
}

/* ---- Contents: whoever has a hash can try guesses against it, and the rules only compare them ---- */

static bool number_content(struct fy_redactor *redactor, uint64_t *hash) {
    if (!*hash)
        return false;
    uintptr_t serial = (uintptr_t)fy_table_get(&redactor->contents, *hash);
    if (!serial) {
        serial = (uintptr_t)++redactor->serial;
        fy_table_put(&redactor->contents, *hash, (void *)serial); /* NOLINT(performance-no-int-to-ptr) */
    }
    *hash = serial;
    return true;
}

static bool number_digest(struct fy_redactor *redactor, uint64_t *hash, uint64_t *sample) {
    bool has_hash = number_content(redactor, hash);
    return number_content(redactor, sample) || has_hash;
}

struct content {
    uint64_t hash, serial;
};

static struct content *latest_at(struct fy_redactor *redactor, uint64_t key) {
    return fy_table_ensure(&redactor->small_writes, key, sizeof(struct content), SIZE_MAX);
}

/* One number for each value would be a substitution cipher of a text that is sent a character at a time. The rules
 * need only know whether a write repeats the last one from its source, or the last one to its destination. */
static void number_small_write(struct fy_redactor *redactor, struct fy_command_record *write) {
    const struct fy_place *place = &write->place;
    uint64_t start = fy_mix(fy_mix(place->start[0], place->start[1]), place->start[2]);
    struct content *source = latest_at(redactor, fy_mix(write->host, write->bytes));
    struct content *destination = latest_at(redactor, fy_mix(fy_mix(place->memory, start), write->bytes));
    uint64_t serial = source->hash == write->hash        ? source->serial
                      : destination->hash == write->hash ? destination->serial
                                                         : ++redactor->serial;
    *source = *destination = (struct content){write->hash, serial};
    write->hash = serial;
}

/* An object may be as small, and a view is only compared with that object's last. */
static void number_view(struct fy_redactor *redactor, struct fy_host_view_record *view) {
    uint64_t *values[] = {&view->hash, &view->sample};
    for (size_t i = 0; i < FY_COUNT(values); i++) {
        if (!*values[i])
            continue;
        struct content *latest = latest_at(redactor, fy_mix(i, view->memory));
        if (latest->hash != *values[i])
            *latest = (struct content){*values[i], ++redactor->serial};
        *values[i] = latest->serial;
    }
}

bool fy_redact(struct fy_redactor *redactor, struct fy_record *record) {
    switch (record->kind) {
    case FY_RECORD_PROCESS:
        fy_redactor_clear(redactor);
        return false;
    case FY_RECORD_KERNEL:
        if (record->kernel.kernel)
            note_kernel(redactor, &record->kernel);
        return false;
    case FY_RECORD_ARGUMENT:
        if (record->argument.form != FY_ARGUMENT_VALUE || !record->argument.value ||
            is_handle(redactor, &record->argument))
            return false;
        record->argument.value = 0;
        return true;
    case FY_RECORD_MEMORY:
        if (record->memory.memory)
            fy_table_put(&redactor->memories, record->memory.memory, redactor);
        return number_digest(redactor, &record->memory.hash, &record->memory.sample);
    case FY_RECORD_PROGRAM:
        return number_content(redactor, &record->program.hash);
    case FY_RECORD_BUILD:
        return number_content(redactor, &record->build.hash);
    case FY_RECORD_CONTENT:
    case FY_RECORD_REPLACED:
        return number_digest(redactor, &record->content.hash, &record->content.sample);
    case FY_RECORD_HOST_VIEW:
        number_view(redactor, &record->host_view);
        return true;
    case FY_RECORD_COMMAND:
        if (record->command.operation != FY_OP_READ && record->command.operation != FY_OP_WRITE)
            return false;
        if (!record->command.hash || record->command.bytes >= FY_SMALLEST_HASHED_BYTES)
            return number_digest(redactor, &record->command.hash, &record->command.sample);
        number_small_write(redactor, &record->command);
        return true;
    default:
        return false;
    }
}

void fy_redactor_clear(struct fy_redactor *redactor) {
    fy_table_clear(&redactor->kernels, free);
    fy_table_clear(&redactor->memories, NULL);
    fy_table_clear(&redactor->contents, NULL);
    fy_table_clear(&redactor->small_writes, free);
}
