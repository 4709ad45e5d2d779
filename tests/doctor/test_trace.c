/* The analysis of a trace: its own structures, the time split on known times, and a seeded fuzzer. */
#include "doctor/replay/extent.h"
#include "written_trace.h"

static struct fy_trace_reader reader;

TEST(table_agrees_with_an_array) {
    static char present[300];
    struct fy_table table = {0};
    for (int round = 0; round < 50000; round++) {
        size_t key = 1 + random_below(sizeof present - 1);
        assert_ptr_equal(fy_table_get(&table, key), present[key] ? &present[key] : NULL);
        if ((present[key] = (char)random_below(2)))
            fy_table_put(&table, key, &present[key]);
        else
            fy_table_remove(&table, key);
    }
    fy_table_clear(&table, NULL);
}

enum { SIDE = 6 };

static struct fy_extent any_box(bool cells[SIDE * SIDE * SIDE]) {
    struct fy_place place = {.row = SIDE, .slice = (uint64_t)SIDE * SIDE};
    for (int axis = 0; axis < 3; axis++) {
        place.start[axis] = random_below(2) ? random_below(SIDE) : 0;
        place.size[axis] =
            random_below(2) ? 1 + random_below(SIDE - (size_t)place.start[axis]) : SIDE - place.start[axis];
    }
    for (size_t cell = 0; cell < (size_t)SIDE * SIDE * SIDE; cell++)
        cells[cell] = cell % SIDE - place.start[0] < place.size[0] &&
                      cell / SIDE % SIDE - place.start[1] < place.size[1] &&
                      cell / SIDE / SIDE - place.start[2] < place.size[2];
    return fy_extent_box(0, &place);
}

TEST(boxes_overlap_exactly_when_they_share_a_byte) {
    for (int round = 0; round < 20000; round++) {
        bool first[SIDE * SIDE * SIDE];
        bool second[SIDE * SIDE * SIDE];
        struct fy_extent a = any_box(first);
        struct fy_extent b = any_box(second);
        bool share = false;
        for (size_t cell = 0; cell < sizeof first; cell++)
            share |= first[cell] && second[cell];
        assert_int_equal(fy_extents_overlap(&a, &b), share);
    }
}

TEST(a_read_behind_a_kernel_is_waiting_and_a_finish_is_the_kernel) {
    begin_trace();
    WRITE(FY_RECORD_RUN, fy_run_record, .wall = 1000 * MS);
    WRITE(FY_RECORD_PROCESS, fy_process_record, 1, 0);
    WRITE(FY_RECORD_QUEUE, fy_queue_record, .queue = 1);
    WRITE(FY_RECORD_KERNEL, fy_kernel_record, .kernel = 2);
    WRITE(FY_RECORD_MEMORY, fy_memory_record, .call.duration = 7 * MS, .memory = 3, .bytes = 64);
    WRITE(FY_RECORD_COMMAND, fy_command_record, .call.start = 10 * MS, .queue = 1, .kernel = 2, .flags = FY_IS_TIMED);
    WRITE(FY_RECORD_COMMAND, fy_command_record, .call = {.start = 10 * MS, .duration = 320 * MS},
          .operation = FY_OP_READ, .queue = 1, .flags = FY_IS_TIMED | FY_BLOCKS, .delay = 300 * MS,
          .place = {.memory = 3, .size = {64}});
    WRITE(FY_RECORD_TIMES, fy_times_record, 1, 0, 300 * MS);
    WRITE(FY_RECORD_COMMAND, fy_command_record, .call.start = 400 * MS, .queue = 1, .kernel = 2, .flags = FY_IS_TIMED);
    WRITE(FY_RECORD_WAIT, fy_wait_record, .call = {.start = 450 * MS, .duration = 155 * MS}, .queue = 1);
    WRITE(FY_RECORD_TIMES, fy_times_record, 3, 0, 200 * MS);
    end_trace();

    struct fy_diagnosis diagnosis;
    OK(diagnose(byte_count, &diagnosis));
    expect_milliseconds(diagnosis.seconds[FY_WAITING], 305);
    expect_milliseconds(diagnosis.seconds[FY_MOVING], 20);
    expect_milliseconds(diagnosis.seconds[FY_IN_KERNELS], 150);
    expect_milliseconds(diagnosis.seconds[FY_ALLOCATING], 7);
    expect_milliseconds(diagnosis.seconds[FY_ELSEWHERE], 518);
    expect_milliseconds(diagnosis.device_kernel_seconds, 500);
    fy_diagnosis_free(&diagnosis);
}

