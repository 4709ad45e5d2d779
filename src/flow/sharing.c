/* Lends the caller's own memory to the driver, where kernels can work on it in place. */
#include "flow/run.h"

void fy_run_discard_buffer(struct fy_run *run, ferry_buffer **buffer) {
    if (*buffer)
        run->info.copied_bytes += (*buffer)->copied_bytes;
    ferry_buffer_discard(buffer);
}

ferry_status fy_slot_lend(struct fy_slot *slot, size_t index, size_t bytes, ferry_error *err) {
    struct fy_run *run = slot->run;
    const struct fy_array *array = &run->plan->arrays[index];
    ferry_buffer **buffer = &slot->arrays[index].buffer;
    char *start = fy_item_data(run->plan, index, array->data, slot->band.index) +
                  (size_t)slot->shape.arrays[index].first * array->pitch;
    if (*buffer) {
        (*buffer)->request.forced = run->placements[index].lending;
        /* The results of the slot's previous band are with the host already. */
        FY_TRY(ferry_buffer_rebind(*buffer, ferry_rebind_params(.adopt = start, .bytes = bytes, .flags = FERRY_DISCARD),
                                   err));
    } else {
        const struct ferry_buffer_params *params =
            ferry_buffer_params(.bytes = bytes, .adopt = start, .type_bytes = (uint32_t)array->type_bytes,
                                .strategy = fy_strategy_name(run->placements[index].lending),
                                .flags = array->is_for_kernels_only ? FERRY_KERNELS_ONLY : 0);
        FY_TRY(ferry_buffer_create(run->dev, params, buffer, err));
    }
    if (fy_has_gaps(array)) {
        (*buffer)->rows.bytes = array->row_bytes;
        (*buffer)->rows.pitch = array->pitch;
    }
    if (!fy_is_in_place((*buffer)->choice.strategy)) {
        /* The array's later bands would only be refused as well. */
        run->placements[index].lending = FY_STAGED;
        run->info.strategy = fy_strategy_name((*buffer)->choice.strategy);
        run->info.reason = FY_REFUSED_MEMORY;
    }
    return fy_buffer_declare_idle(*buffer, err);
}

/* Two buffers must not adopt the same memory, but two flows may well read it. The first to reserve it
 * lends it. Returns the bits of the arrays that are taken. */
static uint32_t reserve_memory(struct fy_run *run) {
    uint32_t taken = 0;
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_array *array = &run->plan->arrays[i];
        /* Several devices have one reservation for their bands. */
        bool is_lent = run->placements[i].place == FY_LENT_WHOLE ||
                       (run->placements[i].place == FY_LENT_BANDS && !fy_has_several_devices(run->plan));
        if (is_lent && !fy_adoption_reserve(&run->placements[i].reservation, array->data, array->extent))
            taken |= FERRY_BIT(i);
    }
    return taken;
}

static ferry_status lend_whole(struct fy_run *run, size_t index, ferry_error *err) {
    const struct fy_array *array = &run->plan->arrays[index];
    ferry_buffer **lent = &run->placements[index].lent;
    struct fy_request request = fy_request_for(run, index, 0, array->extent);
    struct fy_choice choice = fy_choose_strategy(run->dev, &request);
    ferry_status status = fy_buffer_create_in_place(run->dev, &request, choice, lent, err);
    /* A table cannot go band by band, so try again in case its pages are read-only. */
    if (status == FERRY_OK || array->role != FERRY_TABLE || choice.strategy != FY_SHARED)
        return status;
    choice.lend_mode = FY_LEND_READ_ONLY;
    return fy_buffer_create_in_place(run->dev, &request, choice, lent, err);
}

/* Only the driver knows which pages it takes. Returns the bit of the first array that it refuses, or 0. */
static uint32_t lend_whole_arrays(struct fy_run *run) {
    for (size_t i = 0; i < run->plan->array_count; i++) {
        ferry_error refusal;
        if (run->placements[i].place == FY_LENT_WHOLE && lend_whole(run, i, &refusal) != FERRY_OK) {
            fy_fallback(run->dev, "%s is copied: %s", run->plan->arrays[i].label, refusal.text);
            return FERRY_BIT(i);
        }
    }
    return 0;
}

void fy_run_unshare(struct fy_run *run) {
    for (size_t i = 0; i < run->plan->array_count; i++) {
        /* This spares each lent array a wait of its own. */
        if (run->placements[i].lent)
            fy_buffer_declare_idle(run->placements[i].lent, NULL);
        fy_run_discard_buffer(run, &run->placements[i].lent);
        fy_registry_remove(&run->placements[i].reservation);
    }
}

ferry_status fy_run_share(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err) {
    for (struct fy_unshared unshared = {0};;) {
        FY_TRY(fy_run_lay_out(dev, plan, unshared, run, err));
        uint32_t taken = reserve_memory(run);
        uint32_t refused = taken ? 0 : lend_whole_arrays(run);
        if (!taken && !refused)
            return FERRY_OK;
        fy_run_unshare(run);
        unshared.taken |= taken;
        unshared.refused |= refused;
    }
}
