/* Seeded random pipelines give, byte for byte, what their stages give on whole arrays with no library between. */
#include "support/buffers.h"

enum { MOST_STAGES = 5, MOST_ARRAYS = MOST_STAGES + 3, TABLE_BYTES = 64, NONE = MOST_ARRAYS };

/* One text for both sides. A row of `to` takes in a row of `from` in the same granule, and that row's halo. */
#define MIX_SOURCE(global)                                                                                          \
    void mix_row(global uchar *to, uint to_bytes, uint row, uint to_per, global const uchar *from, uint from_bytes, \
                 uint pitch, uint first, uint rows, uint above, uint below, uint from_per, uint halo, uint keeps) { \
        int centre = from_per ? (int)(row / to_per * from_per + row % to_per % from_per - first) : 0;               \
        centre = centre < (int)rows ? centre : (int)rows - 1;                                                       \
        for (uint x = 0; x < to_bytes; x++) {                                                                       \
            uint sum = keeps ? to[x] * 3U + 1 : row;                                                                \
            for (int y = centre - (int)halo; y <= centre + (int)halo; y++)                                          \
                if (y >= -(int)above && y < (int)(rows + below))                                                    \
                    sum = sum * 5 + from[(ptrdiff_t)y * pitch + x % from_bytes];                                    \
            to[x] = (uchar)sum;                                                                                     \
        }                                                                                                           \
    }
#define QUOTED(...) #__VA_ARGS__
#define TEXT(...) QUOTED(__VA_ARGS__)

typedef uint8_t uchar;
typedef uint32_t uint;
static MIX_SOURCE()

    static const char source[] = TEXT(MIX_SOURCE(global)) QUOTED(
        kernel void blend(global uchar *to, global const uchar *from, uint16 n) {
            uint y = get_global_id(0);
            mix_row(to + n.s0 + y * n.s1, n.s2, n.s3 + y, n.s5, from + n.s6, n.s7, n.s8, n.s9, n.sa, n.sb, n.sc, n.sd,
                    n.se, n.sf);
        } kernel void fold(global uchar *sum, global const uchar *from, uint16 n) {
            for (uint y = 0; y < n.sa; y++)
                sum[n.s0] = sum[n.s0] * 3 + from[n.s6 + y * n.s8];
        });

static cl_kernel blend, fold;

enum { GRANULE = 6 };

struct recipe {
    const struct ferry_array *arrays;
    size_t to, from[2], accumulator; /* `from[1]` and `accumulator` may be NONE */
    bool keeps, on_device;
    size_t next_band;
};

static uint per_granule(const struct ferry_array *array) {
    return array->role == FERRY_TABLE ? 0 : GRANULE * array->multiply / array->divide;
}

static cl_int launch(cl_kernel kernel, const struct ferry_view *to, const struct ferry_view *from,
                     const uint numbers[16]) {
    cl_int code = clSetKernelArg(kernel, 0, sizeof(cl_mem), &to->mem);
    code |= clSetKernelArg(kernel, 1, sizeof(cl_mem), &from->mem);
    code |= clSetKernelArg(kernel, 2, sizeof(cl_uint16), numbers);
    /* A work-item for each row, since llvmpipe ends one after 65,535 turns of its loops. */
    size_t items = kernel == blend ? to->rows : 1;
    return code | (items ? clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &(size_t){1}, 0, NULL, NULL) : 0);
}

static int mix(const struct recipe *recipe, const struct ferry_band *band, size_t source_index, bool keeps) {
    const struct ferry_array *target = &recipe->arrays[recipe->to];
    const struct ferry_array *origin = &recipe->arrays[source_index];
    const struct ferry_view *to = band->views[recipe->to];
    const struct ferry_view *from = band->views[source_index];
    const uint n[16] = {(uint)to->offset,
                        (uint)to->pitch,
                        (uint)target->row_bytes,
                        (uint)to->first_row,
                        (uint)to->rows,
                        per_granule(target),
                        (uint)from->offset,
                        (uint)origin->row_bytes,
                        (uint)from->pitch,
                        (uint)from->first_row,
                        (uint)from->rows,
                        (uint)from->above,
                        (uint)from->below,
                        per_granule(origin),
                        origin->halo,
                        keeps};
    if (to->mem)
        return launch(blend, to, from, n);
    for (uint y = 0; y < n[4]; y++)
        mix_row((uchar *)to->data + y * to->pitch, n[2], n[3] + y, n[5], from->data, n[7], n[8], n[9], n[10], n[11],
                n[12], n[13], n[14], n[15]);
    return 0;
}

