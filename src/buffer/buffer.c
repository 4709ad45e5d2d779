/* A buffer's life: create, rebind, detach, destroy. */
#include "buffer/buffer.h"

#include "base/exit.h"
#include "base/params.h"
#include "base/text.h"

#include <stdlib.h>

ferry_status fy_buffer_declare_idle(ferry_buffer *buf, ferry_error *err) {
    return fy_private_queue(buf->dev, FY_QUEUE_SERVICE, &buf->idle_queue, err);
}

/* If no kernel can be using the adopted memory, taking it back need not wait for the device's queue. */
static void prepare_unbind(ferry_buffer *buf) {
    fy_buffer_wait(buf);
    if (buf->mechanism == &fy_in_place && buf->lent && !buf->may_be_in_use)
        fy_buffer_declare_idle(buf, NULL);
}

/* The pool tells by the reference count whether the caller still holds a cl_mem. Not every driver counts sub-buffers.
 */
static bool may_be_pooled(const ferry_buffer *buf) {
    bool may_have_children = buf->block.mem && buf->is_exposed && !buf->request.is_recyclable;
    return !may_have_children || fy_pool_sees_sub_buffers(buf->dev);
}

static void unbind(ferry_buffer *buf) {
    if (buf->mechanism) {
        prepare_unbind(buf);
        buf->mechanism->unbind(buf);
    }
    fy_registry_remove(&buf->adoption);
    if (may_be_pooled(buf)) {
        fy_pool_give(buf->dev, &buf->block);
    } else {
        bool is_host = buf->block.kind == FY_BLOCK_VENDOR_HOST || buf->block.kind == FY_BLOCK_ALIASED;
        atomic_fetch_add_explicit(&buf->dev->dropped_host_buffers, is_host, memory_order_relaxed);
        fy_block_destroy(buf->dev, &buf->block);
    }
    buf->mechanism = NULL;
    buf->mem = NULL;
    buf->idle_queue = NULL;
    buf->is_exposed = buf->may_be_in_use = false;
}

static ferry_status bind_choice(ferry_buffer *buf, ferry_error *err) {
    ferry_error refusal;
    if (fy_is_in_place(buf->choice.strategy) && !buf->request.is_dma_buf) {
        buf->mechanism = &fy_in_place;
        if (buf->mechanism->bind(buf, &refusal) == FERRY_OK)
            return FERRY_OK;
        fy_buffer_fall_back(buf, &refusal);
    }
    buf->mechanism = buf->request.is_dma_buf ? &fy_on_dma_buf : &fy_mirrored;
    return buf->mechanism->bind(buf, err);
}

static ferry_status bind(ferry_buffer *buf, ferry_error *err) {
    if (buf->request.adopt && !buf->adoption)
        FY_TRY(fy_adoption_begin(&buf->adoption, buf->request.adopt, buf->request.bytes, err));
    buf->choice = fy_choose_strategy(buf->dev, &buf->request);
    buf->reason[0] = '\0';
    if (buf->choice.obstacle)
        fy_buffer_note_fallback(buf, buf->request.forced, buf->choice.obstacle);
    else if (buf->request.is_dma_buf && buf->request.forced == FY_AUTO && buf->choice.strategy != FY_IMPORT)
        fy_buffer_note_fallback(buf, FY_IMPORT, buf->choice.reason);
    ferry_status status = bind_choice(buf, err);
    if (status != FERRY_OK)
        unbind(buf);
    return status;
}

static ferry_status check_memory(const ferry_device *dev, const void *adopt, size_t bytes, ferry_error *err) {
    if (!bytes)
        return fy_fail(err, FERRY_INVALID, "the size is 0");
    if (bytes > dev->caps.largest_buffer_bytes)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%zu bytes is more than the device's largest buffer, %s", bytes,
                       fy_format_size(dev->caps.largest_buffer_bytes).text);
    if (bytes > UINTPTR_MAX - (uintptr_t)adopt)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "the adopted range overflows the address space");
    return adopt ? fy_heap_check_bounds(adopt, bytes, err) : FERRY_OK;
}

