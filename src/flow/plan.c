/* Reads a flow's params, and refuses what cannot work. */
#include "flow/plan.h"

#include "base/params.h"
#include "base/text.h"
#include "buffer/buffer.h"
#include "transfer/span.h"

#include <stdio.h>
#include <string.h>

/* These keep every sum and product of rows within 64 bits. */
#define MOST_ROWS ((uint64_t)1 << 40)
enum { MOST_HALO = 1 << 16, MOST_RATIO = 1 << 10, MOST_GRANULE = 1 << 16 };

static void set_label(char label[FY_LABEL_BYTES], const char *kind, size_t index, const char *name) {
    /* Formatting would show in the time of a small call, so the usual case does without. */
    if (name) {
        snprintf(label, FY_LABEL_BYTES, "%.5s %u (\"%.30s\")", kind, (unsigned)(index % 100), name);
        return;
    }
    char *end = stpcpy(stpcpy(label, kind), " ");
    if (index >= 10)
        *end++ = (char)('0' + index / 10);
    *end++ = (char)('0' + index % 10);
    *end = '\0';
}

#define REFUSE(part, format, ...) fy_fail(err, FERRY_INVALID, "%s " format, (part)->label, ##__VA_ARGS__)

ferry_status fy_check_buffer_size(const struct fy_array *array, ferry_error *err) {
    if (array->buffer && array->extent > array->buffer->request.bytes)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%s spans %zu bytes, but its buffer has %zu", array->label,
                       array->extent, array->buffer->request.bytes);
    return FERRY_OK;
}

ferry_status fy_check_outputs(const struct fy_plan *plan, ferry_error *err) {
    for (const struct fy_array *array = plan->arrays; array < plan->arrays + plan->array_count; array++)
        if (array->data && fy_is_stored(array))
            FY_TRY(fy_check_writable(array->data, array->extent, err));
    return FERRY_OK;
}

static bool has_device(const struct fy_plan *plan, const ferry_device *dev) {
    for (size_t d = 0; d < plan->device_count; d++)
        if (plan->devices[d] == dev)
            return true;
    return false;
}

static ferry_status measure_array(const struct fy_plan *plan, struct fy_array *array, ferry_error *err) {
    uint64_t rows = fy_array_rows(array, (struct fy_rows){0, plan->rows}).end;
    uintptr_t end;
    array->rows = array->image.height = (size_t)rows;
    if (__builtin_mul_overflow(rows - 1, array->pitch, &array->extent) ||
        __builtin_add_overflow(array->extent, array->row_bytes, &array->extent) ||
        __builtin_add_overflow((uintptr_t)array->data, array->extent, &end))
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%s overflows the address space", array->label);
    if (array->data)
        FY_TRY(fy_prefixed(array->label, fy_heap_check_bounds(array->data, array->extent, err), err));
    if (array->buffer && !has_device(plan, array->buffer->dev))
        return REFUSE(array, "is a buffer of another device");
    return fy_check_buffer_size(array, err);
}

static ferry_status read_image(const struct ferry_array *given, struct fy_array *array, ferry_error *err) {
    const ferry_buffer *buffer = array->buffer;
    if (given->image)
        FY_TRY(fy_prefixed(array->label, fy_image_set_format(&array->image, given->image, err), err));
    if (buffer && given->image && !fy_have_one_format(&array->image, &buffer->request.image))
        return REFUSE(array, "has an image format that its buffer does not have");
    if (buffer && fy_is_image(&buffer->request.image)) {
        array->image = buffer->request.image;
        if (!fy_is_banded(array) && array->image.height > 1)
            return REFUSE(array, "is used whole, so it is one row, but its buffer is an image of %zu",
                          array->image.height);
        if (array->row_bytes != buffer->rows.bytes || (given->pitch && given->pitch != buffer->rows.pitch))
            return REFUSE(array, "must have the rows of its buffer's image: %zu bytes, with a pitch of %zu",
                          buffer->rows.bytes, buffer->rows.pitch);
        array->pitch = buffer->rows.pitch;
    }
    if (!fy_is_image(&array->image))
        return FERRY_OK;
    if (array->row_bytes % array->image.pixel_bytes)
        return REFUSE(array, "has rows of %zu bytes, which are not whole pixels of %zu", array->row_bytes,
                      array->image.pixel_bytes);
    array->image.width = array->row_bytes / array->image.pixel_bytes;
    return FERRY_OK;
}

