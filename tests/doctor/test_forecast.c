/* The forecast of what `clferry run` would save, on traces with known times. */
#include "written_trace.h"

enum { QUEUE = 1, DEVICE, BUFFER, KERNEL, ARRAY = 1 << 30 };

static uint64_t now; /* in milliseconds */

static struct fy_call call_of(uint64_t milliseconds) {
    now += milliseconds;
    return (struct fy_call){.start = (now - milliseconds) * MS, .duration = milliseconds * MS};
}

/* A transfer of 8 MiB takes 10 ms, and 2 from pinned memory. Without `facts` the trace is one of release 1.1. */
static void begin_forecast(const struct fy_run_facts_record *facts, uint64_t staged_write, uint64_t staged_read) {
    static const char names[] = "H100\0NVIDIA CUDA";
    now = 0;
    begin_trace();
    WRITE(FY_RECORD_PROCESS, fy_process_record, 1, 0);
    fy_trace_write(&writer, FY_RECORD_DEVICE, &(struct fy_device_record){DEVICE, FY_SHARING_IS_MEASURED, 0, 0},
                   sizeof(struct fy_device_record), names, sizeof names);
    if (facts)
        fy_trace_write(&writer, FY_RECORD_RUN_FACTS, facts, sizeof *facts, NULL, 0);
    WRITE(FY_RECORD_COSTS, fy_costs_record, .bytes = 8 * MiB, .pageable = {10 * MS, 10 * MS},
          .pinned = {2 * MS, 2 * MS}, .accelerated = {staged_write, staged_read}, .fresh = 5 * MS,
          .pin = facts ? 3 * MS : 0, .deferral = 4 * MS, .pass = {7 * MS, MS});
    WRITE(FY_RECORD_QUEUE, fy_queue_record, .queue = QUEUE, .device = DEVICE);
    WRITE(FY_RECORD_MEMORY, fy_memory_record, .memory = BUFFER, .device = DEVICE, .bytes = 8 * MiB);
}

static const struct fy_run_facts_record with_pins = {.pin_limit_bytes = 12 * MiB,
                                                     .cache_limit_bytes = 64 * MiB,
                                                     .can_watch = true,
                                                     .defers_writes = true,
                                                     .page_bytes = 4 * KiB,
                                                     .touching = {MS},
                                                     .freeing = {MS / 8}};

static void transfer(enum fy_operation operation, uint64_t host, uint64_t size, uint64_t flags, uint64_t milliseconds) {
    WRITE(FY_RECORD_COMMAND, fy_command_record, .call = call_of(milliseconds), .operation = operation,
          .type = operation == FY_OP_WRITE ? CL_COMMAND_WRITE_BUFFER : CL_COMMAND_READ_BUFFER, .queue = QUEUE,
          .flags = flags, .bytes = size, .host = host, .host_extent = size,
          .place = {.memory = BUFFER, .size = {size}});
}

static void write_arrays(int turns, uint64_t arrays) {
    for (int turn = 0; turn < turns; turn++)
        for (uint64_t array = 1; array <= arrays; array++)
            transfer(FY_OP_WRITE, array * ARRAY, 8 * MiB, FY_BLOCKS, 10);
}

static void expect_forecast(int milliseconds) {
    end_trace();
    struct fy_diagnosis diagnosis;
    OK(diagnose(byte_count, &diagnosis));
    expect_milliseconds(diagnosis.run_gain_seconds, milliseconds);
    fy_diagnosis_free(&diagnosis);
}

TEST(the_forecast_of_run_lets_each_direction_warm_up) {
    begin_forecast(&(struct fy_run_facts_record){0}, 9 * MS, 0);
    write_arrays(8, 1);
    for (int i = 0; i < 3; i++)
        transfer(FY_OP_READ, ARRAY, 8 * MiB, FY_BLOCKS, 10);
    /* The last three writes save 1 ms each, and the last read 10. */
    expect_forecast(13);
}

TEST(the_forecast_pins_at_the_second_use_what_fits_and_can_be_watched) {
    for (uint64_t arrays = 1; arrays <= 2; arrays++) {
        begin_forecast(&with_pins, 10 * MS, 10 * MS);
        write_arrays(5, arrays);
        expect_forecast(4 * 8 - 3);
    }
    begin_forecast(&(struct fy_run_facts_record){.pin_limit_bytes = 12 * MiB}, 10 * MS, 10 * MS);
    write_arrays(5, 1);
    expect_forecast(0);
}

TEST(the_forecast_for_an_old_trace_goes_by_the_drivers_name) {
    begin_forecast(NULL, 10 * MS, 10 * MS);
    write_arrays(5, 1);
    expect_forecast(4 * 8);
}