/* Sets the buffer's rows, and `bytes` to the size of its host side. */
static ferry_status read_image(ferry_buffer *buf, const struct ferry_buffer_params *params, struct fy_image *image,
                               size_t *bytes, ferry_error *err) {
    if (!params->image)
        return params->width || params->height || params->pitch
                   ? fy_fail(err, FERRY_INVALID, "a width, a height or a pitch is given without an image format")
                   : FERRY_OK;
    if (params->dma_buf)
        return fy_fail(err, FERRY_UNSUPPORTED, "a dma-buf cannot be an image");
    if (params->bytes || !params->width || !params->height)
        return fy_fail(err, FERRY_INVALID, "an image takes a width and a height in pixels, and no size in bytes");
    FY_TRY(fy_image_set_format(image, params->image, err));
    image->width = params->width;
    image->height = params->height;
    FY_TRY(fy_image_check_size(buf->dev, image, NULL, err));
    buf->rows.bytes = fy_image_row_bytes(image);
    buf->rows.pitch = params->pitch ? params->pitch : buf->rows.bytes;
    if (buf->rows.pitch < buf->rows.bytes)
        return fy_fail(err, FERRY_INVALID, "the pitch %zu is less than a row's %zu bytes", params->pitch,
                       buf->rows.bytes);
    if (__builtin_mul_overflow(buf->rows.pitch, image->height, bytes))
        return fy_fail(err, FERRY_OUT_OF_RANGE, "the image's rows overflow the address space");
    *bytes -= buf->rows.pitch - buf->rows.bytes;
    return FERRY_OK;
}

static ferry_status read_request(ferry_buffer *buf, const struct ferry_buffer_params *params, ferry_error *err) {
    struct fy_image image = {0};
    size_t bytes = params->bytes;
    FY_TRY(read_image(buf, params, &image, &bytes, err));
    FY_TRY(check_memory(buf->dev, params->adopt, bytes, err));
    if (params->use > FERRY_USE_RESIDENT)
        return fy_fail(err, FERRY_INVALID, "the use %u is no ferry_use", params->use);
    size_t type_bytes = params->type_bytes ? params->type_bytes : FY_WIDEST_TYPE_BYTES;
    if (!fy_is_power_of_two(type_bytes) || type_bytes > FY_WIDEST_TYPE_BYTES)
        return fy_fail(err, FERRY_INVALID,
                       "type_bytes is %zu, but OpenCL's types are aligned to a power of two up to %zu", type_bytes,
                       FY_WIDEST_TYPE_BYTES);
    FY_TRY(fy_flags_check(params->flags, FERRY_KERNELS_ONLY | FERRY_RECYCLE, params->reserved, err));
    if (params->adopt && params->dma_buf)
        return fy_fail(err, FERRY_INVALID, "both memory to adopt and a dma-buf are given");
    buf->request = (struct fy_request){.bytes = bytes,
                                       .adopt = params->adopt,
                                       .use = (enum ferry_use)params->use,
                                       .type_bytes = type_bytes,
                                       .is_for_kernels_only = params->flags & FERRY_KERNELS_ONLY,
                                       .is_recyclable = params->flags & FERRY_RECYCLE,
                                       .is_dma_buf = params->dma_buf != NULL,
                                       .image = image};
    FY_TRY(fy_strategy_forced(buf->dev, params->strategy, &buf->request.forced, err));
    return params->dma_buf ? fy_dma_buf_open(buf, *params->dma_buf, err) : FERRY_OK;
}

static ferry_status create(ferry_device *dev, ferry_buffer **buf, ferry_error *err) {
    *buf = calloc(1, sizeof **buf);
    if (!*buf)
        return fy_no_host_memory(sizeof **buf, err);
    (*buf)->dev = fy_device_retain(dev);
    return FERRY_OK;
}

