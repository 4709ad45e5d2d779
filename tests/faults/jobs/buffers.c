/* Jobs on buffers. A failed hand-over loses nothing, so each is simply asked for again. */
#include "job.h"

#include <sys/mman.h>
#include <unistd.h>

static ferry_status new_buffer(struct job *job, size_t index, size_t bytes, void *memory) {
    const char *strategy = any_strategy(job);
    uint32_t use = (uint32_t)below(job, FERRY_USE_RESIDENT + 1);
    return ferry_buffer_create(job->dev,
                               ferry_buffer_params(.bytes = bytes, .adopt = memory, .strategy = strategy, .use = use),
                               &job->things.buffers[index], &err);
}

static ferry_status fill(ferry_buffer *buf, const uint8_t *noise, size_t bytes) {
    void *pointer;
    FY_TRY(ferry_buffer_host(buf, FERRY_OVERWRITE, &pointer, &err));
    memcpy(pointer, noise, bytes);
    return FERRY_OK;
}

static ferry_status change_on_device(struct job *job, ferry_buffer *buf, size_t bytes) {
    cl_mem mem;
    FY_TRY(ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err));
    add_one(job, mem, 0, mem, 0, bytes);
    return FERRY_OK;
}

static ferry_status check_on_host(ferry_buffer *buf, ferry_access access, const uint8_t *expected, size_t bytes) {
    void *contents;
    FY_TRY(ferry_buffer_host(buf, access, &contents, &err));
    SAME(contents, expected, bytes);
    return FERRY_OK;
}

/* After a failure the buffer still has its own contents. */
static ferry_status leave_own_memory(ferry_buffer *buf, void *memory, const uint8_t *own, size_t bytes) {
    ferry_status status = ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = memory), &err);
    if (status == FERRY_OK)
        return status;
    void *contents;
    ferry_error cause;
    if (ferry_buffer_host(buf, FERRY_READ, &contents, &cause) == FERRY_OK)
        SAME(contents, own, bytes);
    else
        REQUIRE(cause.status != FERRY_INVALID, "a failed rebind has lost the contents: %s", cause.text);
    return status;
}

void hand_over(struct job *job) {
    size_t bytes = any_size(job);
    const uint8_t *noise = any_noise(job);
    STEP(new_buffer(job, 0, bytes, NULL));
    ferry_buffer *buf = job->things.buffers[0];
    STEP(fill(buf, noise, bytes));
    STEP(change_on_device(job, buf, bytes));
    STEP(check_on_host(buf, below(job, 2) ? FERRY_READ : FERRY_READ_WRITE, plus(noise, 1), bytes));

    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    STEP(ferry_buffer_query(buf, &info, &err));
    REQUIRE(info.bytes == bytes && *info.reason, "the buffer describes itself wrongly");
    if (below(job, 2)) {
        uint8_t *memory;
        STEP(new_array(job, bytes, noise, &memory));
        STEP(leave_own_memory(buf, memory, plus(noise, 1), bytes));
        STEP(check_on_host(buf, FERRY_READ, noise, bytes));
    }
    /* It ends with the kernel still running. */
    if (below(job, 2))
        STEP(change_on_device(job, buf, bytes));
}

static ferry_status hand_over_items(struct job *job, const struct ferry_turn *items, size_t count) {
    ferry_ticket *ticket = NULL;
    FY_TRY(ferry_handover(ferry_handover_params(.items = items, .count = count, .stride = sizeof *items,
                                                .ticket = below(job, 2) ? &ticket : NULL),
                          &err));
    return ferry_ticket_wait(&ticket, &err);
}

void hand_over_batch(struct job *job) {
    enum { COUNT = 2 };
    const uint8_t *noise[COUNT];
    size_t bytes[COUNT];
    void *pointers[COUNT];
    cl_mem mems[COUNT];
    struct ferry_turn there[COUNT];
    struct ferry_turn back[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        bytes[i] = any_size(job);
        noise[i] = any_noise(job);
        STEP(new_buffer(job, i, bytes[i], NULL));
        ferry_buffer *buf = job->things.buffers[i];
        STEP(fill(buf, noise[i], bytes[i]));
        there[i] = (struct ferry_turn){buf, FERRY_DEVICE, FERRY_READ_WRITE, .mem = &mems[i]};
        back[i] =
            (struct ferry_turn){buf, FERRY_HOST, FERRY_READ, .offset = below(job, bytes[i]), .pointer = &pointers[i]};
    }
    STEP(hand_over_items(job, there, COUNT));
    for (size_t i = 0; i < COUNT; i++)
        add_one(job, mems[i], 0, mems[i], 0, bytes[i]);
    STEP(hand_over_items(job, back, COUNT));
    for (size_t i = 0; i < COUNT; i++)
        SAME(pointers[i], plus(noise[i], 1) + back[i].offset, bytes[i] - back[i].offset);
    STEP(check_on_host(job->things.buffers[0], FERRY_READ, plus(noise[0], 1), bytes[0]));
}

