/* What an actor can do. Each draw is a statement of its own, since C fixes no order among arguments. */
#include "actor.h"

enum { SKEW = 64, SUB_BUFFER_ALIGNMENT = 4096, MOST_GATED_STEPS = 3 };

struct range {
    size_t offset, bytes;
};

static struct object *any_buffer(struct actor *actor) {
    return &actor->objects[pick(actor, BUFFERS)];
}

static struct range any_range(struct actor *actor, size_t total) {
    if (one_in(actor, 3))
        return (struct range){0, total};
    size_t offset = pick(actor, total);
    return (struct range){offset, 1 + pick(actor, total - offset)};
}

/* ---- Creation and release ---- */

void create_object(struct actor *actor, size_t index) {
    static const size_t divisors[] = {1, 4, 4, 16, 16, 64, 64, 64};
    static const cl_mem_flags kinds[] = {0, CL_MEM_READ_WRITE, CL_MEM_READ_WRITE, CL_MEM_ALLOC_HOST_PTR};
    struct object *object = &actor->objects[index];
    *object = (struct object){.bytes = case_bytes / divisors[pick(actor, COUNT(divisors))]};
    cl_mem_flags asked = kinds[pick(actor, COUNT(kinds))];
    if (index == BUFFERS && has_images()) {
        object->height = object->bytes / (4 * KiB) + 1;
        object->height = object->height < 8000 ? object->height : 8000;
        object->width = 500 + pick(actor, 524);
        object->bytes = object->width * object->height * 4;
        asked = CL_MEM_READ_WRITE;
    }
    object->model = random_bytes(actor, object->bytes);
    uint8_t *initial = copy_of(object->model, object->bytes);
    bool copies = object->width || one_in(actor, 2);
    asked |= copies ? CL_MEM_COPY_HOST_PTR : 0;
    object->mem = object->width ? new_rgba_image(asked, object->width, object->height, initial)
                                : new_buffer(asked, object->bytes, copies ? initial : NULL);
    QUERY(clGetMemObjectInfo, object->mem, CL_MEM_FLAGS, cl_mem_flags, flags);
    QUERY(clGetMemObjectInfo, object->mem, CL_MEM_SIZE, size_t, size);
    fprintf(actor->transcript, "create %zu: %zu bytes, flags %#lx\n", index, size, (unsigned long)flags);
    if (copies) {
        free(memset(initial, 0, object->bytes));
        return;
    }
    struct command command = begin(actor, object, NULL);
    OK(clEnqueueWriteBuffer(command.lane->queue, object->mem, command.blocks, 0, object->bytes, initial,
                            EVENTS(command)));
    check_later(actor, &command, initial, NULL, 0);
    end(actor, &command, CL_COMMAND_WRITE_BUFFER);
}

static void destroy(struct object *object) {
    release_object(object->mem);
    forget_last(object);
    free(object->model);
}

static void replace_object(struct actor *actor) {
    size_t index = pick(actor, OBJECTS);
    destroy(&actor->objects[index]);
    create_object(actor, index);
}

static void retain_and_release(struct actor *actor) {
    cl_mem mem = actor->objects[pick(actor, OBJECTS)].mem;
    OK(clRetainMemObject(mem));
    release_object(mem);
}

/* With its work in flight, so whatever has to wait for that takes an event first. */
static void replace_queue(struct actor *actor) {
    struct lane *own = &actor->lanes[SHARED_QUEUES];
    for (size_t i = 0; i < OBJECTS; i++)
        if (actor->objects[i].lane == own)
            publish(&actor->objects[i]);
    for (size_t i = 0; i < actor->pending_count; i++)
        if (actor->pending[i].lane == own && !actor->pending[i].done)
            actor->pending[i].done = new_marker(own->queue);
    release_queue(own->queue);
    bool is_unordered = one_in(actor, 4);
    *own = new_lane(is_unordered, one_in(actor, 2));
    for (size_t i = 0; i < OBJECTS; i++)
        if (actor->objects[i].lane == own)
            enqueue_barrier(own->queue, actor->objects[i].last);
    OK(clFlush(own->queue));
}

/* ---- Transfers ---- */