static ferry_status read_array(const struct ferry_array *given, size_t index, struct fy_array *array,
                               ferry_error *err) {
    *array = (struct fy_array){
        .data = (char *)given->data,
        .buffer = given->buffer,
        .role = (enum ferry_role)given->role,
        .row_bytes = given->row_bytes,
        .pitch = given->pitch ? given->pitch : given->row_bytes,
        .halo = given->halo,
        .multiply = fy_max(given->multiply, 1),
        .divide = fy_max(given->divide, 1),
        .type_bytes = given->type_bytes ? given->type_bytes : FY_WIDEST_TYPE_BYTES,
        .is_for_kernels_only = given->flags & FERRY_KERNELS_ONLY,
    };
    set_label(array->label, "array", index, given->name);
    bool has_memory = array->data || array->buffer;
    if (given->role < FERRY_IN || given->role > FERRY_SCRATCH)
        return REFUSE(array, "has no known role");
    FY_TRY(fy_prefixed(array->label, fy_flags_check(given->flags, FERRY_KERNELS_ONLY, 0, err), err));
    if (!array->row_bytes)
        return REFUSE(array, "has rows of 0 bytes");
    if (array->pitch < array->row_bytes)
        return REFUSE(array, "has a pitch of %zu, less than a row's %zu bytes", array->pitch, array->row_bytes);
    if (array->data && array->buffer)
        return REFUSE(array, "has both data and a buffer");
    if (array->role == FERRY_SCRATCH && has_memory)
        return REFUSE(array, "is scratch, which has no memory of the caller's");
    if (!fy_is_banded(array) && !has_memory)
        return REFUSE(array, "has neither data nor a buffer");
    if (!fy_is_banded(array) && (array->halo || array->multiply > 1 || array->divide > 1))
        return REFUSE(array, "is used whole, so it has no halo and no row ratio");
    if (array->halo > MOST_HALO || array->multiply > MOST_RATIO || array->divide > MOST_RATIO)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%s passes the limit of %d on a halo, or of %d in a row ratio",
                       array->label, MOST_HALO, MOST_RATIO);
    if (!fy_is_power_of_two(array->type_bytes) || array->type_bytes > FY_WIDEST_TYPE_BYTES)
        return REFUSE(array, "has a type_bytes that is no power of two up to %zu", FY_WIDEST_TYPE_BYTES);
    return read_image(given, array, err);
}

/* NULL where the caller cannot know it. */
static const char *address_of(const struct fy_array *array) {
    return array->buffer ? array->buffer->request.adopt : array->data;
}

/* Rectangles of one image lie within each other's extent without sharing a byte. */
static bool share_a_byte(const struct fy_array *a, const struct fy_array *b) {
    if (a->pitch != b->pitch || a->buffer || b->buffer)
        return true;
    const struct fy_array *low = address_of(a) <= address_of(b) ? a : b;
    const struct fy_array *high = low == a ? b : a;
    size_t column = (size_t)(address_of(high) - address_of(low)) % low->pitch;
    return column < low->row_bytes || column + high->row_bytes > low->pitch;
}

static ferry_status check_overlap(struct fy_array *a, struct fy_array *b, ferry_error *err) {
    bool overlaps = fy_overlaps(address_of(a), a->extent, address_of(b), b->extent);
    a->overlaps_another |= overlaps;
    b->overlaps_another |= overlaps;
    bool is_written = fy_is_stored(a) || fy_is_stored(b);
    bool is_same_buffer = a->buffer && a->buffer == b->buffer;
    if (is_same_buffer && !is_written)
        return REFUSE(a, "is the same buffer as %s; give it once, or give its host side as .data", b->label);
    if (is_same_buffer || (overlaps && is_written && share_a_byte(a, b)))
        return REFUSE(a, "overlaps %s; to work in place, give one array as FERRY_IN_OUT", b->label);
    return FERRY_OK;
}

static size_t common_multiple(size_t a, size_t b) {
    size_t multiple = a;
    while (multiple % b)
        multiple += a;
    return multiple;
}