static void destroy(ferry_buffer *buf) {
    unbind(buf);
    fy_device_release(buf->dev);
    free(buf);
}

ferry_status ferry_buffer_create(ferry_device *dev, const struct ferry_buffer_params *params, ferry_buffer **buf,
                                 ferry_error *err) {
    if (!buf)
        return fy_fail(err, FERRY_INVALID, "creation of a buffer: the place for it is NULL");
    *buf = NULL;
    FY_TRY(fy_refuse_if_forked(err));
    if (!dev)
        return fy_fail(err, FERRY_INVALID, "creation of a buffer: the device is NULL");
    struct ferry_buffer_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_buffer_params, reserved), params, &given, err));
    ferry_buffer *made;
    FY_TRY(create(dev, &made, err));
    fy_copy_trimmed(made->name, sizeof made->name, given.name);

    ferry_status status = read_request(made, &given, err);
    if (status == FERRY_OK)
        status = bind(made, err);
    if (fy_buffer_result(made, "creation", status, err) == FERRY_OK)
        *buf = made;
    else
        destroy(made);
    return status;
}

ferry_status fy_buffer_create_in_place(ferry_device *dev, const struct fy_request *request, struct fy_choice choice,
                                       ferry_buffer **buf, ferry_error *err) {
    ferry_buffer *made;
    FY_TRY(create(dev, &made, err));
    made->request = *request;
    made->choice = choice;
    ferry_status status = fy_adoption_begin(&made->adoption, request->adopt, request->bytes, err);
    if (status == FERRY_OK)
        status = fy_in_place.bind(made, err);
    if (status != FERRY_OK) {
        destroy(made);
        return status;
    }
    made->mechanism = &fy_in_place;
    *buf = made;
    return FERRY_OK;
}

static bool has_own_memory(const ferry_buffer *buf) {
    return !buf->request.adopt && !buf->request.is_dma_buf;
}

static void *destroy_on_thread(void *buf) {
    destroy(buf);
    fy_exit_release();
    return NULL;
}

/* Waiting for a stalled transfer would hang if it is behind a user event that the caller sets later. A buffer's own
 * memory may outlive the call, so another thread waits instead. */
static bool destroy_later(ferry_buffer *buf) {
    if (!has_own_memory(buf) || !fy_buffer_is_stalled(buf) || buf->dev->caps.workarounds.needs_one_thread ||
        fy_exit_watch(NULL) != FERRY_OK)
        return false;
    fy_exit_hold();
    bool is_started = fy_thread_start_detached("clferry-free", destroy_on_thread, buf);
    if (!is_started)
        fy_exit_release();
    return is_started;
}

void ferry_buffer_discard(ferry_buffer **buf) {
    if (!buf || !*buf)
        return;
    if (!fy_is_forked && !destroy_later(*buf))
        destroy(*buf);
    *buf = NULL;
}

/* OpenCL leaves USE_HOST_PTR memory undefined once its buffer dies. The pages are brought up to date first, and memory
 * is only ever lent to a driver that was seen to leave them alone afterwards (keeps_released_pages). */
static ferry_status detach(ferry_buffer *buf, ferry_error *err) {
    void *current;
    prepare_unbind(buf);
    FY_TRY(buf->request.is_dma_buf ? ferry_buffer_external(buf, FERRY_READ, err)
                                   : ferry_buffer_host(buf, FERRY_READ, &current, err));
    unbind(buf);
    return FERRY_OK;
}

void ferry_buffer_destroy(ferry_buffer **buf) {
    ferry_error cause;
    if (buf && *buf && !fy_is_forked && (*buf)->mechanism && !has_own_memory(*buf) && detach(*buf, &cause) != FERRY_OK)
        fy_fallback((*buf)->dev, "a destroyed buffer's results did not reach its memory: %s", cause.text);
    ferry_buffer_discard(buf);
}