/* `mem` is the object, or a sub-buffer that starts at `base`. */
static void move_range(struct actor *actor, struct object *object, cl_mem mem, size_t base, struct range range,
                       bool writes) {
    struct command command = begin(actor, object, NULL);
    size_t skew = pick(actor, SKEW);
    uint8_t *host = random_bytes(actor, range.bytes + SKEW);
    uint8_t *wanted = writes ? NULL : copy_of(host, range.bytes + SKEW);
    uint8_t *model = object->model + base + range.offset;
    memcpy(writes ? model : wanted + skew, writes ? host + skew : model, range.bytes);
    if (writes)
        OK(clEnqueueWriteBuffer(command.lane->queue, mem, command.blocks, range.offset, range.bytes, host + skew,
                                EVENTS(command)));
    else
        OK(clEnqueueReadBuffer(command.lane->queue, mem, command.blocks, range.offset, range.bytes, host + skew,
                               EVENTS(command)));
    check_later(actor, &command, host, wanted, range.bytes + SKEW);
    end(actor, &command, writes ? CL_COMMAND_WRITE_BUFFER : CL_COMMAND_READ_BUFFER);
}

static void move_linear(struct actor *actor) {
    struct object *object = any_buffer(actor);
    struct range range = any_range(actor, object->bytes);
    move_range(actor, object, object->mem, 0, range, one_in(actor, 2));
}

static void move_through_sub_buffer(struct actor *actor) {
    struct object *object = any_buffer(actor);
    size_t base = pick(actor, object->bytes) / SUB_BUFFER_ALIGNMENT * SUB_BUFFER_ALIGNMENT;
    size_t bytes = 1 + pick(actor, object->bytes - base);
    cl_mem part = new_sub_buffer(object->mem, 0, base, bytes);
    QUERY(clGetMemObjectInfo, part, CL_MEM_FLAGS, cl_mem_flags, flags);
    fprintf(actor->transcript, "  flags %#lx\n", (unsigned long)flags);
    struct range range = any_range(actor, bytes);
    move_range(actor, object, part, base, range, one_in(actor, 2));
    release_object(part);
}

struct side {
    size_t origin[3], row, slice;
};

static size_t offset_of(struct side side, size_t y, size_t z) {
    return side.origin[0] + (side.origin[1] + y) * side.row + (side.origin[2] + z) * side.slice;
}

/* Does to the model, or to a copy of the host's memory, what the command will do. Returns that copy for a read. */
static uint8_t *predict(struct object *object, struct side in_object, const uint8_t *host, size_t host_bytes,
                        struct side in_host, const size_t *region, bool writes) {
    uint8_t *wanted = writes ? NULL : copy_of(host, host_bytes);
    for (size_t z = 0; z < region[2]; z++) {
        for (size_t y = 0; y < region[1]; y++) {
            uint8_t *model = object->model + offset_of(in_object, y, z);
            size_t at = offset_of(in_host, y, z);
            memcpy(writes ? model : wanted + at, writes ? host + at : model, region[0]);
        }
    }
    return wanted;
}

static void move_rectangle(struct actor *actor) {
    struct object *object = any_buffer(actor);
    struct side inner = {.row = 1 + pick(actor, object->bytes / 8 < 5000 ? object->bytes / 8 : 5000)};
    size_t extent[3] = {inner.row, 0, 1 + pick(actor, 4)};
    extent[1] = object->bytes / inner.row / extent[2];
    inner.slice = inner.row * extent[1];
    size_t region[3];
    struct side outer;
    for (int axis = 0; axis < 3; axis++) {
        struct range range = any_range(actor, extent[axis]);
        inner.origin[axis] = range.offset;
        region[axis] = range.bytes;
        outer.origin[axis] = pick(actor, axis ? 2 : SKEW);
    }
    outer.row = region[0] + (one_in(actor, 3) ? 0 : pick(actor, 37));
    outer.slice = outer.row * (region[1] + pick(actor, 3));
    size_t bytes = offset_of(outer, region[1], region[2] - 1);

    bool writes = one_in(actor, 2);
    struct command command = begin(actor, object, NULL);
    uint8_t *host = random_bytes(actor, bytes);
    uint8_t *wanted = predict(object, inner, host, bytes, outer, region, writes);
    if (writes)
        OK(clEnqueueWriteBufferRect(command.lane->queue, object->mem, command.blocks, inner.origin, outer.origin,
                                    region, inner.row, inner.slice, outer.row, outer.slice, host, EVENTS(command)));
    else
        OK(clEnqueueReadBufferRect(command.lane->queue, object->mem, command.blocks, inner.origin, outer.origin, region,
                                   inner.row, inner.slice, outer.row, outer.slice, host, EVENTS(command)));
    check_later(actor, &command, host, wanted, bytes);
    end(actor, &command, writes ? CL_COMMAND_WRITE_BUFFER_RECT : CL_COMMAND_READ_BUFFER_RECT);
}