/* Its result depends on the order of the rows. */
static int accumulate(const struct ferry_view *sum, const struct ferry_view *from) {
    if (sum->mem)
        return launch(fold, sum, from,
                      (const uint[16]){[6] = (uint)from->offset, [8] = (uint)from->pitch, [10] = (uint)from->rows});
    for (size_t y = 0; y < from->rows; y++)
        *(uchar *)sum->data = (uchar)(*(uchar *)sum->data * 3 + ((uchar *)from->data)[y * from->pitch]);
    return 0;
}

static int run_recipe(void *user, const struct ferry_band *band) {
    struct recipe *recipe = user;
    int code = band->index != recipe->next_band++;
    code |= mix(recipe, band, recipe->from[0], recipe->keeps);
    if (recipe->from[1] != NONE)
        code |= mix(recipe, band, recipe->from[1], true);
    if (recipe->accumulator != NONE)
        code |= accumulate(band->views[recipe->accumulator], band->views[recipe->to]);
    return code;
}

enum memory { ALIGNED, MISALIGNED, ALLOCATED, BUFFER, MEMORY_KINDS };

struct flow {
    size_t rows, array_count, stage_count;
    struct ferry_array arrays[MOST_ARRAYS];
    struct ferry_stage stages[MOST_STAGES];
    struct recipe recipes[MOST_STAGES];
    size_t array_rows[MOST_ARRAYS], bytes[MOST_ARRAYS];
    enum memory kinds[MOST_ARRAYS];
    uint8_t *memory[MOST_ARRAYS], *expected[MOST_ARRAYS];
};

static size_t add_array(struct flow *flow, enum ferry_role role) {
    static const uint32_t ratios[][2] = {{1, 1}, {1, 1}, {1, 1}, {1, 2}, {2, 1}, {2, 3}};
    bool is_whole = role == FERRY_TABLE || role == FERRY_ACCUMULATOR;
    const uint32_t *ratio = ratios[is_whole ? 0 : random_below(FY_COUNT(ratios))];
    size_t i = flow->array_count++;
    struct ferry_array *array = &flow->arrays[i];
    *array = (struct ferry_array){.role = role, .multiply = ratio[0], .divide = ratio[1]};
    array->row_bytes = is_whole ? TABLE_BYTES : random_below(2) ? 128 : 1 + random_below(200);
    array->pitch = array->row_bytes + (random_below(2) ? 0 : random_below(2) ? 128 : random_below(9));
    flow->array_rows[i] = is_whole ? 1 : fy_divide_up(flow->rows * ratio[0], ratio[1]);
    flow->bytes[i] = flow->array_rows[i] * array->pitch;
    flow->expected[i] = random_bytes(flow->bytes[i]);
    flow->kinds[i] = (enum memory)random_below(MEMORY_KINDS);
    if (role == FERRY_SCRATCH)
        return i;

    if (flow->kinds[i] == BUFFER) {
        array->buffer = CREATE(.bytes = flow->bytes[i], .use = (uint32_t)random_below(FERRY_USE_RESIDENT + 1),
                               .strategy = strategies[random_below(FY_COUNT(strategies))]);
        memcpy(on_host(array->buffer, FERRY_OVERWRITE), flow->expected[i], flow->bytes[i]);
    } else {
        flow->memory[i] =
            flow->kinds[i] == ALLOCATED ? ferry_alloc(dev, flow->bytes[i], &err) : random_bytes(flow->bytes[i] + 1);
        array->data = memcpy(flow->memory[i] + (flow->kinds[i] == MISALIGNED), flow->expected[i], flow->bytes[i]);
    }
    return i;
}

static void add_stage(struct flow *flow, size_t *latest, bool is_last) {
    struct recipe *recipe = &flow->recipes[flow->stage_count];
    *recipe = (struct recipe){flow->arrays, .from = {*latest, NONE}, .accumulator = NONE, .on_device = random_below(3)};
    recipe->keeps = flow->arrays[*latest].role != FERRY_IN && !random_below(3);
    if (recipe->keeps) {
        recipe->to = *latest;
        recipe->from[0] = 0;
    } else {
        if (flow->arrays[*latest].role != FERRY_IN_OUT && random_below(2))
            flow->arrays[*latest].halo = 1 + (uint32_t)random_below(3);
        recipe->to = add_array(flow, is_last || !random_below(3) ? FERRY_OUT : FERRY_SCRATCH);
        recipe->from[1] = random_below(2) || !flow->stage_count ? 0 : 1;
    }
    if (is_last && random_below(2))
        recipe->accumulator = add_array(flow, FERRY_ACCUMULATOR);
    *latest = recipe->to;

    struct ferry_stage *stage = &flow->stages[flow->stage_count++];
    *stage = (struct ferry_stage){run_recipe,
                                  recipe,
                                  NULL,
                                  recipe->on_device ? FERRY_DEVICE : FERRY_HOST,
                                  FERRY_BIT(recipe->from[0]),
                                  FERRY_BIT(recipe->to),
                                  !recipe->on_device && random_below(2) ? FERRY_THREADED : 0};
    stage->reads |= (recipe->keeps ? stage->writes : 0) | (recipe->from[1] != NONE ? FERRY_BIT(recipe->from[1]) : 0);
    if (recipe->accumulator != NONE)
        stage->reads |= FERRY_BIT(recipe->accumulator), stage->writes |= FERRY_BIT(recipe->accumulator);
}