static ferry_status read_arrays(const struct ferry_pipeline_params *params, struct fy_plan *plan, ferry_error *err) {
    if (!params->arrays || !params->array_count || params->array_count > FY_MOST_ARRAYS)
        return fy_fail(err, fy_count_status(params->array_count, FY_MOST_ARRAYS), "a flow has from 1 to %d arrays",
                       FY_MOST_ARRAYS);
    plan->array_count = params->array_count;
    plan->granule = 1;
    plan->accumulators = 0;
    const struct fy_array *with_memory = NULL;
    const struct fy_array *without = NULL;
    for (size_t i = 0; i < plan->array_count; i++) {
        struct ferry_array given;
        struct fy_array *array = &plan->arrays[i];
        FY_TRY(fy_struct_read(FY_LAYOUT(ferry_array, flags), (const char *)params->arrays + i * params->array_stride,
                              params->array_stride, &given, err));
        FY_TRY(read_array(&given, i, array, err));
        FY_TRY(measure_array(plan, array, err));
        for (size_t earlier = 0; earlier < i; earlier++)
            FY_TRY(check_overlap(array, &plan->arrays[earlier], err));
        plan->accumulators |= array->role == FERRY_ACCUMULATOR ? FERRY_BIT(i) : 0;
        plan->granule = common_multiple(plan->granule, array->divide);
        if (plan->granule > MOST_GRANULE)
            return REFUSE(array, "has a row ratio that would need bands of more than %d rows", MOST_GRANULE);
        if (fy_is_banded(array) && array->role != FERRY_SCRATCH)
            *(array->data || array->buffer ? &with_memory : &without) = array;
    }
    if (with_memory && without)
        return REFUSE(without, "has neither data nor a buffer");
    plan->is_stream = without;
    return FERRY_OK;
}

static ferry_status read_stage(const struct ferry_stage *given, size_t index, struct fy_plan *plan, ferry_error *err) {
    struct fy_stage *stage = &plan->stages[index];
    *stage = (struct fy_stage){.run = given->run,
                               .user = given->user,
                               .reads = given->reads,
                               .writes = given->writes,
                               .uses = given->reads | given->writes,
                               .on_device = given->side == FERRY_DEVICE,
                               .is_threaded = given->flags & FERRY_THREADED};
    set_label(stage->label, "stage", index, given->name);
    if (!stage->run)
        return REFUSE(stage, "has no function");
    if (given->side != FERRY_HOST && given->side != FERRY_DEVICE)
        return REFUSE(stage, "has a side that is neither FERRY_HOST nor FERRY_DEVICE");
    FY_TRY(fy_prefixed(stage->label, fy_flags_check(given->flags, FERRY_THREADED, 0, err), err));
    if (stage->on_device && stage->is_threaded)
        return REFUSE(stage, "runs on the device, and only a CPU stage can be FERRY_THREADED");
    if ((uint64_t)stage->uses >> plan->array_count)
        return REFUSE(stage, "uses an array that the flow does not have");
    return FERRY_OK;
}

static ferry_status check_use(const struct fy_plan *plan, struct fy_array *array, uint32_t bit, ferry_error *err) {
    bool has_contents = fy_is_loaded(array);
    bool is_only_read_somewhere = false;
    size_t users = 0;
    bool is_in_one_pass = true; /* no other band can come between its users */
    for (const struct fy_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++) {
        if (!(stage->uses & bit))
            continue;
        if (stage->reads & bit && !has_contents)
            return REFUSE(stage, "reads %s before any stage has written it", array->label);
        if (stage->writes & bit && !fy_is_stored(array) && array->role != FERRY_SCRATCH)
            return REFUSE(stage, "writes %s, which is an input", array->label);
        has_contents = true;
        is_only_read_somewhere |= !(stage->writes & bit);
        *(stage->on_device ? &array->on_device : &array->on_host) = true;
        is_in_one_pass &= !users++ || (stage->on_device && stage[-1].on_device && stage[-1].uses & bit);
    }
    if (!users)
        return REFUSE(array, "is used by no stage");
    if (array->halo && (!is_only_read_somewhere || array->role == FERRY_IN_OUT))
        return REFUSE(
            array,
            "is changed in place and has a halo, so bands would read each other's results; write to another array");
    if (array->role == FERRY_ACCUMULATOR && !is_in_one_pass)
        return REFUSE(array, "is an accumulator, so only one stage, or device stages in a row, may use it");
    return FERRY_OK;
}