TEST(waits_of_several_threads_and_one_that_never_ends) {
    begin_trace();
    WRITE(FY_RECORD_RUN, fy_run_record, .wall = 1000 * MS, .signal = 9);
    WRITE(FY_RECORD_PROCESS, fy_process_record, 1, 0);
    WRITE(FY_RECORD_QUEUE, fy_queue_record, .queue = 1);
    WRITE(FY_RECORD_KERNEL, fy_kernel_record, .kernel = 2);
    WRITE(FY_RECORD_COMMAND, fy_command_record, .queue = 1, .kernel = 2, .flags = FY_IS_TIMED);
    WRITE(FY_RECORD_WAIT, fy_wait_record, .call = {.thread = 1, .duration = 100 * MS}, .queue = 1);
    WRITE(FY_RECORD_TIMES, fy_times_record, 1, 0, 100 * MS);
    WRITE(FY_RECORD_WAIT, fy_wait_record, .call = {.thread = 2, .duration = 100 * MS}, .queue = 1);
    WRITE(FY_RECORD_COMMAND, fy_command_record, .call = {.thread = 3, .duration = 110 * MS}, .operation = FY_OP_READ,
          .queue = 1, .flags = FY_IS_TIMED | FY_BLOCKS, .delay = 100 * MS);
    WRITE(FY_RECORD_BLOCKING, fy_call, .thread = 1, .start = 600 * MS);
    end_trace();

    struct fy_diagnosis diagnosis;
    OK(diagnose(byte_count, &diagnosis));
    expect_milliseconds(diagnosis.seconds[FY_IN_KERNELS], 200);
    expect_milliseconds(diagnosis.seconds[FY_MOVING], 10);
    expect_milliseconds(diagnosis.seconds[FY_WAITING], 500);
    assert_true(diagnosis.caveats.ended_in_a_wait);
    fy_diagnosis_free(&diagnosis);
}

static void note_process(void *process, const struct fy_interval *interval) {
    *(uint64_t *)process = interval->process;
}

TEST(a_call_that_never_returns_stays_in_its_own_process) {
    begin_trace();
    WRITE(FY_RECORD_RUN, fy_run_record, .wall = 1000 * MS, .signal = 9);
    WRITE(FY_RECORD_PROCESS, fy_process_record, 100, 0);
    WRITE(FY_RECORD_BLOCKING, fy_call, .thread = 1, .start = 600 * MS);
    WRITE(FY_RECORD_PROCESS, fy_process_record, 101, 0);
    end_trace();

    struct fy_diagnosis diagnosis;
    uint64_t process = 0;
    FILE *file = fmemopen(bytes, byte_count, "r");
    OK(fy_diagnose(file, &(struct fy_interval_sink){note_process, &process}, &diagnosis, &err));
    assert_int_equal(process, 1);
    fclose(file);
    fy_diagnosis_free(&diagnosis);
}

/* With right checksums, so that the damage reaches the model and the rules. */
static void write_mutant(FILE *original, size_t rarity) {
    static uint64_t seen[64];
    rewind(original);
    reader = (struct fy_trace_reader){0};
    OK(fy_trace_open(&reader, original, &err));
    begin_trace();
    while (fy_trace_read(&reader, &err) == FERRY_OK && reader.record.kind != FY_RECORD_END) {
        struct fy_record *record = &reader.record;
        size_t copies = random_below(rarity) ? 1 : random_below(3);
        record->count = fy_max(record->count, 24);
        seen[random_below(FY_COUNT(seen))] = record->numbers[random_below(16)];
        while (!random_below(rarity))
            record->numbers[random_below(record->count)] = random_below(2)   ? seen[random_below(FY_COUNT(seen))]
                                                           : random_below(2) ? random_below(8)
                                                                             : random_number();
        if (!random_below(8 * rarity))
            record->kind = (enum fy_record_kind)(FY_RECORD_LOSS + random_below(FY_RECORD_BUILD));
        while (copies--)
            fy_trace_write(&writer, record->kind, record->numbers, record->count * sizeof *record->numbers,
                           record->text, record->text_bytes);
    }
    end_trace();
}

/* TRACE_MUTANTS sets the number for a longer run. */
TEST(any_trace_is_read_or_refused) {
    FILE *original = fopen(TRACES "/format-1.trace", "r");
    const char *wanted = getenv("TRACE_MUTANTS");
    REQUIRE(original, "cannot open the trace");
    for (size_t left = wanted ? strtoul(wanted, NULL, 10) : 100; left; left--) {
        struct fy_diagnosis diagnosis;
        write_mutant(original, (size_t)2 << random_below(7));
        OK(diagnose(byte_count, &diagnosis));
        assert_false(diagnosis.caveats.is_cut);
        fy_diagnosis_free(&diagnosis);

        size_t first_block = strlen(FY_TRACE_MAGIC "1\n");
        size_t at = first_block + random_below(byte_count - first_block);
        OK(diagnose(at, &diagnosis));
        assert_true(diagnosis.caveats.is_cut);
        fy_diagnosis_free(&diagnosis);

        bytes[at] = (char)(bytes[at] ^ 1 << random_below(8));
        REFUSED(diagnose(byte_count, &diagnosis), FERRY_INVALID, "damaged");
        fy_diagnosis_free(&diagnosis);
        /* A cut block has no checksum to protect the decoder. */
        ferry_status status = diagnose(byte_count - 1, &diagnosis);
        assert_true(status == FERRY_OK || status == FERRY_INVALID);
        fy_diagnosis_free(&diagnosis);
    }
    fclose(original);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(table_agrees_with_an_array),
        cmocka_unit_test(boxes_overlap_exactly_when_they_share_a_byte),
        cmocka_unit_test(a_read_behind_a_kernel_is_waiting_and_a_finish_is_the_kernel),
        cmocka_unit_test(waits_of_several_threads_and_one_that_never_ends),
        cmocka_unit_test(a_call_that_never_returns_stays_in_its_own_process),
        cmocka_unit_test(any_trace_is_read_or_refused),
    };
    seed_random(1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
