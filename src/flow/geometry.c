/* The rows that a band needs. They are counted in 64 bits, also where size_t has 32. */
#include "flow/plan.h"

/* In granules: further from row 0 than all halos together can reach. */
#define FAR_FROM_THE_EDGE ((uint64_t)1 << 24)

static uint64_t divide_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) / unit;
}

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

struct fy_rows fy_array_rows(const struct fy_array *array, struct fy_rows rows) {
    if (!fy_is_banded(array))
        return (struct fy_rows){0, 1};
    return (struct fy_rows){rows.first * array->multiply / array->divide,
                            divide_up(rows.end * array->multiply, array->divide)};
}

/* The whole granules of the flow that yield these rows of the array. */
static struct fy_rows flow_rows(const struct fy_plan *plan, const struct fy_array *array, struct fy_rows rows) {
    uint64_t per_granule = (uint64_t)plan->granule / array->divide * array->multiply;
    return (struct fy_rows){rows.first / per_granule * plan->granule, divide_up(rows.end, per_granule) * plan->granule};
}

static void widen(struct fy_rows *rows, struct fy_rows more) {
    rows->first = least(rows->first, more.first);
    rows->end = rows->end > more.end ? rows->end : more.end;
}

/* From the last stage back: a stage computes the rows that later ones need of what it writes, and so needs those rows,
 * plus the halo, of what it reads. */
void fy_shape_band(const struct fy_plan *plan, struct fy_rows own, uint64_t all_rows, struct fy_band_shape *shape) {
    shape->all_rows = all_rows;
    shape->own = own;
    for (size_t i = 0; i < plan->array_count; i++)
        shape->arrays[i] = fy_array_rows(&plan->arrays[i], own);

    for (size_t s = plan->stage_count; s-- > 0;) {
        const struct fy_stage *stage = &plan->stages[s];
        struct fy_rows *computed = &shape->stages[s];
        *computed = own;
        for (size_t i = 0; i < plan->array_count; i++)
            if (stage->writes & FERRY_BIT(i) && fy_is_banded(&plan->arrays[i]))
                widen(computed, flow_rows(plan, &plan->arrays[i], shape->arrays[i]));
        computed->end = least(computed->end, all_rows);

        for (size_t i = 0; i < plan->array_count; i++) {
            const struct fy_array *array = &plan->arrays[i];
            if (!(stage->uses & FERRY_BIT(i)) || !fy_is_banded(array))
                continue;
            struct fy_rows used = fy_array_rows(array, *computed);
            uint64_t halo = stage->writes & FERRY_BIT(i) ? 0 : array->halo;
            used.first -= least(halo, used.first);
            used.end = least(used.end + halo, fy_array_rows(array, (struct fy_rows){0, all_rows}).end);
            widen(&shape->arrays[i], used);
        }
    }
}

void fy_shape_widest_band(const struct fy_plan *plan, size_t band_rows, struct fy_band_shape *shape) {
    uint64_t first = FAR_FROM_THE_EDGE * plan->granule;
    uint64_t end = first + fy_round_up(band_rows, plan->granule);
    fy_shape_band(plan, (struct fy_rows){first, end}, end + first, shape);
}

size_t fy_margin_rows(const struct fy_plan *plan) {
    struct fy_band_shape shape;
    fy_shape_widest_band(plan, plan->granule, &shape);
    uint64_t most = 0;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        uint64_t margin = fy_row_count(shape.arrays[i]) - fy_row_count(fy_array_rows(array, shape.own));
        uint64_t rows = divide_up(margin * array->divide, array->multiply);
        most = rows > most ? rows : most;
    }
    return (size_t)least(most, SIZE_MAX / FY_ROWS_PER_HALO_ROW);
}

double fy_flow_row_bytes(const struct fy_plan *plan) {
    double bytes = 0;
    for (const struct fy_array *array = plan->arrays; array < plan->arrays + plan->array_count; array++)
        if (fy_is_banded(array))
            bytes += (double)array->row_bytes * (double)array->multiply / (double)array->divide;
    return bytes;
}

size_t fy_band_rows_for(const struct fy_plan *plan, size_t band_bytes) {
    double row_bytes = fy_flow_row_bytes(plan);
    if (row_bytes * (double)plan->rows <= (double)band_bytes)
        return plan->rows;
    return fy_max((size_t)((double)band_bytes / row_bytes + 0.5), 1);
}