/* Stages before a halo compute some rows twice, once for each of two bands. That must not show. */
static ferry_status check_margins(struct fy_plan *plan, ferry_error *err) {
    size_t halos = 0;
    for (size_t i = 0; i < plan->array_count; i++)
        halos += plan->arrays[i].halo;
    if (!halos)
        return FERRY_OK;
    struct fy_band_shape shape;
    fy_shape_widest_band(plan, plan->granule, &shape);
    for (size_t i = 0; i < plan->array_count; i++) {
        struct fy_array *array = &plan->arrays[i];
        array->has_margin = fy_row_count(shape.arrays[i]) > fy_row_count(fy_array_rows(array, shape.own));
        if (array->has_margin && array->role == FERRY_IN_OUT)
            return REFUSE(array,
                          "is changed in place before a stage with a halo, so bands would read each other's results");
        for (size_t s = 0; s < plan->stage_count && array->role == FERRY_ACCUMULATOR; s++)
            if (plan->stages[s].writes & FERRY_BIT(i) && fy_row_count(shape.stages[s]) > plan->granule)
                return REFUSE(array, "is an accumulator before a stage with a halo, so some rows would count twice");
    }
    return FERRY_OK;
}

static ferry_status add_device(struct fy_plan *plan, ferry_device *dev, ferry_error *err) {
    size_t index = plan->device_count;
    if (!dev)
        return fy_fail(err, FERRY_INVALID, "device %zu is NULL", index);
    if (has_device(plan, dev))
        return fy_fail(err, FERRY_INVALID, "device %zu is in the set twice", index);
    plan->devices[plan->device_count++] = dev;
    return FERRY_OK;
}

static ferry_status read_devices(ferry_device *dev, const struct ferry_pipeline_params *params, struct fy_plan *plan,
                                 ferry_error *err) {
    plan->device_count = 0;
    plan->share = (struct fy_share){0};
    if (!params->devices && !params->device_count)
        return dev ? add_device(plan, dev, err)
                   : fy_fail(err, FERRY_INVALID, "the device is NULL, and there are no devices in the params");
    if (!params->devices || !params->device_count || params->device_count > FERRY_MOST_DEVICES)
        return fy_fail(err, fy_count_status(params->device_count, FERRY_MOST_DEVICES),
                       "a flow has from 1 to %d devices; set them with FERRY_DEVICES", FERRY_MOST_DEVICES);
    for (size_t d = 0; d < params->device_count; d++)
        FY_TRY(add_device(plan, params->devices[d], err));
    if (dev && !has_device(plan, dev))
        return fy_fail(err, FERRY_INVALID, "the device is not among the params' devices; add it there, or pass NULL");
    return FERRY_OK;
}

static ferry_status read_options(ferry_device *dev, const struct ferry_pipeline_params *params, struct fy_plan *plan,
                                 ferry_error *err) {
    FY_TRY(read_devices(dev, params, plan, err));
    uint64_t rows = params->rows;
    if (!rows || rows > MOST_ROWS)
        return fy_fail(err, fy_count_status(rows, MOST_ROWS), "a flow has from 1 to 2^40 rows, not %zu", params->rows);
    if (params->depth > FY_MOST_DEPTH)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "the depth %zu is more than %d", params->depth, FY_MOST_DEPTH);
    plan->rows = params->rows;
    plan->band_rows = params->band_rows;
    plan->depth = params->depth;
    if (params->name && (strlen(params->name) >= sizeof plan->name || strpbrk(params->name, "\r\n")))
        return fy_fail(err, fy_count_status(strlen(params->name), sizeof plan->name - 1),
                       "a flow's name is one line of at most %zu bytes", sizeof plan->name - 1);
    plan->name[0] = '\0';
    if (params->name)
        fy_copy_trimmed(plan->name, sizeof plan->name, params->name);
    FY_TRY(fy_strategy_forced(plan->devices[0], params->strategy, &plan->strategy, err));
    plan->may_import_gaps = params->strategy && plan->strategy == FY_IMPORT;
    return FERRY_OK;
}

static ferry_status check_several_devices(const struct fy_plan *plan, ferry_error *err) {
    for (size_t d = 0; d < plan->device_count; d++)
        if (plan->devices[d]->caps.workarounds.needs_one_thread)
            return fy_fail(err, FERRY_UNSUPPORTED,
                           "device %zu cannot share a flow: %s takes calls from one thread at a time", d,
                           plan->devices[d]->caps.platform);
    bool has_fixed_bands = !plan->is_stream && plan->band_rows && plan->band_rows < plan->rows;
    struct fy_rows band = {0, has_fixed_bands ? fy_round_up(plan->band_rows, plan->granule) : 0};
    for (const struct fy_array *array = plan->arrays; array < plan->arrays + plan->array_count; array++) {
        if (array->role == FERRY_ACCUMULATOR && array->on_device)
            return REFUSE(array, "is an accumulator of a device stage, which several devices cannot share; write a "
                                 "result for each row, and add those up in a CPU stage");
        size_t rows = fy_row_count(fy_array_rows(array, band));
        if (has_fixed_bands && array->halo > rows)
            return REFUSE(array,
                          "has a halo of %zu rows, wider than a band's %zu, so devices would mostly repeat each "
                          "other's transfers; raise band_rows, or leave it 0",
                          array->halo, rows);
    }
    return FERRY_OK;
}