static void move_pixels(struct actor *actor, struct object *image, struct range across, struct range down,
                        bool writes) {
    const size_t origin[3] = {across.offset, down.offset, 0};
    const size_t region[3] = {across.bytes, down.bytes, 1};
    size_t spare = one_in(actor, 2) ? 4 * pick(actor, 9) : 0;
    struct side inner = {{across.offset * 4, down.offset, 0}, image->width * 4, 0};
    struct side outer = {{pick(actor, SKEW), 0, 0}, across.bytes * 4 + spare, 0};
    size_t bytes = offset_of(outer, down.bytes, 0);
    size_t pitch = spare ? outer.row : 0;

    struct command command = begin(actor, image, NULL);
    uint8_t *host = random_bytes(actor, bytes);
    uint8_t *wanted = predict(image, inner, host, bytes, outer, (size_t[]){across.bytes * 4, down.bytes, 1}, writes);
    if (writes)
        OK(clEnqueueWriteImage(command.lane->queue, image->mem, command.blocks, origin, region, pitch, 0,
                               host + outer.origin[0], EVENTS(command)));
    else
        OK(clEnqueueReadImage(command.lane->queue, image->mem, command.blocks, origin, region, pitch, 0,
                              host + outer.origin[0], EVENTS(command)));
    check_later(actor, &command, host, wanted, bytes);
    end(actor, &command, writes ? CL_COMMAND_WRITE_IMAGE : CL_COMMAND_READ_IMAGE);
}

static void move_image(struct actor *actor) {
    struct object *image = &actor->objects[BUFFERS];
    if (!image->width)
        return;
    struct range across = any_range(actor, image->width);
    struct range down = any_range(actor, image->height);
    move_pixels(actor, image, across, down, one_in(actor, 2));
}

void read_and_destroy(struct actor *actor, struct object *object) {
    if (object->width)
        move_pixels(actor, object, (struct range){0, object->width}, (struct range){0, object->height}, false);
    else
        move_range(actor, object, object->mem, 0, (struct range){0, object->bytes}, false);
    destroy(object);
    settle_oldest(actor);
}

static struct object *any_other_buffer(struct actor *actor, const struct object *first) {
    size_t index = (size_t)(first - actor->objects) + 1 + pick(actor, BUFFERS - 1);
    return &actor->objects[index % BUFFERS];
}

static size_t common_bytes(const struct object *first, const struct object *second) {
    return first->bytes < second->bytes ? first->bytes : second->bytes;
}

/* The write's source is empty when it is enqueued. It follows the read by naming the same object. */
static void relay_through_host(struct actor *actor) {
    struct object *from = any_buffer(actor);
    struct object *to = any_other_buffer(actor, from);
    size_t bytes = common_bytes(from, to);
    uint8_t *host = random_bytes(actor, bytes);
    struct command command = begin(actor, from, NULL);
    OK(clEnqueueReadBuffer(command.lane->queue, from->mem, CL_FALSE, 0, bytes, host, EVENTS(command)));
    end(actor, &command, CL_COMMAND_READ_BUFFER);
    command = begin(actor, from, to);
    OK(clEnqueueWriteBuffer(command.lane->queue, to->mem, command.blocks, 0, bytes, host, EVENTS(command)));
    memcpy(to->model, from->model, bytes);
    check_later(actor, &command, host, NULL, 0);
    end(actor, &command, CL_COMMAND_WRITE_BUFFER);
}

static void map_and_change(struct actor *actor) {
    const cl_map_flags kinds[] = {CL_MAP_READ, CL_MAP_READ | CL_MAP_WRITE,
                                  is_opencl_11() ? CL_MAP_WRITE : CL_MAP_WRITE_INVALIDATE_REGION};
    struct object *object = any_buffer(actor);
    struct range range = any_range(actor, object->bytes);
    cl_map_flags flags = kinds[pick(actor, COUNT(kinds))];
    struct command command = begin(actor, object, NULL);
    command.wants_event |= !command.blocks;
    cl_int code;
    uint8_t *mapped = clEnqueueMapBuffer(command.lane->queue, object->mem, command.blocks, flags, range.offset,
                                         range.bytes, EVENTS(command), &code);
    OK(code);
    if (!command.blocks)
        OK(clWaitForEvents(1, &command.done));
    end(actor, &command, CL_COMMAND_MAP_BUFFER);
    if (flags & CL_MAP_READ)
        verify(actor, mapped, object->model + range.offset, range.bytes);
    if (flags != CL_MAP_READ) {
        uint8_t *fresh = random_bytes(actor, range.bytes);
        memcpy(mapped, fresh, range.bytes);
        memcpy(object->model + range.offset, fresh, range.bytes);
        free(fresh);
    }
    command = begin(actor, object, NULL);
    OK(clEnqueueUnmapMemObject(command.lane->queue, object->mem, mapped, EVENTS(command)));
    end(actor, &command, CL_COMMAND_UNMAP_MEM_OBJECT);
}