void adopt(struct job *job) {
    size_t bytes[2] = {any_size(job)};
    bytes[1] = below(job, 2) ? bytes[0] : any_size(job);
    const uint8_t *noise[2];
    uint8_t *memory[2];
    for (size_t i = 0; i < 2; i++) {
        noise[i] = any_noise(job);
        STEP(new_array(job, bytes[i], noise[i], &memory[i]));
    }
    STEP(new_buffer(job, 0, bytes[0], memory[0]));
    ferry_buffer *buf = job->things.buffers[0];

    /* Three trips get the memory pinned where that pays. */
    size_t trips = below(job, 2) ? 1 : 3;
    for (size_t trip = 0; trip < trips; trip++) {
        if (trip)
            STEP(check_on_host(buf, FERRY_READ_WRITE, plus(noise[0], trip), bytes[0]));
        STEP(change_on_device(job, buf, bytes[0]));
    }
    STEP(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = memory[1], .bytes = bytes[1]), &err));
    SAME(memory[0], plus(noise[0], trips), bytes[0]);
    STEP(change_on_device(job, buf, bytes[1]));
    STEP(ferry_buffer_detach(buf, &err));
    SAME(memory[1], plus(noise[1], 1), bytes[1]);
}

/* A memfd stands in for the dma-buf. */
void use_dma_buf(struct job *job) {
    size_t bytes = any_size(job);
    const uint8_t *noise = any_noise(job);
    uint8_t *result;
    STEP(new_array(job, bytes, NULL, &result));
    int file = job->things.descriptor = memfd_create("dma-buf", MFD_CLOEXEC);
    REQUIRE(write(file, noise, bytes) == (ssize_t)bytes, "cannot fill a memfd: %m");
    STEP(ferry_buffer_create(job->dev, ferry_buffer_params(.bytes = bytes, .dma_buf = &file), job->things.buffers,
                             &err));
    ferry_buffer *buf = job->things.buffers[0];
    STEP(change_on_device(job, buf, bytes));
    STEP(check_on_host(buf, FERRY_READ, plus(noise, 1), bytes));
    STEP(change_on_device(job, buf, bytes));
    STEP(ferry_buffer_external(buf, FERRY_READ, &err));
    REQUIRE(pread(file, result, bytes, 0) == (ssize_t)bytes, "cannot read a memfd: %m");
    SAME(result, plus(noise, 2), bytes);
}

/* A picture that fails is gone, and the next one shows the step that has been reached by then. */
static ferry_status take_and_view(struct job *job, struct ferry_field *field, const uint8_t *noise, size_t bytes,
                                  size_t *step) {
    ferry_snapshot *snapshot = job->things.snapshot;
    FY_TRY(ferry_snapshot_take(snapshot, ferry_snapshot_params(.buffers = &field->current, .count = 1, .step = *step),
                               &err));
    ferry_error cause;
    if (*step < MOST_ADDED &&
        ferry_swap(ferry_swap_params(.items = field, .count = 1, .stride = sizeof *field), &cause) == FERRY_OK) {
        add_one(job, field->in, 0, field->out, 0, bytes);
        ++*step;
    } else {
        REQUIRE(*step == MOST_ADDED || job->may_retry, "%s", cause.text);
    }
    const struct ferry_picture *picture;
    FY_TRY(ferry_snapshot_view(snapshot, 0, &picture, &err));
    SAME(picture->data[0], plus(noise, picture->step), bytes);
    ferry_snapshot_release(snapshot);
    return FERRY_OK;
}

void simulate(struct job *job) {
    size_t bytes = any_size(job);
    const uint8_t *noise = any_noise(job);
    STEP(new_buffer(job, 0, bytes, NULL));
    STEP(new_buffer(job, 1, bytes, NULL));
    STEP(ferry_snapshot_create(job->dev, &job->things.snapshot, &err));
    struct ferry_field fields[] = {{.current = job->things.buffers[0], .spare = job->things.buffers[1]}};
    STEP(fill(fields->current, noise, bytes));
    STEP(ferry_swap(ferry_swap_params(FERRY_ITEMS(fields)), &err));
    add_one(job, fields->in, 0, fields->out, 0, bytes);

    size_t step = 1;
    for (int pictures = 0; pictures < 2; pictures++)
        STEP(take_and_view(job, fields, noise, bytes, &step));
    ferry_snapshot_end(job->things.snapshot);
    STEP(check_on_host(fields->current, FERRY_READ, plus(noise, step), bytes));
}