TEST(the_forecast_keeps_freed_arrays_and_saves_their_page_faults) {
    for (uint64_t faults = 0; faults <= 2048; faults += 2048) {
        begin_forecast(&with_pins, 10 * MS, 10 * MS);
        write_arrays(2, 1);
        for (uint64_t turn = 1; turn <= 3; turn++) {
            WRITE(FY_RECORD_ARRAY_END, fy_array_end_record, ARRAY, 8 * MiB);
            WRITE(FY_RECORD_PAGE_FAULTS, fy_page_faults_record, turn * faults, false);
            write_arrays(1, 1);
        }
        expect_forecast(4 * 8 - 3 + (faults ? 3 * (8 + 1) : 0));
    }
}

TEST(the_forecast_gives_a_kept_block_to_an_array_that_moves_through_the_heap) {
    begin_forecast(&with_pins, 10 * MS, 10 * MS);
    write_arrays(2, 1);
    for (uint64_t host = ARRAY; host < ARRAY + 3 * MiB; host += MiB) {
        WRITE(FY_RECORD_ARRAY_END, fy_array_end_record, host, 8 * MiB);
        for (int use = 0; use < 2; use++)
            transfer(FY_OP_WRITE, host + MiB, 8 * MiB, FY_BLOCKS, 10);
    }
    expect_forecast(7 * 8 - 3);
}

TEST(the_forecast_gives_a_kept_block_to_one_array_that_fits) {
    const struct {
        uint64_t start, bytes;
        int gain;
    } second_arrays[] = {
        {ARRAY - 2 * MiB, 8 * MiB, 8}, {ARRAY - 2 * MiB, 3 * MiB, 0}, {2 * (uint64_t)ARRAY, 8 * MiB, 0}};
    for (size_t i = 0; i < FY_COUNT(second_arrays); i++) {
        begin_forecast(&with_pins, 10 * MS, 10 * MS);
        write_arrays(2, 1);
        WRITE(FY_RECORD_ARRAY_END, fy_array_end_record, ARRAY, 8 * MiB);
        transfer(FY_OP_WRITE, second_arrays[i].start, second_arrays[i].bytes, FY_BLOCKS, 10);
        if (second_arrays[i].gain)
            transfer(FY_OP_WRITE, ARRAY + 6 * MiB, 8 * MiB, FY_BLOCKS, 10);
        expect_forecast(8 - 3 + second_arrays[i].gain);
    }
}

TEST(the_forecast_tells_a_lasting_array_in_freed_memory_from_its_neighbours) {
    struct fy_run_facts_record facts = with_pins;
    facts.pin_limit_bytes = 64 * MiB;
    begin_forecast(&facts, 10 * MS, 10 * MS);
    write_arrays(2, 1);
    WRITE(FY_RECORD_ARRAY_END, fy_array_end_record, ARRAY, 32 * MiB);
    for (int turn = 0; turn < 5; turn++) {
        write_arrays(1, 1);
        transfer(FY_OP_READ, ARRAY + 16 * MiB, 8 * MiB, FY_BLOCKS | FY_IS_UNTOUCHED, 10);
        WRITE(FY_RECORD_ARRAY_END, fy_array_end_record, ARRAY + 16 * MiB, 8 * MiB);
        WRITE(FY_RECORD_PAGE_FAULTS, fy_page_faults_record, 1, false);
    }
    /* Each of the two is pinned once, at its second use. */
    expect_forecast((6 + 4) * 8 - 2 * 3);
}

TEST(the_forecast_defers_only_small_writes_to_an_idle_queue) {
    begin_forecast(&with_pins, 10 * MS, 10 * MS);
    transfer(FY_OP_WRITE, ARRAY, 4 * KiB, FY_BLOCKS, 10);
    transfer(FY_OP_WRITE, ARRAY, 80 * KiB, FY_BLOCKS, 10);
    transfer(FY_OP_WRITE, ARRAY, 4 * KiB, 0, 10);
    transfer(FY_OP_WRITE, ARRAY, 4 * KiB, FY_BLOCKS, 10);
    expect_forecast(4);
}

TEST(the_forecast_defers_a_larger_write_only_with_pins) {
    for (uint64_t can_watch = 0; can_watch <= 1; can_watch++) {
        struct fy_run_facts_record facts = with_pins;
        facts.can_watch = can_watch;
        begin_forecast(&facts, 10 * MS, 10 * MS);
        transfer(FY_OP_WRITE, ARRAY, 48 * KiB, FY_BLOCKS, 10);
        expect_forecast(can_watch ? 10 : 0);
    }
}

TEST(the_forecast_recycles_buffers_of_one_size_from_the_third) {
    for (uint64_t growth = 0; growth <= 1; growth++) {
        begin_forecast(&with_pins, 10 * MS, 10 * MS);
        for (uint64_t turn = 0; turn < 5; turn++) {
            WRITE(FY_RECORD_MEMORY, fy_memory_record, .call.duration = 7 * MS, .memory = 9, .device = DEVICE,
                  .bytes = 4 * MiB + turn * growth);
            WRITE(FY_RECORD_HANDLE, fy_handle_record, .handle = 9, .type = FY_MEMORY, .action = FY_RELEASE);
            WRITE(FY_RECORD_FREEING, fy_call, .duration = 2 * MS);
        }
        expect_forecast(growth ? 0 : 3 * 7 + 4 * 2);
    }
}

