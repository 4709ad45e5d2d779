/* ferry_swap: ping-pong buffers change roles, instead of one being copied to the other. */
#include "base/params.h"
#include "buffer/buffer.h"

static struct ferry_field *field_at(const struct ferry_swap_params *params, size_t index) {
    return (struct ferry_field *)((char *)params->items + index * params->stride);
}

static void mark(const struct ferry_field *field, bool is_in_batch) {
    field->current->is_in_batch = field->spare->is_in_batch = is_in_batch;
}

/* The pitch of an image's host side does not matter to kernels. */
static ferry_status check_alike(const struct fy_request *a, const struct fy_request *b, ferry_error *err) {
    if (!fy_have_one_format(&a->image, &b->image) || a->image.width != b->image.width ||
        a->image.height != b->image.height)
        return fy_fail(err, FERRY_INVALID, "its buffers are not images of one format, width and height");
    if (!fy_is_image(&a->image) && a->bytes != b->bytes)
        return fy_fail(err, FERRY_INVALID, "its buffers have %zu and %zu bytes", a->bytes, b->bytes);
    return FERRY_OK;
}

static ferry_status hand_to_device(const struct ferry_swap_params *params, size_t index, ferry_error *err) {
    struct ferry_field field;
    FY_TRY(fy_struct_read(FY_LAYOUT(ferry_field, out), field_at(params, index), params->stride, &field, err));
    if (!field.current || !field.spare || field.current == field.spare)
        return fy_fail(err, FERRY_INVALID, "it needs two different buffers");
    if (field.current->is_in_batch || field.spare->is_in_batch)
        return fy_fail(err, FERRY_INVALID, "an earlier field has one of its buffers");
    FY_TRY(check_alike(&field.current->request, &field.spare->request, err));
    /* Not OVERWRITE: many kernels leave a border as it is. */
    const struct ferry_turn items[] = {{.buffer = field.current, .side = FERRY_DEVICE, .access = FERRY_READ},
                                       {.buffer = field.spare, .side = FERRY_DEVICE, .access = FERRY_READ_WRITE}};
    return ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), err);
}

ferry_status ferry_swap(const struct ferry_swap_params *params, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    struct ferry_swap_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_swap_params, stride), params, &given, err));
    if (!given.items || !given.count)
        return fy_fail(err, FERRY_INVALID, "swap: there is no field");
    /* All fields are swapped or none, so that they stay at one step. */
    ferry_status status = FERRY_OK;
    size_t handed = 0;
    while (handed < given.count && (status = hand_to_device(&given, handed, err)) == FERRY_OK)
        mark(field_at(&given, handed++), true);
    for (size_t i = 0; i < handed; i++)
        mark(field_at(&given, i), false);
    if (status != FERRY_OK) {
        fy_error_prefix(err, "swap of field %zu", handed);
        return status;
    }
    for (size_t i = 0; i < given.count; i++) {
        struct ferry_field *field = field_at(&given, i);
        *field = (struct ferry_field){field->spare, field->current, field->current->mem, field->spare->mem};
    }
    return FERRY_OK;
}