/* ---- Work on the device, and mistakes ---- */

static void run_kernel(struct actor *actor) {
    struct object *in = any_buffer(actor);
    struct object *out = any_buffer(actor);
    size_t bytes = common_bytes(in, out);
    struct command command = begin(actor, in, in == out ? NULL : out);
    launch_after(command.lane->queue, in->mem, out->mem, bytes, EVENTS(command));
    for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, in->model + at, sizeof word);
        word++;
        memcpy(out->model + at, &word, sizeof word);
    }
    end(actor, &command, CL_COMMAND_NDRANGE_KERNEL);
}

static void copy_on_device(struct actor *actor) {
    struct object *from = any_buffer(actor);
    struct object *to = any_other_buffer(actor, from);
    struct range range = any_range(actor, common_bytes(from, to));
    struct command command = begin(actor, from, to);
    OK(clEnqueueCopyBuffer(command.lane->queue, from->mem, to->mem, 0, range.offset, range.bytes, EVENTS(command)));
    memcpy(to->model + range.offset, from->model, range.bytes);
    end(actor, &command, CL_COMMAND_COPY_BUFFER);
}

static void make_invalid_call(struct actor *actor) {
    struct object *object = any_buffer(actor);
    cl_command_queue on = actor->lanes[pick(actor, QUEUES)].queue;
    cl_bool blocks = !actor->gate && one_in(actor, 2);
    size_t mistake = pick(actor, 3);
    size_t offset = mistake == 0;
    uint8_t *host = mistake == 1 ? NULL : random_bytes(actor, object->bytes);
    cl_uint wait_count = mistake == 2;
    cl_int code =
        one_in(actor, 2)
            ? clEnqueueWriteBuffer(on, object->mem, blocks, offset, object->bytes, host, wait_count, NULL, NULL)
            : clEnqueueReadBuffer(on, object->mem, blocks, offset, object->bytes, host, wait_count, NULL, NULL);
    EXPECT(code != CL_SUCCESS);
    fprintf(actor->transcript, "  refused with %d\n", code);
    free(host);
}

/* ---- The choice ---- */

static void enqueue_behind_gate(struct actor *actor);

#define STEP(function, weight, may_be_gated) \
    { #function, function, weight, may_be_gated }

static const struct step {
    const char *name;
    void (*run)(struct actor *actor);
    size_t weight;
    bool may_be_gated;
} steps[] = {
    STEP(move_linear, 6, true),          STEP(move_rectangle, 4, true),
    STEP(move_image, 3, true),           STEP(relay_through_host, 1, true),
    STEP(run_kernel, 4, true),           STEP(copy_on_device, 1, true),
    STEP(make_invalid_call, 1, true),    STEP(move_through_sub_buffer, 2, false),
    STEP(map_and_change, 2, false),      STEP(replace_object, 5, false),
    STEP(retain_and_release, 1, false),  STEP(replace_queue, 1, false),
    STEP(enqueue_behind_gate, 1, false), STEP(settle_oldest, 2, false),
};

static void run_any_step(struct actor *actor) {
    enum { HEAVIEST = 6 };
    const struct step *step;
    do
        step = &steps[pick(actor, COUNT(steps))];
    while (pick(actor, HEAVIEST) >= step->weight || (actor->gate && !step->may_be_gated));
    /* NVIDIA's driver fails relay_through_host by itself. */
    const char *left_out = getenv("RANDOM_WITHOUT");
    if (left_out && strstr(left_out, step->name))
        return;
    fprintf(actor->transcript, "%s\n", step->name);
    step->run(actor);
}

static void enqueue_behind_gate(struct actor *actor) {
    close_gate(actor);
    for (size_t left = 1 + pick(actor, MOST_GATED_STEPS); left; left--)
        run_any_step(actor);
    open_gate(actor);
}

void take_step(struct actor *actor) {
    while (actor->pending_count + MOST_GATED_STEPS > MOST_PENDING)
        settle_oldest(actor);
    run_any_step(actor);
}