static void compute_expected(struct flow *flow) {
    struct ferry_view views[MOST_ARRAYS];
    const struct ferry_view *pointers[MOST_ARRAYS];
    for (size_t i = 0; i < flow->array_count; i++) {
        views[i] =
            (struct ferry_view){.data = flow->expected[i], .pitch = flow->arrays[i].pitch, .rows = flow->array_rows[i]};
        pointers[i] = &views[i];
    }
    for (size_t s = 0; s < flow->stage_count; s++) {
        assert_int_equal(run_recipe(&flow->recipes[s], &(struct ferry_band){.views = pointers}), 0);
        flow->recipes[s].next_band = 0;
    }
}

/* Inputs and the padding between rows are compared too. */
static void check_and_free(struct flow *flow) {
    for (size_t i = 0; i < flow->array_count; i++) {
        struct ferry_array *array = &flow->arrays[i];
        if (array->role != FERRY_SCRATCH)
            SAME(array->buffer ? on_host(array->buffer, FERRY_READ) : array->data, flow->expected[i], flow->bytes[i]);
        ferry_buffer_destroy(&array->buffer);
        if (flow->kinds[i] == ALLOCATED)
            OK(ferry_free(flow->memory[i], &err));
        else
            free(flow->memory[i]);
        free(flow->expected[i]);
    }
}

/* False if the geometry was refused, as a halo after a change in place has to be. */
static bool try_random_flow(const char *strategy) {
    struct flow flow = {.rows = 1 + random_below(90)};
    add_array(&flow, FERRY_TABLE);
    size_t latest = add_array(&flow, random_below(4) ? FERRY_IN : FERRY_IN_OUT);
    for (size_t left = 1 + random_below(MOST_STAGES); left > 0; left--)
        add_stage(&flow, &latest, left == 1);

    /* The stages need whole granules of 6 rows, which the flow knows only if some ratio shows it. */
    ferry_pipeline *pipeline;
    size_t granule_array = flow.array_count;
    struct ferry_array arrays[MOST_ARRAYS + 1];
    memcpy(arrays, flow.arrays, sizeof flow.arrays);
    arrays[granule_array] = (struct ferry_array){.role = FERRY_SCRATCH, .row_bytes = 1, .divide = GRANULE};
    flow.stages[0].writes |= FERRY_BIT(granule_array);
    ferry_status status = ferry_pipeline_create(
        dev,
        ferry_pipeline_params(.stages = flow.stages, .stage_count = flow.stage_count,
                              .stage_stride = sizeof *flow.stages, .arrays = arrays,
                              .array_count = flow.array_count + 1, .array_stride = sizeof *arrays, .rows = flow.rows,
                              .band_rows = random_below(25), .depth = random_below(5), .strategy = strategy),
        &pipeline, &err);
    if (status == FERRY_OK) {
        compute_expected(&flow);
        OK(ferry_pipeline_run(pipeline, &err));
    } else {
        CONTAINS(err.text, "each other's results");
    }
    ferry_pipeline_destroy(&pipeline);
    check_and_free(&flow);
    return status == FERRY_OK;
}

TEST(random_pipelines_match_their_stages_on_whole_arrays) {
    cl_program program = clCreateProgramWithSource(context, 1, (const char *[]){source}, NULL, NULL);
    CL(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    blend = clCreateKernel(program, "blend", NULL);
    fold = clCreateKernel(program, "fold", NULL);
    const uint64_t seeds = is_simulated() ? 8 : 600;
    uint64_t accepted = 0;
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        seed_random(seed);
        force_route(seed % 4 ? FY_ROUTE_DIRECT : FY_ROUTE_STAGED);
        accepted += try_random_flow(random_below(3) ? strategies[random_below(FY_COUNT(strategies))] : NULL);
    }
    assert_true(accepted > seeds * 3 / 4);
    /* Host memory without maps, and with them. */
    for (uint64_t seed = 1; seed <= 150 && dev->caps.create_buffer_nv; seed++) {
        seed_random(seed);
        dev->alias_proof = seed % 2 ? FY_UNTESTED : FY_DISPROVED;
        try_random_flow("host");
    }
    CL(clReleaseKernel(blend) | clReleaseKernel(fold) | clReleaseProgram(program));
}

int main(void) {
    const struct CMUnitTest tests[] = {WITH_DEVICE(random_pipelines_match_their_stages_on_whole_arrays)};
    return RUN_WITH_CONTEXT(tests);
}