static ferry_status check_stages(struct fy_plan *plan, ferry_error *err) {
    for (size_t i = 0; i < plan->array_count; i++)
        FY_TRY(check_use(plan, &plan->arrays[i], FERRY_BIT(i), err));
    FY_TRY(check_margins(plan, err));
    return fy_has_several_devices(plan) ? check_several_devices(plan, err) : FERRY_OK;
}

ferry_status fy_plan_pipeline(ferry_device *dev, const struct ferry_pipeline_params *params, struct fy_plan *plan,
                              ferry_error *err) {
    struct ferry_pipeline_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_pipeline_params, name), params, &given, err));
    FY_TRY(read_options(dev, &given, plan, err));
    FY_TRY(read_arrays(&given, plan, err));
    if (!given.stages || !given.stage_count || given.stage_count > FY_MOST_STAGES)
        return fy_fail(err, fy_count_status(given.stage_count, FY_MOST_STAGES), "a pipeline has from 1 to %d stages",
                       FY_MOST_STAGES);
    plan->stage_count = given.stage_count;
    for (size_t s = 0; s < plan->stage_count; s++) {
        struct ferry_stage stage;
        FY_TRY(fy_struct_read(FY_LAYOUT(ferry_stage, flags), (const char *)given.stages + s * given.stage_stride,
                              given.stage_stride, &stage, err));
        FY_TRY(read_stage(&stage, s, plan, err));
    }
    return check_stages(plan, err);
}

ferry_status fy_plan_call(ferry_device *dev, const struct ferry_call_params *params, struct fy_plan *plan,
                          struct ferry_flow_info **info, ferry_error *err) {
    struct ferry_call_params call;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_call_params, info), params, &call, err));
    const struct ferry_pipeline_params given = {.rows = call.rows,
                                                .arrays = call.arrays,
                                                .array_count = call.array_count,
                                                .array_stride = call.array_stride,
                                                .band_rows = call.band_rows,
                                                .depth = call.depth,
                                                .strategy = call.strategy,
                                                .name = call.name,
                                                .devices = call.devices,
                                                .device_count = call.device_count};
    *info = call.info;
    FY_TRY(read_options(dev, &given, plan, err));
    FY_TRY(read_arrays(&given, plan, err));
    if (plan->is_stream)
        return fy_fail(err, FERRY_INVALID, "the arrays have neither data nor buffers");

    struct ferry_stage stage = {.run = call.enqueue, .user = call.user, .side = FERRY_DEVICE};
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        stage.reads |= fy_is_loaded(array) ? FERRY_BIT(i) : 0;
        stage.writes |= fy_is_stored(array) || array->role == FERRY_SCRATCH ? FERRY_BIT(i) : 0;
    }
    plan->stage_count = 1;
    FY_TRY(read_stage(&stage, 0, plan, err));
    return check_stages(plan, err);
}

ferry_status fy_plan_item(const struct fy_plan *plan, const struct ferry_submit_params *params,
                          struct fy_item_size *size, ferry_error *err) {
    if (params->rows > plan->rows)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "the item has %zu rows, but a slot only %zu", params->rows, plan->rows);
    size->rows = params->rows ? params->rows : plan->rows;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        size_t bytes = size->bytes[i] = params->bytes ? params->bytes[i] : 0;
        if (bytes && (!fy_is_banded(array) || fy_is_image(&array->image)))
            return REFUSE(array, "is %s, so an item cannot have just some bytes of it",
                          fy_is_banded(array) ? "an image" : "used whole");
        size_t most = fy_row_count(fy_array_rows(array, (struct fy_rows){0, size->rows})) * array->row_bytes;
        if (bytes > most)
            return fy_fail(err, FERRY_OUT_OF_RANGE, "%s has %zu bytes in this item, not %zu", array->label, most,
                           bytes);
    }
    return FERRY_OK;
}
