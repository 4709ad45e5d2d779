/* The choice of strategy, for devices that are only described. */
#include "buffer/strategy.h"
#include "support/support.h"

static ferry_device described = {.release_proof = FY_PROVED, .alias_proof = FY_PROVED};

static cl_mem CL_API_CALL unused_extension(cl_context owner, cl_mem_flags flags, cl_bitfield location, size_t bytes,
                                           void *host, cl_int *code) {
    (void)owner, (void)flags, (void)location, (void)bytes, (void)host;
    *code = CL_INVALID_OPERATION;
    return NULL;
}

static const char *chosen(size_t bytes, enum ferry_use use, void *adopt) {
    struct fy_request request = {.bytes = bytes, .adopt = adopt, .use = use, .type_bytes = 16, .forced = FY_AUTO};
    return fy_strategy_name(fy_choose_strategy(&described, &request).strategy);
}

TEST(a_discrete_gpu_streams_from_host_memory_and_reuses_from_its_own) {
    described.caps = (struct fy_caps){.create_buffer_nv = unused_extension};
    described.profile = (struct fy_profile){.shares_alloc = true,
                                            .reuse_device_min_bytes = FY_NEVER,
                                            .shares_use_alignment = 1,
                                            .keeps_released_pages = true,
                                            .host_min_bytes = {256 * KiB, 0}};
    assert_string_equal(chosen(4 * KiB, FERRY_USE_STREAM_IN, NULL), "pinned");
    assert_string_equal(chosen(4 * KiB, FERRY_USE_STREAM_OUT, NULL), "host");
    assert_string_equal(chosen(4 * KiB, FERRY_USE_STREAM_BOTH, NULL), "pinned");
    assert_string_equal(chosen(MiB, FERRY_USE_STREAM_IN, NULL), "host");
    assert_string_equal(chosen(MiB, FERRY_USE_REUSED, NULL), "pinned");
    assert_string_equal(chosen(MiB, FERRY_USE_RESIDENT, NULL), "staged");
    assert_string_equal(chosen(64, FERRY_USE_REUSED, &described), "staged");
}

TEST(an_apu_shares_what_is_aligned_as_its_driver_wants) {
    _Alignas(64) char memory[256];
    described.caps = (struct fy_caps){.claims_unified_memory = true, .fine_svm = true};
    described.profile = (struct fy_profile){.zero_copy = true,
                                            .shares_use_alignment = 64,
                                            .keeps_released_pages = true,
                                            .svm_max_bytes = 64 * KiB,
                                            .reuse_device_min_bytes = 2 * MiB};
    assert_string_equal(chosen(64 * KiB, FERRY_USE_REUSED, NULL), "svm");
    assert_string_equal(chosen(MiB, FERRY_USE_STREAM_IN, NULL), "shared");
    assert_string_equal(chosen(128, FERRY_USE_REUSED, memory), "shared");
    assert_string_equal(chosen(128, FERRY_USE_REUSED, memory + 16), "staged");
    assert_string_equal(chosen(100, FERRY_USE_REUSED, memory), "staged");
    assert_string_equal(chosen(2 * MiB, FERRY_USE_REUSED, NULL), "staged");
    assert_string_equal(chosen(2 * MiB, FERRY_USE_REUSED, memory), "staged");
    assert_string_equal(chosen(2 * MiB, fy_band_use(&described), memory), "shared");
    described.profile.keeps_released_pages = false;
    assert_string_equal(chosen(128, FERRY_USE_REUSED, memory), "staged");
}

TEST(a_driver_is_said_to_damage_lent_memory_only_if_that_was_seen) {
    _Alignas(128) char memory[128];
    const struct fy_request request = {.bytes = sizeof memory, .adopt = memory, .type_bytes = 16, .forced = FY_SHARED};
    described.profile = (struct fy_profile){.keeps_released_pages = false};
    described.release_proof = FY_UNTESTED;
    CONTAINS(fy_choose_strategy(&described, &request).obstacle, "not known to give lent memory back");
    described.release_proof = FY_DISPROVED;
    CONTAINS(fy_choose_strategy(&described, &request).obstacle, "damages lent memory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_discrete_gpu_streams_from_host_memory_and_reuses_from_its_own),
        cmocka_unit_test(an_apu_shares_what_is_aligned_as_its_driver_wants),
        cmocka_unit_test(a_driver_is_said_to_damage_lent_memory_only_if_that_was_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