ferry_status ferry_buffer_detach(ferry_buffer *buf, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!buf)
        return fy_fail(err, FERRY_INVALID, "detach: the buffer is NULL");
    if (!buf->mechanism || has_own_memory(buf))
        return fy_buffer_result(buf, "detach", fy_fail(err, FERRY_INVALID, "it holds no adopted memory"), err);
    return detach(buf, err);
}

/* A buffer's own memory holds the only copy of its contents, so it goes only once the new binding cannot fail. */
static ferry_status drop_own_memory(ferry_buffer *buf, void *adopt, size_t bytes, ferry_error *err) {
    const struct fy_mapping *mapping = &buf->mapping;
    if (fy_overlaps(buf->mirror.host, buf->request.bytes, adopt, bytes) ||
        fy_overlaps(buf->block.host, buf->block.bytes, adopt, bytes) ||
        fy_overlaps(mapping->pointer, mapping->range.end - mapping->range.start, adopt, bytes))
        return fy_fail(err, FERRY_INVALID, "the memory to adopt is the buffer's own, which rebinding frees");
    struct fy_block reserve;
    struct fy_host_range *adoption = NULL;
    FY_TRY(fy_adoption_begin(&adoption, adopt, bytes, err));
    struct fy_request next = {.bytes = bytes, .image = buf->request.image};
    ferry_status status = fy_pool_take_like(buf->dev, fy_device_block_for(&next), &reserve, err);
    if (status != FERRY_OK) {
        fy_registry_remove(&adoption);
        return status;
    }
    unbind(buf);
    buf->adoption = adoption;
    buf->block = reserve;
    return FERRY_OK;
}

static ferry_status rebind(ferry_buffer *buf, const struct ferry_rebind_params *params, ferry_error *err) {
    size_t bytes = params->bytes ? params->bytes : buf->request.bytes;
    if (!params->adopt)
        return fy_fail(err, FERRY_INVALID, "the memory to adopt is NULL");
    if (fy_is_image(&buf->request.image) && bytes != buf->request.bytes)
        return fy_fail(err, FERRY_INVALID, "an image keeps its size and its pitch");
    FY_TRY(fy_flags_check(params->flags, FERRY_DISCARD, params->reserved, err));
    FY_TRY(check_memory(buf->dev, params->adopt, bytes, err));
    FY_TRY(fy_adoption_check(buf->adoption, params->adopt, bytes, err));
    if (fy_overlaps(buf->dma_buf.pages, buf->request.bytes, params->adopt, bytes))
        return fy_fail(err, FERRY_INVALID, "the memory to adopt is the buffer's own mapping, which rebinding ends");

    if (has_own_memory(buf))
        FY_TRY(drop_own_memory(buf, params->adopt, bytes, err));
    else if (buf->mechanism && !(params->flags & FERRY_DISCARD))
        FY_TRY(detach(buf, err));
    else
        unbind(buf);
    buf->request.is_dma_buf = false;
    buf->request.adopt = params->adopt;
    buf->request.bytes = bytes;
    return bind(buf, err);
}

ferry_status ferry_buffer_rebind(ferry_buffer *buf, const struct ferry_rebind_params *params, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!buf)
        return fy_fail(err, FERRY_INVALID, "rebind: the buffer is NULL");
    struct ferry_rebind_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_rebind_params, reserved), params, &given, err));
    return fy_buffer_result(buf, "rebind", rebind(buf, &given, err), err);
}

ferry_status ferry_buffer_query(const ferry_buffer *buf, struct ferry_buffer_info *info, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!buf)
        return fy_fail(err, FERRY_INVALID, "query: the buffer is NULL");
    struct ferry_buffer_info ours = {
        .bytes = buf->request.bytes,
        .strategy = fy_strategy_name(buf->choice.strategy),
        .reason = *buf->reason ? buf->reason : buf->choice.reason,
        .copied_bytes = buf->copied_bytes,
    };
    return fy_info_write(FY_LAYOUT(ferry_buffer_info, copied_bytes), &ours, info, err);
}