static void finish(uint64_t milliseconds) {
    WRITE(FY_RECORD_WAIT, fy_wait_record, .call = call_of(milliseconds), .queue = QUEUE);
}

/* Each transfer after these two finds the array pinned. They save 8 - 3 ms. */
static void begin_with_pinned_array(void) {
    begin_forecast(&with_pins, 10 * MS, 10 * MS);
    WRITE(FY_RECORD_KERNEL, fy_kernel_record, .kernel = KERNEL);
    write_arrays(2, 1);
}

static void launch(void) {
    WRITE(FY_RECORD_COMMAND, fy_command_record, .call = call_of(0), .queue = QUEUE, .kernel = KERNEL,
          .flags = FY_IS_TIMED);
}

TEST(the_forecast_takes_the_time_of_a_non_blocking_transfer_from_the_wait) {
    static const struct {
        unsigned call, host_work, wait, gain;
    } cases[] = {{0, 0, 10, 8}, {0, 0, 30, 28}, {29, 0, 1, 28}, {0, 7, 3, 3}};
    for (size_t i = 0; i < FY_COUNT(cases); i++) {
        begin_with_pinned_array();
        transfer(FY_OP_WRITE, ARRAY, 8 * MiB, 0, cases[i].call);
        now += cases[i].host_work;
        finish(cases[i].wait);
        expect_forecast(5 + (int)cases[i].gain);
    }
}

TEST(the_forecast_does_not_take_a_kernels_time_for_a_transfers) {
    begin_with_pinned_array();
    for (uint64_t turn = 0; turn < 3; turn++) {
        transfer(FY_OP_WRITE, ARRAY, 8 * MiB, 0, 0);
        launch();
        finish((uint64_t[]){900, 100, 110}[turn]); /* the first compiles, and the last is slower by a tenth */
        WRITE(FY_RECORD_TIMES, fy_times_record, 4 + 2 * turn, 0, 90 * MS);
    }
    expect_forecast(5 + 8 + 8 + 9);
}

TEST(the_forecast_tells_a_slow_first_transfer_from_its_allocation) {
    begin_with_pinned_array();
    WRITE(FY_RECORD_MEMORY, fy_memory_record, .memory = 9, .device = DEVICE, .bytes = 8 * MiB);
    WRITE(FY_RECORD_COMMAND, fy_command_record, .call = call_of(25), .operation = FY_OP_WRITE, .queue = QUEUE,
          .flags = FY_BLOCKS | FY_IS_TIMED, .bytes = 8 * MiB, .host = ARRAY, .host_extent = 8 * MiB, .delay = 5 * MS,
          .device_duration = 20 * MS, .place = {.memory = 9, .size = {8 * MiB}});
    expect_forecast(5 + 18);
}

TEST(the_forecast_counts_a_result_in_the_cache_only_if_the_program_takes_time_to_read_it) {
    for (int host_work = 0; host_work <= 100; host_work += 100) {
        begin_with_pinned_array();
        for (int turn = 0; turn < 2; turn++) {
            launch();
            transfer(FY_OP_READ, ARRAY, 8 * MiB, FY_BLOCKS, 10);
        }
        now += (uint64_t)host_work;
        launch();
        expect_forecast(5 + 2 * 8 + (host_work ? (7 - 1) / 2 : 0));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_forecast_of_run_lets_each_direction_warm_up),
        cmocka_unit_test(the_forecast_pins_at_the_second_use_what_fits_and_can_be_watched),
        cmocka_unit_test(the_forecast_for_an_old_trace_goes_by_the_drivers_name),
        cmocka_unit_test(the_forecast_keeps_freed_arrays_and_saves_their_page_faults),
        cmocka_unit_test(the_forecast_gives_a_kept_block_to_an_array_that_moves_through_the_heap),
        cmocka_unit_test(the_forecast_gives_a_kept_block_to_one_array_that_fits),
        cmocka_unit_test(the_forecast_tells_a_lasting_array_in_freed_memory_from_its_neighbours),
        cmocka_unit_test(the_forecast_defers_only_small_writes_to_an_idle_queue),
        cmocka_unit_test(the_forecast_defers_a_larger_write_only_with_pins),
        cmocka_unit_test(the_forecast_recycles_buffers_of_one_size_from_the_third),
        cmocka_unit_test(the_forecast_takes_the_time_of_a_non_blocking_transfer_from_the_wait),
        cmocka_unit_test(the_forecast_does_not_take_a_kernels_time_for_a_transfers),
        cmocka_unit_test(the_forecast_tells_a_slow_first_transfer_from_its_allocation),
        cmocka_unit_test(the_forecast_counts_a_result_in_the_cache_only_if_the_program_takes_time_to_read_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
